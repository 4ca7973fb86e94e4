import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from distributed import Client

import hypergraph
import mimseg
from hypergraph.data import store
from hypergraph.data.files import read_array
from hypergraph.data.rooms import CLASSES, render
from hypergraph.training import cycles, gradient_steps

from .helpers import interrupted, weights, write_picture


def test_edges_learn_all_three_tasks(trained, rooms):
    scores = hypergraph.evaluate(trained, rooms / "test")
    assert scores["sseg"]["rgb-sseg"]["miou"] > 50
    frames = hypergraph.Frames(rooms / "test")
    for node in ("depth", "normals"):
        kind = trained.graph.outputs[node]
        truth, constant = np.array([frames.truth(f, node, kind) for f in frames]), kind.scorer()
        constant.add(np.broadcast_to(np.median(truth, (0, 1, 2)), truth.shape), truth)
        assert scores[node][f"rgb-{node}"]["l1"] < 0.95 * constant.result()["l1"]


def test_cycles_add_frames_and_the_last_trains_only_rgb_edges(run):
    metrics = [run.metrics(cycle) for cycle in (1, 2, 3)]
    assert [m["pseudolabelled_frames"] for m in metrics] == [0, 5, 8]
    assert [(m["labelled_frames"], m["held_out_frames"]) for m in metrics] == [(12, 2)] * 3
    assert [len(m["steps"]) for m in metrics] == [24, 24, 3]
    assert max(steps for m in metrics for steps in m["steps"].values()) == run.settings.steps
    with pytest.raises(ValueError, match="cycle 2 has the rest"):
        run.model(3, whole=True)


def test_edges_never_see_the_frames_that_fit_the_ensembles(copied, tiny, tmp_path):
    options = tiny | {"edges": "rgb,ah", "tasks": "sseg"}
    before = weights(hypergraph.fit(copied, tmp_path / "a", **options))
    shutil.copy(copied / "sseg" / "0.png", copied / "sseg" / "3.png")
    after = weights(hypergraph.fit(copied, tmp_path / "b", **options))
    assert [name for name in before if before[name] != after[name]] == [
        "cycle1/ensembles/linear-sseg.safetensors"
    ]


def test_a_run_interrupted_again_and_again_ends_with_the_same_weights(
    rooms, tiny, tmp_path, monkeypatch
):
    def fit(out):
        options = tiny | {"edges": "rgb,dh_sseg", "tasks": "sseg,depth"}
        return hypergraph.fit(rooms / "labeled", out, [rooms / "unlabeled2"] * 2, **options)

    expected = weights(fit(tmp_path / "whole"))
    resumed, writes = interrupted(lambda: fit(tmp_path / "broken"), 7, monkeypatch)
    assert writes > 35 and weights(resumed) == expected


def test_a_killed_process_resumes_to_the_same_weights(rooms, tiny, tmp_path):
    options = tiny | {"edges": "rgb", "tasks": "sseg", "steps": 60}
    script = (
        "import torch, hypergraph.training.gradient_steps as t; t.CHECKPOINT_SECONDS = 0;"
        "torch.set_num_threads(1); import hypergraph;"
        f"hypergraph.fit({str(rooms / 'labeled')!r}, {str(tmp_path / 'a')!r}, **{options!r})"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while process.poll() is None and not any(tmp_path.glob("a/cycle1/checkpoints/rgb*")):
            time.sleep(0.01)
        process.kill()
    assert not hypergraph.Run(tmp_path / "a").finished
    resumed, whole = (
        hypergraph.fit(rooms / "labeled", tmp_path / name, **options) for name in "ab"
    )
    assert weights(resumed) == weights(whole)


def test_edges_trained_on_threads_match_those_trained_alone(run, rooms, tiny, tmp_path):
    torch.set_num_threads(2)
    try:
        other = hypergraph.fit(
            rooms / "labeled", tmp_path, edges="rgb,hsv", tasks="sseg,depth", **tiny
        )
    finally:
        torch.set_num_threads(1)
    edges = {name: data for name, data in weights(other).items() if "edges" in name}
    assert len(edges) == 4 and edges.items() <= weights(run).items()


def test_other_runs_and_other_folders_are_left_alone(run, rooms, copied, tiny, tmp_path):
    before, sets = weights(run), [rooms / "unlabeled1", rooms / "unlabeled2"]
    with pytest.raises(ValueError, match="steps was 4"):
        hypergraph.fit(copied, run.path, sets, **tiny | {"steps": 5})
    assert hypergraph.fit(copied, run.path, sets, **tiny).finished == 3
    shutil.copy(copied / "sseg" / "0.png", copied / "sseg" / "1.png")
    with pytest.raises(ValueError, match="labeled has changed"):
        hypergraph.fit(copied, run.path, sets, **tiny)
    with pytest.raises(ValueError, match="not empty"):
        hypergraph.fit(copied, copied, **tiny)
    with pytest.raises(ValueError, match="already holds layers"):
        hypergraph.predict(run, copied, copied)
    assert weights(run) == before


def test_reuse_copies_what_training_would_give(run, rooms, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(cycles, "take_steps", lambda *_: pytest.fail("trained again"))
    other = hypergraph.fit(
        rooms / "labeled", tmp_path / "a", edges="rgb,ch", reuse=run.path, **tiny
    )
    assert (
        weights(other)["cycle1/edges/ch-sseg.safetensors"]
        == weights(run)["cycle1/edges/ch-sseg.safetensors"]
    )
    with pytest.raises(ValueError, match="cannot be reused"):
        hypergraph.fit(rooms / "labeled", tmp_path / "b", reuse=run.path, seed=1, **tiny)


def test_training_that_diverges_saves_no_weights(rooms, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(gradient_steps, "schedule", lambda step, steps: np.inf)
    with pytest.raises(ValueError, match="diverged"):
        hypergraph.fit(rooms / "labeled", tmp_path, edges="rgb", tasks="sseg", **tiny)
    assert not any(tmp_path.glob("cycle1/edges/*"))


def test_start_from_keeps_what_was_learned(trained, rooms, tiny, tmp_path):
    options = tiny | {"edges": "rgb", "tasks": "sseg", "learning_rate": 1e-4}
    run = hypergraph.fit(rooms / "labeled", tmp_path, start_from=trained.path / "cycle1", **options)
    assert hypergraph.evaluate(run, rooms / "test")["sseg"]["rgb-sseg"]["miou"] > 45


def test_predictions_are_a_data_folder_at_the_frames_size(trained, rooms, tmp_path):
    out = tmp_path / "out"
    for _ in range(2):
        assert hypergraph.predict(trained, rooms / "test", out) == 4
    assert json.loads((out / "meta.json").read_text())["classes"] == list(CLASSES)
    for path in out.glob("*/*.png"):  # saved by another program, they count as labels
        write_picture(path, read_array(path))
    shutil.copytree(rooms / "test" / "rgb", out / "rgb")
    scores = hypergraph.evaluate(trained, out)
    assert scores["sseg"]["rgb-sseg"]["miou"] == 100
    assert scores["depth"]["rgb-depth"]["metres"] < 0.001
    assert scores["normals"]["rgb-normals"]["degrees"] < 0.5


def test_odd_names_and_sizes_are_all_predicted(run, tmp_path):
    names = {"my cat.v2.jpg": "my cat.v2", "a.jpg": "a.jpg", "a.png": "a.png", "x/猫.JPG": "x/猫"}
    for number, name in enumerate(names):
        write_picture(tmp_path / "in" / name, render(0, (33 + 90 * number, 47))[0])
    hypergraph.predict(run, tmp_path / "in", tmp_path / "out", ensemble=True)
    for number, name in enumerate(names.values()):
        assert read_array(tmp_path / "out" / "sseg" / f"{name}.png").shape == (47, 33 + 90 * number)


def test_the_teacher_treats_a_mirror_image_alike(run):
    image = render(0, (32, 24))[0]
    plain, mirrored = run.predict([image, image[:, ::-1]], ensemble=True)
    assert np.abs(plain["depth"] - mirrored["depth"][:, ::-1]).mean() < 0.02
    assert np.abs(plain["normals"] - mirrored["normals"][:, ::-1] * [-1, 1, 1]).mean() < 0.02


def test_the_dinov2_node_joins_the_ensemble(rooms, tiny, small_dinov2, tmp_path):
    options = tiny | {"edges": "rgb,dinov2", "features": small_dinov2, "feature_size": 56}
    run = hypergraph.fit(rooms / "labeled", tmp_path, rooms / "unlabeled2", **options)
    assert list(hypergraph.evaluate(run, rooms / "test", paths=True)["depth"]) == [
        "rgb-depth",
        "dinov2-depth",
        "linear",
    ]


def test_the_readers_memory_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CPU_CACHE_BYTES", 1000)
    reader = store.Reader(torch.device("cpu"))
    for number in [*range(9), 0]:
        store.save_tensors(path := tmp_path / str(number), {"x": torch.full((100,), float(number))})
        assert reader.batch([(path,)], ["x"])["x"].mean() == number
    assert len(reader.cache) == 2


def test_nyuv2_normals_point_up_from_the_floor(real_data):
    frames = hypergraph.Frames(real_data / "nyuv2" / "labeled", stride=1)
    classes, floors = hypergraph.Classes(tuple(frames.meta.classes)), []
    for frame, _ in zip(frames, range(20), strict=False):
        normals = frames.truth(frame, "normals", hypergraph.UnitVector())
        floors.append(normals[frames.truth(frame, "sseg", classes) == classes.names.index("floor")])
    assert np.median(np.concatenate(floors)[:, 1]) < -0.9


def test_a_cluster_makes_the_same_pseudolabels(rooms, tiny, tmp_path):
    def fit(name):
        sets, options = [rooms / "unlabeled1"], tiny | {"edges": "rgb,hsv"}
        return weights(hypergraph.fit(rooms / "labeled", tmp_path / name, sets, **options))

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=1, **local) as client, mimseg.cluster(client):
        spread = fit("spread")
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert spread == fit("alone")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_predicts(trained):
    script = f"""
import multiprocessing, numpy, torch, hypergraph
torch.set_num_threads(2)
run = hypergraph.Run({str(trained.path)!r}, "cpu")
def predict():
    return run.predict([numpy.zeros((300, 400, 3), "uint8")] * 4)[0]["depth"].mean()
expected = predict()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert abs(pool.apply_async(predict).get(120) - expected) < 1e-3
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
