"""Held-out frames: the score that ends a fit, its advice, and stopping when it is level."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hypergraph
from hypergraph import Review
from hypergraph.data.rooms import CLASSES
from hypergraph.training.levelling import Levelling
from mimseg.io import read_image

from .helpers import weights


@pytest.fixture
def options(tiny):
    return tiny | {"edges": "rgb", "tasks": "sseg"}


def test_the_score_is_that_of_evaluate_on_the_held_out_frames(trained, copied):
    for path in copied.glob("*/*.png"):
        if path.stem not in ("3", "10"):
            path.unlink()
    review, scores = trained.review, hypergraph.evaluate(trained, copied)
    assert (review.frames, review.taught) == (2, [])
    for node, metric in (("sseg", "pixel_accuracy"), ("depth", "metres"), ("normals", "degrees")):
        expected = scores[node][f"rgb-{node}"][metric]
        assert review.scores[node][metric] == pytest.approx(expected, rel=0.1)
    assert read_image(review.picture).std() > 0 and "sseg" not in review.behind


def test_an_untrained_network_is_called_far_behind(run):
    assert "depth" in run.review.behind and "--network pretrained" in str(run.review)
    assert run.review.ensemble.keys() == run.review.first_cycle.keys() == run.graph.outputs.keys()


def test_few_labels_are_scored_against_the_teacher_or_not_at_all(rooms, options, tmp_path):
    alone = hypergraph.fit(rooms / "test", tmp_path / "a", **options)
    assert "No score is possible" in str(alone.review) and alone.metrics()["labelled_frames"] == 4
    taught = hypergraph.fit(rooms / "test", tmp_path / "b", rooms / "labeled" / "rgb", **options)
    assert taught.review.frames == 2 and "against its teacher" in str(taught.review)
    assert taught.metrics()["pseudolabelled_frames"] == 12


def test_true_labels_are_held_out_before_an_experts(copied, options, tmp_path):
    expert = hypergraph.load_expert(lambda image: (image[..., 0] > 128) + 0, classes=CLASSES)
    for kept, taught in ((10, []), (3, ["sseg"])):
        for path in sorted(copied.glob("sseg/*"))[kept:]:
            path.unlink()
        review = hypergraph.fit(copied, tmp_path / str(kept), expert=expert, **options).review
        assert (review.frames, review.taught) == (2, taught)


def test_unscored_runs_learn_from_every_frame(rooms, options, tmp_path):
    run = hypergraph.fit(rooms / "labeled", tmp_path, scored=False, **options)
    assert run.review is None and run.metrics()["labelled_frames"] == 14


def test_training_that_gains_nothing_ends_early(rooms, options, tmp_path):
    idle = options | {"steps": 90, "learning_rate": 1e-9, "network": Filter()}
    run = hypergraph.fit(rooms / "labeled", tmp_path, until_level=True, **idle)
    assert run.metrics()["steps"] == {"rgb-sseg": 27} and "levelled off" in str(run.review)
    assert hypergraph.Settings().until_level and not hypergraph.Settings(steps=90).until_level


class Filter(hypergraph.Network, kind="test.filter"):
    def settings(self):
        return {}

    def build(self, inputs, outputs):
        return torch.nn.Conv2d(inputs, outputs, 1)


def test_consistency_changes_only_what_unlabelled_frames_teach(rooms, options, tmp_path):
    without, with_it = (
        weights(
            hypergraph.fit(
                rooms / "labeled", tmp_path / str(c), rooms / "unlabeled2", consistency=c, **options
            )
        )
        for c in (0, 0.5)
    )
    assert [n for n in without if without[n] != with_it[n]] == ["cycle2/edges/rgb-sseg.safetensors"]


def steps_taken(limit, errors):
    """Follow a levelling whose errors at a step are `errors(step)`; return each step's share."""
    shares = []
    levelling = Levelling(limit, lambda: errors(len(shares)), len(errors(0)))
    while len(shares) < levelling.end:
        shares.append(levelling.share(len(shares)))
        levelling.check(len(shares))
    return shares


@given(st.integers(1, 400), st.floats(0, 1))
def test_levelling_keeps_to_the_limit_and_never_raises_the_rate(limit, level_from):
    shares = steps_taken(limit, lambda step: torch.full((3,), max(level_from - step / limit, 0)))
    assert limit / 4 <= len(shares) <= limit and all(0 < share <= 1 for share in shares)
    assert shares == sorted(shares, reverse=True)


def test_levelling_goes_on_while_the_error_falls_or_frames_disagree():
    assert len(steps_taken(900, lambda step: torch.ones(4) - step / 900)) == 900
    assert len(steps_taken(900, lambda step: torch.tensor([1, -1]) * step / 900)) == 900
    assert len(steps_taken(900, lambda step: torch.ones(4))) < 300


def miou(value):
    return {"sseg": {"miou": value}}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, None),
        ({"taught": ["sseg"], "scores": miou(40), "training": miou(45)}, "--steps 300"),
        ({"ensemble": miou(80)}, "the ensemble has 80.0 mIoU"),
        ({"scores": miou(30), "training": miou(90)}, "give it more of them"),
        ({"scores": miou(8), "pretrained": False}, "--network pretrained"),
        ({"first_cycle": miou(70)}, "--cycle 1"),
    ],
)
def test_advice_names_the_cause(changes, words):
    sound = {"scores": miou(60), "constant": miou(3), "training": miou(75), "pretrained": True}
    lines = str(Review(frames=9, steps=100, **sound | changes)).splitlines()
    assert words in lines[2] if words else len(lines) == 3
