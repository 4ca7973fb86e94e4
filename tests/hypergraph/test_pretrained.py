"""The default network, on a small DINOv2 of random weights."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import hypergraph
from hypergraph.data import store
from hypergraph.data.rooms import CLASSES, render
from hypergraph.data.videos import read_video, write_video
from hypergraph.deploy import quantise
from hypergraph.networks.encoder import Encoder, converted
from hypergraph.networks.model import ENCODER
from hypergraph.training import cycles
from mimseg.features import Dinov2
from mimseg.runtime.networks import normalised

from .helpers import interrupted, weights

runtime = pytest.importorskip("onnxruntime")
EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "segment_video.py"


@pytest.fixture(scope="module")
def options(tiny, small_dinov2):
    network = hypergraph.Pretrained(small_dinov2, tuned=1, width=4)
    return tiny | {"network": network, "size": "70x56", "feature_size": 84}


@pytest.fixture(scope="module")
def joint(rooms, options, tmp_path_factory):
    """Two cycles of the default graph."""
    out, longer = tmp_path_factory.mktemp("joint"), {"steps": 40, "other_steps": 10}
    return hypergraph.fit(rooms / "labeled", out, rooms / "unlabeled1", **options | longer)


@pytest.fixture(scope="module")
def exported(joint, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "m.onnx"
    return path, hypergraph.export(joint, path)


@pytest.mark.parametrize("family", ["Dinov2", "Dinov2WithRegisters"])
@pytest.mark.parametrize("gated", [False, True])
def test_the_encoder_gives_the_tokens_of_transformers(family, gated, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = getattr(transformers, f"{family}Config")(
        hidden_size=32,
        num_hidden_layers=4,
        num_attention_heads=2,
        image_size=84,
        patch_size=14,
        use_swiglu_ffn=gated,
        initializer_range=0.1,
    )
    (twin := getattr(transformers, f"{family}Model")(config).eval()).save_pretrained(tmp_path)
    image = render(0, (70, 42))[0]
    streams = twin(torch.from_numpy(normalised(image))[None], output_hidden_states=True)
    expected = torch.cat([twin.layernorm(streams.hidden_states[n])[0, -15:] for n in (2, 3, 4)], 1)
    state = converted(Dinov2(tmp_path).weights())
    for tuned, tolerance in ((4, 1e-4), (2, 0.04), (1, 0.04), (0, 0.04)):  # frozen ones are 8-bit
        tokens = Encoder(state, tuned)(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)
        assert (tokens[0].flatten(1).T - expected).norm() < tolerance * expected.norm()


def test_the_default_graph_learns_and_tunes_only_the_last_block(joint, rooms, small_dinov2):
    assert {edge.label for edge in joint.graph.edges} == {"rgb", "dinov2"}
    scores = hypergraph.evaluate(joint, rooms / "test")
    assert list(scores) == ["sseg", "depth", "normals"] and scores["sseg"]["rgb-sseg"]["miou"] > 40
    before = converted(Dinov2(small_dinov2).weights())
    after = store.load_tensors(joint.weights(2, ENCODER))
    changed = {name.rsplit(".", 2)[0] for name in before if not before[name].equal(after[name])}
    assert changed == {"blocks.1"}


def test_a_run_predicts_without_the_published_weights(rooms, options, small_dinov2, tmp_path):
    folder = shutil.copytree(small_dinov2, tmp_path / "dinov2")
    run = hypergraph.fit(rooms / "labeled", tmp_path / "run", **options | {"network": folder})
    assert [edge.label for edge in run.graph.edges] == ["rgb"] * 3
    expected = run.predict([image := render(1, (52, 38))[0]])[0]["depth"]
    shutil.rmtree(folder)
    assert np.array_equal(hypergraph.Run(run.path).predict([image])[0]["depth"], expected)
    with pytest.raises(OSError, match="--network unet"):
        hypergraph.fit(rooms / "labeled", tmp_path / "other", **options | {"network": folder})


def test_an_interrupted_run_ends_with_the_same_weights(rooms, options, tmp_path, monkeypatch):
    def fit(name):
        changes = {"tasks": "sseg,depth", "steps": 6, "until_level": True}
        sets = rooms / "unlabeled2"
        return hypergraph.fit(rooms / "labeled", tmp_path / name, sets, **options | changes)

    expected = weights(fit("whole"))
    resumed, writes = interrupted(lambda: fit("broken"), 4, monkeypatch)
    assert writes > 16 and weights(resumed) == expected


def test_other_edges_join_and_count_only_if_held_out_frames_say_so(rooms, options, tmp_path):
    changes = {"edges": "rgb,hsv,dh_depth,ch_dinov2", "held_out": 0}
    run = hypergraph.fit(rooms / "labeled", tmp_path, **options | changes)
    shares = run.model(whole=True).ensembles["sseg"]["linear"].weights.flatten().tolist()
    labels = [edge.label for edge in run.graph.paths("sseg")]
    assert dict(zip(labels, shares, strict=True)) == {
        "rgb": 0.5,
        "hsv": 0,
        "dh_depth": 0,
        "ch_dinov2": 0.5,
    }
    assert run.predict([render(1, (52, 38))[0]], ensemble=True)[0]["sseg"].shape == (38, 52)


def test_one_output_starts_from_a_run_of_three_and_takes_its_network(joint, rooms, tmp_path):
    options = {"tasks": "sseg", "steps": 2, "learning_rate": 1e-4, "size": joint.settings.size}
    run = hypergraph.fit(rooms / "labeled", tmp_path, start_from=joint.path, **options)
    assert run.settings.network == joint.settings.network
    assert run.review.scores["sseg"] == pytest.approx(joint.review.scores["sseg"], abs=5)


def test_reuse_copies_the_encoder(joint, rooms, options, tmp_path, monkeypatch):
    monkeypatch.setattr(cycles, "take_steps", lambda *_: pytest.fail("trained again"))
    run = hypergraph.fit(rooms / "labeled", tmp_path, reuse=joint.path, **options | {"steps": 40})
    assert run.weights(1, ENCODER).read_bytes() == joint.weights(1, ENCODER).read_bytes()


def test_one_file_in_8_bits_has_every_output_and_is_checked(joint, exported):
    path, report = exported
    assert report["bits"] == 8 and 0.95 < report["agreement"] <= 1
    assert report["scores"]["sseg"]["int8"] == pytest.approx(joint.review.scores["sseg"], abs=2)
    assert "sseg on the held-out frames" in quantise.summary(report)
    session = runtime.InferenceSession(path)
    about = session.get_modelmeta().custom_metadata_map
    assert json.loads(about["names"]) == list(CLASSES)
    assert list(json.loads(about["outputs"])) == [each.name for each in session.get_outputs()]
    for size in [(70, 56), (161, 93), (21, 200)]:
        images = np.stack([render(seed, size)[0] for seed in (1, 2, 3)])
        sseg, depth, normals = session.run(None, {"image": images})
        for number, expected in enumerate(joint.predict(images)):
            assert (sseg[number] == expected["sseg"]).mean() > 0.98
            assert np.abs(depth[number] - expected["depth"]).mean() < 0.05
            assert np.abs(normals[number] - expected["normals"]).mean() < 0.02


def test_float32_is_written_if_8_bits_disagree_and_gives_probabilities(
    joint, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys.modules[hypergraph.export.__module__], "LEAST_AGREEMENT", 1.1)
    path = tmp_path / "m.onnx"
    assert hypergraph.export(joint, path, edge="sseg", probabilities=True)["bits"] == 32
    assert {node.domain for node in pytest.importorskip("onnx").load(path).graph.node} == {""}
    image = render(1, (75, 41))[0]
    mask, likely = runtime.InferenceSession(path).run(None, {"image": image[None]})
    assert likely.shape == (1, 41, 75, len(CLASSES)) and np.allclose(likely.sum(3), 1, atol=1e-4)
    assert np.array_equal(likely.argmax(3), mask)
    assert (mask[0] == joint.predict([image])[0]["sseg"]).mean() > 0.98


def test_the_example_tints_a_video_without_our_packages(exported, tmp_path):
    pytest.importorskip("av")
    with write_video(tmp_path / "in.mp4", 10) as append:
        for number in range(3):
            append(render(3, (96, 72), shift=0.1 * number)[0], number / 10)
    blocked = "import runpy, sys; sys.modules.update(torch=None, mimseg=None, hypergraph=None)"
    script = f"{blocked}; runpy.run_path({str(EXAMPLE)!r})"
    words = [sys.executable, "-c", script, exported[0], tmp_path / "in.mp4", tmp_path / "out.mp4"]
    printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert [line.split()[1] for line in printed.splitlines()] == list(CLASSES)
    assert [frame.shape for frame in read_video(tmp_path / "out.mp4")] == [(72, 96, 3)] * 3
