from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import jaccard_score, recall_score

from mimseg.learning import (
    ExpectedAgreement,
    Predictor,
    Preset,
    Problem,
    agreement,
    learn,
    split,
)
from mimseg.learning.halves import evidence_weights


@given(st.integers(1, 50), st.sets(st.integers(0, 6), min_size=1), st.sampled_from([0, 0.5, 1]))
def test_agreement_mixes_recall_and_iou(n, tagged, iou_weight):
    rng, tagged = np.random.default_rng(n), sorted(tagged)
    labellings, areas = rng.integers(5, size=(2, n)), rng.random(n)
    options = {"labels": tagged, "average": "macro", "sample_weight": areas, "zero_division": 0}
    recall, iou = (score(*labellings, **options) for score in (recall_score, jaccard_score))
    expected = (1 - iou_weight) * recall + iou_weight * iou
    assert agreement(*labellings, tagged, areas, iou_weight) == pytest.approx(expected)


@pytest.mark.parametrize("n_left", [1, 2, 3])
def test_a_collapse_loses_to_a_noisy_labelling(n_left):
    rng = np.random.default_rng(0)
    truth = rng.choice(6, 3000, p=[0.5, 0.2, 0.1, 0.1, 0.05, 0.05])
    noisy = np.where(rng.random(3000) < 0.3, rng.permutation(truth), truth)
    collapsed = truth % n_left
    assert agreement(collapsed, collapsed, range(6)) == pytest.approx(n_left / 6)
    assert agreement(truth, noisy, range(6)) > n_left / 6


@pytest.mark.parametrize("arguments", [([0, 1], [0], [0]), ([0], [0], []), ([0], [0], [0], [1, 1])])
def test_labellings_that_do_not_match_are_refused(arguments):
    with pytest.raises(ValueError, match="same length"):
        agreement(*arguments)


@given(st.integers(0, 40), st.none() | st.integers(2, 40), st.integers(0, 1000))
def test_halves_are_even_disjoint_and_tagged(n, limit, seed):
    rng = np.random.default_rng(seed)
    tags = rng.random((n, 4)) < 0.3
    first, second = split(tags, rng, limit)
    both = np.union1d(first, second)
    assert len(both) == len(first) + len(second) == min(tags.any(axis=1).sum(), limit or n)
    assert len(first) - len(second) in (0, 1) and tags[both].any(axis=1).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_class_on_two_photos_falls_on_both_sides(seed):
    tags = np.column_stack([np.ones(30, bool), np.eye(15, 5, dtype=bool).repeat(2, axis=0)])
    assert all(tags[half].any(axis=0).all() for half in split(tags, np.random.default_rng(seed)))


def test_smoothing_everything_away_lowers_expected_agreement(tiny):
    rng = np.random.default_rng(0)
    problem = Problem.prepare(tiny.corpus, tiny.constraints, Preset(n_rounds=1), rng)
    scorer = ExpectedAgreement.of(problem, split(tiny.constraints.tags, rng), rng)
    balanced, smooth, again = (scorer(np.array([a, *[1 / 6] * 6])) for a in (0.5, 0.005, 0.5))
    assert balanced == again > smooth + 0.05


def test_the_search_scores_what_prediction_does(tiny):
    rng, alpha = np.random.default_rng(0), np.append(0.3, np.full(6, 1 / 6))
    problem = Problem.prepare(tiny.corpus, tiny.constraints, Preset(n_rounds=1), rng)
    scorer = ExpectedAgreement.of(problem, [np.arange(11), np.array([11])], rng)
    half, photo = scorer.halves[0], scorer.halves[1].problem.corpus
    learned = learn(half.problem, alpha)
    predictor = Predictor.of(half.problem, half.reference, learned, alpha)
    anything = np.ones((1, tiny.constraints.tags.shape[1]), bool)
    labelling = predictor.predict(photo, anything, np.zeros(1, bool))
    assert np.array_equal(labelling.labels, scorer.labellings(alpha)[1][1])
    assert (labelling.beliefs(1).toarray() > 0).all()


def test_drawn_superpixels_count_for_more(tiny):
    first = tiny.corpus.image_of == 0
    constraints = replace(tiny.constraints, drawn=first)
    problem = Problem.prepare(tiny.corpus, constraints, Preset(), np.random.default_rng(0))
    totals = np.bincount(tiny.corpus.image_of, evidence_weights(problem))
    np.testing.assert_allclose(totals, [10, *[1] * 11], rtol=1e-4)
