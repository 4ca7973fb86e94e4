"""DINOv2 on our kernels and on ONNX Runtime, against transformers."""

import json
import os
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from skimage import data

from mimseg.features import Dinov2
from mimseg.features.pretrained import _layers, converted
from mimseg.features.pretrained.checkpoints import DEFAULT_MODEL, REVISIONS
from mimseg.features.pretrained.on_torch import tokens_in_batches
from mimseg.runtime.stages import digest

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
DESIGNS = {
    "plain": (transformers.Dinov2Model, {}),
    "registers": (transformers.Dinov2WithRegistersModel, {}),
    "swiglu": (transformers.Dinov2Model, {"use_swiglu_ffn": True}),
    "no biases, odd heads": (transformers.Dinov2Model, {"qkv_bias": False, "hidden_size": 30}),
    "classifier": (transformers.Dinov2ForImageClassification, {}),
}


def network(design="plain", seed=0):
    """Every tensor is random, so that no gain of one or bias of zero hides a mistake."""
    torch.manual_seed(seed)
    kind, settings = DESIGNS[design]
    module = kind(kind.config_class(**SIZES | settings, patch_size=8, image_size=64))
    for tensor in module.requires_grad_(False).parameters():
        tensor += 0.1 * torch.randn_like(tensor)
    return module.eval()


def saved(module, folder, **options):
    module.save_pretrained(folder, **options)
    return folder


def photos(*sizes):
    rng = np.random.default_rng(0)
    return [rng.integers(256, size=(*size, 3), dtype=np.uint8) for size in sizes]


def reference(module, pixels):
    scaled = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    tokens = module.base_model(torch.tensor(scaled).float().permute(2, 0, 1)[None])[0][0]
    rows, columns = np.array(pixels.shape[:2]) // module.config.patch_size
    return tokens[-rows * columns :].reshape(rows, columns, -1).numpy()


def cosines(first, second):
    return np.vecdot(first, second) / np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return saved(network(), tmp_path_factory.mktemp("weights"))


@pytest.mark.parametrize("design", DESIGNS)
def test_tokens_are_those_of_transformers(design, tmp_path):
    folder = saved(module := network(design), tmp_path)
    exact = Dinov2(folder, 64, "float32", device="cpu")
    quick = [Dinov2(folder, 64, device=device) for device in ("cpu", "CPUExecutionProvider")]
    for photo in photos((64, 64), (32, 128), (90, 50), (1, 900)):
        expected = reference(module, exact.resized(photo))
        np.testing.assert_allclose(exact([photo])[0], expected, atol=2e-4)
        for each in quick:
            assert cosines(each([photo])[0], expected).min() > 0.995


def test_the_published_network_is_close_to_transformers(real_data):
    exact, photo = Dinov2(precision="float32", device="cpu"), data.chelsea()
    expected = reference(exact.torch_module(), exact.resized(photo))
    assert cosines(exact([photo])[0], expected).min() > 0.9999
    assert cosines(Dinov2(device="cpu")([photo])[0], expected).mean() > 0.995
    assert exact.weights_hash == "4dfaba0829d5f608"  # as in the model files of earlier releases


def test_without_a_kernel_the_runtime_takes_over(weights, monkeypatch):
    [photo] = photos((64, 64))
    monkeypatch.setattr(_layers, "KERNELS", ())
    assert cosines(Dinov2(weights, 64)([photo])[0], reference(network(), photo)).min() > 0.995


def test_weights_may_be_in_shards_of_bfloat16(tmp_path):
    [photo], module = photos((64, 64)), network().bfloat16()
    backbone = Dinov2(saved(module, tmp_path, max_shard_size="20KB"), 64, "float32")
    np.testing.assert_allclose(backbone([photo])[0], reference(module.float(), photo), atol=2e-4)


def test_batches_keep_each_photo_s_place_and_aspect_ratio(weights):
    backbone, some = Dinov2(weights, 64, "float32"), photos((50, 50), (1, 900), (400, 100), (1, 1))
    alone = backbone(some)
    batched = tokens_in_batches(backbone.torch_module(), list(map(backbone.resized, some)))
    assert [grid.shape[:2] for grid in alone] == [(8, 8), (1, 64), (16, 4), (8, 8)]
    for first, second in zip(alone, batched, strict=True):
        np.testing.assert_allclose(first, second, atol=2e-4)


@pytest.mark.parametrize("design", ["plain", "swiglu", "registers"])
def test_the_hash_is_that_of_transformers_parameters(design, tmp_path):
    """Earlier releases hashed those, and their model files must still find their weights."""
    backbone = Dinov2(saved(network(design), tmp_path))
    tensors = backbone.torch_module().parameters()
    starts = [each.flatten()[:64].bfloat16().float().numpy().tobytes() for each in tensors]
    assert backbone.has_weights(digest(b"".join(sorted(starts)))[:16])
    assert not Dinov2(saved(network(design, 1), tmp_path)).has_weights(backbone.weights_hash)


def test_a_network_is_converted_once_unless_its_file_is_damaged(weights, user_cache, monkeypatch):
    read, calls, some = converted.read_checkpoint, [], photos((64, 64))
    monkeypatch.setattr(converted, "read_checkpoint", lambda name: calls.append(1) or read(name))
    first, second = (Dinov2(weights, 64)(some) for _ in range(2))
    assert len(calls) == 1 and np.array_equal(first, second)
    [path] = user_cache.glob("networks/*")
    path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    assert np.array_equal(Dinov2(weights, 64)(some), first) and len(calls) == 2


def test_it_is_silent_and_needs_neither_torch_nor_telemetry(weights):
    script = f"""
import os, sys, numpy, mimseg
photo = numpy.zeros((9, 9, 3), "uint8")
[grid] = mimseg.features.Dinov2({str(weights)!r}, 64, "float32", device="cpu")([photo])
print(grid.shape, os.environ["ORT_DISABLE_TELEMETRY"], *{{"torch"}} & sys.modules.keys())
"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment
    )
    assert (result.stdout, result.stderr) == ("(8, 8, 32) 1\n", "")


@pytest.mark.parametrize("model", REVISIONS)
def test_offline_the_message_gives_both_ways_forward(model, user_cache, monkeypatch):
    def offline(name, file, revision):
        assert (name, revision) == (model, REVISIONS[model])
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(OSError, match=rf"(?s)ConnectionError.*hf download {model} .*classical"):
        Dinov2(model)(photos((9, 9)))


def test_a_folder_without_weights_is_not_looked_up_on_the_hub(tmp_path):
    for folder in (tmp_path, tmp_path / "absent", f"{tmp_path}/absent", "./absent"):
        with pytest.raises(OSError, match=rf"(?s)lacks config.json.*hf download {DEFAULT_MODEL}"):
            Dinov2(folder)(photos((9, 9)))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", "[1", "not the configuration"),
        ("config.json", json.dumps({"model_type": "vit"}), "not DINOv2"),
        ("config.json", json.dumps({"model_type": "dinov2", "hidden_act": "relu"}), "gelu"),
        ("config.json", json.dumps({"model_type": "dinov2"}), "12 heads"),
        ("model.safetensors", "a pointer to a large file", "damaged"),
    ],
)
def test_bad_files_are_named(tmp_path, file, content, message):
    (saved(network(), tmp_path) / file).write_text(content)
    with pytest.raises(ValueError, match=message):
        Dinov2(tmp_path)(photos((9, 9)))


@pytest.mark.parametrize("setting", [{"size": 0}, {"precision": "half"}, {"device": "gpu"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Dinov2(**setting)


@pytest.mark.parametrize("photo", [np.zeros((9, 9, 3)), np.zeros((9, 9), np.uint8), "cat.jpg"])
def test_only_rgb_bytes_are_taken(weights, photo):
    with pytest.raises(ValueError, match=r"\(H, W, 3\) uint8"):
        Dinov2(weights)([photo])
