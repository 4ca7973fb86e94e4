"""Choosing the settings of prediction on held-out photos."""

from dataclasses import replace

import numpy as np
import pytest

from mimseg import presets
from mimseg.datasets import make_scenes
from mimseg.features import describe
from mimseg.learning import (
    CrossValidation,
    Predictor,
    Problem,
    Reference,
    held_out_folds,
    learn,
    search,
)
from mimseg.supervision import Supervision, constrain

EQUAL = np.array([0.5, *[1 / 6] * 6])
N_PHOTOS = 48


@pytest.fixture(scope="module")
def scenes():
    return make_scenes(N_PHOTOS, 0, size=(48, 64))


@pytest.fixture(scope="module")
def prepare(tiny, scenes):
    corpus = describe(list(scenes.images), tiny.features, 20)

    def prepare(preset=presets.CLASSICAL, tags=scenes.tags, **known):
        given = Supervision.read(np.tile([48, 64], (N_PHOTOS, 1)), tags, **known)
        problem = Problem.prepare(
            corpus, constrain(given, corpus), preset, np.random.default_rng(0)
        )
        return problem, learn(problem, EQUAL)

    return prepare


def folds_of(problem, learned, limit=None):
    return held_out_folds(problem, learned, EQUAL, np.random.default_rng(0), limit)


def photos_of(problem, fold):
    """Return which of the problem's photos a fold holds."""
    held = fold.evidence.candidates.corpus.image_descriptors
    return [(problem.corpus.image_descriptors == row).all(axis=1).argmax() for row in held]


@pytest.fixture(scope="module")
def biased(prepare):
    """A model that predicts far too many sheep."""
    problem, learned = prepare(replace(presets.CLASSICAL, offsets={"sheep": -8.0}))
    return (
        problem,
        learned,
        CrossValidation(problem, folds_of(problem, learned), np.random.default_rng(0)),
    )


def test_every_tagged_photo_is_held_out_once_from_a_model_of_the_others(prepare, scenes):
    problem, learned = prepare(tags=[None, None, *scenes.tags[2:]])
    folds = folds_of(problem, learned)
    held = [photos_of(problem, fold) for fold in folds]
    assert sorted(np.concatenate(held)) == list(range(2, N_PHOTOS))
    for fold, photos in zip(folds, held, strict=True):
        assert len(fold.predictor.unary.terms["prior"].model.images) == N_PHOTOS - 2 - len(photos)
        images = np.take(photos, fold.evidence.candidates.corpus.image_of)
        assert problem.constraints.tags[images, fold.labels].all()


def test_one_tagged_photo_gives_no_folds(prepare, scenes):
    assert folds_of(*prepare(tags=[scenes.tags[0], *[None] * (N_PHOTOS - 1)])) == []


def test_masks_boxes_and_points_are_held_out_first_and_stand_for_the_truth(prepare, scenes):
    masks, boxes, points = ([None] * N_PHOTOS for _ in range(3))
    first, second = (scenes.tags[i][0] for i in (20, 30))
    masks[10] = np.full((48, 64), scenes.classes.index(scenes.tags[10][0]))
    boxes[20], points[30] = [(first, 0, 0, 16, 16)], [(second, 5, 5)]
    problem, learned = prepare(masks=masks, classes=scenes.classes, boxes=boxes, points=points)
    folds = {photos_of(problem, fold)[0]: fold for fold in folds_of(problem, learned, limit=3)}
    assert folds.keys() == {10, 20, 30}
    assert set(folds[10].labels) == {masks[10][0, 0]}
    assert folds[20].weights[folds[20].labels == scenes.classes.index(first)].sum() < 0.25
    assert folds[10].weights.sum() == pytest.approx(10 * folds[20].weights.sum(), rel=1e-3)
    heaviest = folds[30].weights.argmax()
    assert folds[30].labels[heaviest] == scenes.classes.index(second)


def test_a_class_that_strays_into_photos_without_its_tag_gets_the_highest_offset(biased):
    problem, _, score = biased
    assert problem.constraints.classes[score.offsets.argmax()] == "sheep"


def test_only_drawings_tell_that_a_class_of_nearly_every_photo_reaches_too_far(prepare, scenes):
    def searched(**known):
        problem, learned = prepare(replace(presets.CLASSICAL, offsets={"sky": -8.0}), **known)
        score = CrossValidation(problem, folds_of(problem, learned), np.random.default_rng(0))
        trace = search(score, 6, 4, settings={"correction": (0, 0, 1)}, reach=2, random_state=0)
        return score.judged(trace)

    assert searched().best == 0
    trace = searched(masks=[*scenes.masks[:12], *[None] * (N_PHOTOS - 12)], classes=scenes.classes)
    assert trace.gain > trace.noise > 0.01 and trace.settings_of(trace.best)["correction"] > 0.5
    assert "less room for sky" in trace.summary()


def test_a_candidate_pays_for_the_noise_in_its_lead(biased):
    *_, score = biased
    assert score.lead(EQUAL) == (0, 0)
    gain, error = score.lead(EQUAL, correction=1)
    assert error > 0 and score(EQUAL, correction=1) == pytest.approx(
        score(EQUAL) + gain - 2 * error
    )


def test_a_candidate_predicts_as_a_fit_with_its_preset_does(biased, prepare, tiny):
    def costs(problem, learned):
        predictor = Predictor.of(problem, Reference.of(problem), learned, EQUAL)
        no_tags = np.zeros((len(tiny.corpus), len(problem.constraints.classes)), bool)
        return predictor.energy(predictor.reference.evidence(learned.unary, tiny.corpus, no_tags))[
            0
        ]

    problem, learned, score = biased
    chosen, tuned = score.applied(problem, learned, EQUAL, correction=0.5, prior_weight=0.7)
    assert chosen.preset.prior_weight == 0.7 and -8 < chosen.preset.offsets["sheep"] < -6
    np.testing.assert_allclose(costs(chosen, tuned), costs(*prepare(chosen.preset)), atol=1e-4)
    assert not np.allclose(costs(chosen, tuned), costs(problem, learned), atol=0.1)
