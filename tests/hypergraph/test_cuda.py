from contextlib import contextmanager

import numpy as np
import pytest
import torch

import hypergraph
from hypergraph.data.rooms import render
from hypergraph.training import concurrency, gradient_steps
from mimseg.features import Dinov2

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"),
]


def test_the_whole_graph_learns_on_cuda_and_opens_on_a_cpu(rooms, tiny, tmp_path):
    options = tiny | {"steps": 120, "other_steps": 20, "ensembles": "linear,nn3"}
    run = hypergraph.fit(
        rooms / "labeled", tmp_path, rooms / "unlabeled1", device="cuda", **options
    )
    there, here = (
        hypergraph.evaluate(hypergraph.Run(run.path, d), rooms / "test", baselines=True)
        for d in ("cuda", "cpu")
    )
    assert here["sseg"]["linear"]["miou"] > 45
    assert there["sseg"]["linear"] == pytest.approx(here["sseg"]["linear"], abs=1)


def test_replayed_steps_give_the_weights_of_steps_run_in_turn(rooms, tiny, tmp_path, monkeypatch):
    def fit(name):
        options = tiny | {"steps": 12, "edges": "rgb,hsv,dh_sseg,ch", "device": "cuda"}
        run = hypergraph.fit(rooms / "labeled", tmp_path / name, rooms / "unlabeled2", **options)
        return [path.read_bytes() for path in sorted(run.path.glob("cycle*/edges/*"))]

    @contextmanager
    def in_turn(plan, where, count):
        with concurrency.stepper(plan, where, count):
            yield lambda tensors: [job() for job in plan(tensors)]

    replayed = fit("replayed")
    monkeypatch.setattr(gradient_steps, "stepper", in_turn)
    assert len(replayed) == 17 and replayed == fit("in turn")


def test_the_pretrained_network_learns_on_cuda_and_opens_on_a_cpu(
    rooms, tiny, small_dinov2, tmp_path
):
    network = hypergraph.Pretrained(small_dinov2, tuned=2, width=4)
    options = tiny | {"network": network, "size": "70x56", "steps": 60, "until_level": True}
    run = hypergraph.fit(
        rooms / "labeled", tmp_path, rooms / "unlabeled1", device="cuda", feature_size=84, **options
    )
    there, here = (
        hypergraph.evaluate(hypergraph.Run(run.path, d), rooms / "test")["sseg"]["rgb-sseg"]
        for d in ("cuda", "cpu")
    )
    assert here["miou"] > 40 and there == pytest.approx(here, abs=1)


def test_batched_tokens_are_those_of_a_cpu(small_dinov2):
    images = [render(n, (52, 38) if n % 3 else (30, 60))[0] for n in range(70)]
    there = Dinov2(small_dinov2, size=56)(images)
    here = Dinov2(small_dinov2, 56, "float32", device="cpu")(images)
    for found, wanted in zip(there, here, strict=True):
        assert np.linalg.norm(found - wanted) < 0.02 * np.linalg.norm(wanted)
