"""SAM 2 as a refiner, from a tiny model with random weights, and once from the real one."""

import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from scipy.ndimage import binary_dilation

from mimseg import load
from mimseg.cli import main
from mimseg.datasets import load_voc
from mimseg.datasets.example import save_example
from mimseg.results import Sam


def save_weights(folder, seed):
    torch.manual_seed(seed)
    widths = [8, 16, 32, 64]
    backbone = transformers.Sam2HieraDetConfig(
        hidden_size=8,
        blocks_per_stage=[1, 1, 1, 1],
        embed_dim_per_stage=widths,
        num_attention_heads_per_stage=[1, 1, 1, 1],
        global_attention_blocks=[],
    )
    config = transformers.Sam2Config(
        vision_config=transformers.Sam2VisionConfig(
            backbone_config=backbone, backbone_channel_list=widths[::-1], fpn_hidden_size=16
        ),
        prompt_encoder_config={"hidden_size": 16},
        mask_decoder_config={"hidden_size": 16, "mlp_dim": 16, "num_attention_heads": 1},
    )
    transformers.Sam2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return save_weights(tmp_path_factory.mktemp("sam"), 0)


@pytest.fixture(scope="module")
def sam(weights):
    return Sam(weights, 64, "float32")


def test_segments_are_those_of_transformers(weights):
    photo = np.random.default_rng(0).integers(256, size=(1024, 1024, 3), dtype=np.uint8)
    pixels = (photo / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    plain = transformers.Sam2Model.from_pretrained(weights)
    prompt = Sam(weights, 1024, "float32").prompter(photo)
    with torch.no_grad():
        embeddings = plain.get_image_embeddings(torch.tensor(pixels).float().permute(2, 0, 1)[None])
        for places, given in (
            ([0.25, 0.5], {"input_points": torch.tensor([[[[256.0, 512]]]])}),
            ([0, 0.25, 0.5, 1], {"input_boxes": torch.tensor([[[0.0, 256, 512, 1024]]])}),
        ):
            expected = plain(image_embeddings=embeddings, **given).pred_masks[0]
            logits, _ = prompt(np.array([places]))
            np.testing.assert_allclose(logits, expected, atol=1e-3 * expected.abs().max())


def test_threads_and_pickling_change_nothing(sam, train):
    n_threads, photo = torch.get_num_threads(), train.images[0]
    probabilities = np.random.default_rng(0).dirichlet([1, 1], (48, 64)).astype("f")
    probabilities = probabilities.transpose(2, 0, 1).copy()
    expected, copy = sam(photo, probabilities), pickle.loads(data := pickle.dumps(sam))
    with ThreadPoolExecutor(2) as pool:
        for scores in pool.map(copy, [photo] * 2, [probabilities] * 2):
            np.testing.assert_array_equal(scores, expected)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == n_threads
    assert len(data) < 1000


@pytest.mark.parametrize("shape", [(1, 2), (300, 1), (200, 384)])
def test_any_shape_is_scored(sam, shape):
    mask = np.arange(np.prod(shape)).reshape(shape) % 2 == 0
    scores = sam(np.zeros((*shape, 3), np.uint8), np.array([mask, ~mask], np.float32))
    assert scores.shape == (2, *shape) and np.isfinite(scores).all()


def test_the_fingerprint_follows_the_weights_and_not_their_place(sam, weights, tmp_path):
    moved, other = shutil.copytree(weights, tmp_path / "moved"), save_weights(tmp_path / "other", 1)
    assert Sam(moved, 64, "float32").fingerprint == sam.fingerprint
    assert Sam(other, 64, "float32").fingerprint != sam.fingerprint
    assert Sam(moved, 96, "float32").fingerprint != sam.fingerprint


def test_a_saved_model_predicts_alike_and_quietly(quick, sam, train, tmp_path, capfd):
    model = quick(refine=sam).fit(train.images, train.tags)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", verbose=False)
    assert loaded.refine == loaded.pipeline_.refiner == sam
    assert np.array_equal(*(each.predict(train.images[:1])[0] for each in (model, loaded)))
    assert capfd.readouterr() == ("", "")


def test_the_command_line_follows_weights_that_move(weights, train, tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["mimseg", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return capsys.readouterr().err if stop.value.code else None

    monkeypatch.chdir(tmp_path)
    save_example(tmp_path, train[:8], train[:1])
    shutil.copytree(weights, "here")
    fit = "fit photos --tags tags.csv --features classical --method mim"
    predict = "predict model.mimseg new_photos"
    assert "yes, no, sam" in run(f"{fit} --refine maybe")
    assert run(f"{fit} --refine here") is None
    shutil.move("here", "there")
    assert "--refine" in run(f"{predict} -o lost")
    assert run(f"{predict} -o found --refine there") is None
    assert run(f"{predict} -o quick --refine yes") is None


@pytest.mark.parametrize("module", ["torch", "transformers"])
def test_a_missing_extra_is_found_before_the_photos_are_read(quick, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"needs {module}.*pip install .*\[sam\]"):
        quick(refine="sam").fit(["absent.jpg"], [["cow"]])


def test_offline_the_message_has_the_pinned_revision(quick, monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no connection")

    monkeypatch.setattr(transformers.Sam2Config, "get_config_dict", offline)
    with pytest.raises(OSError, match=r"hf download facebook/sam2.1-hiera-tiny --revision \w{40} "):
        quick(refine="sam").fit(["absent.jpg"], [["cow"]])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", b'{"model_type": "vit"}'),
        ("config.json", b"{"),
        ("model.safetensors", b"cut short"),
        ("model.safetensors", b"\x02\0\0\0\0\0\0\0{}"),
    ],
)
def test_other_or_damaged_weights_are_refused(weights, tmp_path, name, content):
    folder = shutil.copytree(weights, tmp_path / "copy")
    (folder / name).write_bytes(content)
    with pytest.raises(OSError, match="Cannot load SAM 2"):
        Sam(folder).prepare()


@pytest.mark.parametrize("settings", [{"size": 500}, {"size": 32}, {"precision": "half"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Sam(**settings)


def test_the_real_weights_shrink_halos(real_data):
    data, sam, errors = load_voc(real_data / "voc2007", "train")[:4], Sam(), []
    for photo, truth in zip(data.images, data.masks, strict=True):
        halo = binary_dilation(truth > 0, iterations=20)
        refined = sam(photo, np.array([~halo, halo], np.float32)).argmax(axis=0)
        errors.append([(mask != (truth > 0))[truth >= 0].sum() for mask in (halo, refined)])
    before, after = np.sum(errors, axis=0)
    assert after < 0.8 * before
