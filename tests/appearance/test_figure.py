"""The term that tells objects from their surroundings."""

from dataclasses import replace

import numpy as np
import pytest

from mimseg import MIM, load, presets
from mimseg.appearance import Candidates, FigureTerm, NoAppearance
from mimseg.supervision import Supervision, constrain

NAMES = ["boat", "cow", "plane", "train"]
QUICK = {"n_superpixels": 48, "background": True, "random_state": 0, "verbose": False}


def tokens(photo):
    """Imitate a backbone, whose tokens for the scenery faintly show the photo's class."""
    directions = np.random.default_rng(0).normal(size=(6, 32))
    part, own = photo[::4, ::4, 0] // 200, directions[photo[0, 0, 1] // 50]
    scenery, thing = directions[4:]
    parts = np.array([scenery + 0.2 * own, thing + own])
    return parts[part] + np.random.default_rng(photo[0, 0, 2]).normal(0, 0.5, (*part.shape, 32))


@pytest.fixture(scope="module")
def scenes():
    """One square object in each photo."""
    photos, rng = np.zeros((48, 48, 64, 3), np.uint8), np.random.default_rng(0)
    for i, photo in enumerate(photos):
        top, left = 8 * rng.integers(1, 4), 8 * rng.integers(6)
        photo[top : top + 16, left : left + 16, 0] = 200
        photo[..., 1:] = 50 * (i % 4), i
    return photos, [NAMES[i % 4] for i in range(len(photos))]


def object_iou(masks, photos):
    found, true = (
        np.array(masks) == np.arange(len(photos))[:, None, None] % 4,
        photos[..., 0] == 200,
    )
    return (found & true).sum() / (found | true).sum()


def test_it_finds_objects_and_is_saved(scenes, tmp_path):
    photos, tags = scenes
    model = MIM(tokens, **QUICK).fit(photos[:40], tags[:40])
    assert "figure" in model.predictor_.unary.terms
    assert object_iou(model.masks_, photos[:40]) > 0.85
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", features=tokens)
    assert object_iou(loaded.predict(photos[40:]), photos[40:]) > 0.85


def test_photos_without_known_tags_get_their_own_class(scenes):
    photos, tags = scenes
    model = MIM(tokens, **QUICK).fit(photos, [*tags[:32], *[None] * 16], classes=[*NAMES, "unused"])
    assert object_iou(model.masks_[32:], photos[32:]) > 0.85


@pytest.mark.filterwarnings("ignore:Tagged on every photo")
def test_without_a_background_it_parts_objects_from_tagged_scenery(scenes):
    photos, tags = scenes
    model = MIM(tokens, **QUICK | {"background": False})
    model.fit(photos[:40], [[name, "scenery"] for name in tags[:40]], classes=NAMES)
    assert object_iou(model.predict(photos[40:]), photos[40:]) > 0.85


def test_masks_teach_it_what_lies_outside_an_object(scenes):
    photos, tags = scenes
    masks = np.where(photos[..., 0] == 200, np.arange(48)[:, None, None] % 4, 4)
    only_figure = replace(presets.PRETRAINED, appearance=NoAppearance())
    model = MIM(tokens, preset=only_figure, **QUICK)
    model.fit(photos[:40], tags[:40], masks=masks[:40], classes=[*NAMES, "background"])
    assert object_iou(model.predict(photos[40:]), photos[40:]) > 0.85


def test_a_class_whose_only_mask_is_a_speck_does_not_take_over(scenes):
    photos, tags = scenes
    masks = np.where(photos[..., 0] == 200, np.arange(48)[:, None, None] % 4, 4)
    masks[0, 3, 3] = 5
    model = MIM(tokens, **QUICK)
    model.fit(photos[:40], tags[:40], masks=masks[:40], classes=[*NAMES, "background", "speck"])
    assert not model.predictor_.unary.terms["figure"].linear.parameters[5].any()
    assert object_iou(model.predict(photos[40:]), photos[40:]) > 0.85


def test_costs_match_a_naive_twin(tiny):
    corpus, rng = tiny.corpus, np.random.default_rng(0)
    given = Supervision.read(np.tile([48, 64], (12, 1)), tiny.data.tags).with_background()
    constraints = constrain(given, corpus)
    beliefs = constraints.allowed.toarray() * rng.random(constraints.allowed.shape) ** 4
    beliefs /= beliefs.sum(axis=1, keepdims=True)
    targets = constraints.matrix((beliefs * corpus.areas[:, None])[constraints.allowed.nonzero()])
    candidates = Candidates(corpus, constraints.tags, constraints)
    term = FigureTerm().prepare(corpus, rng, 1).refit(candidates, targets, rng, 2)

    points = (corpus.descriptors[:, : corpus.layout.n_local] - term.linear.mean) * term.linear.scale
    covariance = np.cov(points.T, bias=True)
    covariance += term.shrinkage * covariance.diagonal().mean() * np.eye(len(covariance))

    def contrast(label, share):
        there = corpus.areas * constraints.tags[corpus.image_of, label]
        areas = np.bincount(corpus.image_of, there * share)
        size = np.median(areas[areas > 0])
        caps = 1 / (1 + areas / (2 * size + 0.004))
        inside = np.average(points, 0, there * share * caps[corpus.image_of])
        outside = np.average(points, 0, there * (1 - share))
        direction = np.linalg.solve(covariance, inside - outside)
        return (points - outside) @ direction / ((inside - outside) @ direction), size

    objectness, expected = contrast(-1, 1 - beliefs[:, -1])[0], np.zeros(beliefs.shape)
    for label in range(beliefs.shape[1] - 1):
        scores, size = contrast(label, beliefs[:, label])
        scores += term.objectness * objectness
        peaks = np.array([max(scores[corpus.image_of == i].max(), 0) for i in range(12)])
        peaks = (peaks + peaks[constraints.tags[:, label]].mean()) / 2
        level = term.level + term.tightening / (1 + size / 0.02)
        expected[:, label] = level - scores / peaks[corpus.image_of]
    np.testing.assert_allclose(
        term.costs(candidates, 2), expected[constraints.allowed.nonzero()], atol=2e-3
    )

    # In new photos, a likely tag is paid for its best superpixel, and an unlikely one is not.
    no_tags = np.zeros_like(constraints.tags)
    likely = np.where(constraints.tags, 0.9, 0.2)
    plain, paid = (term.costs(Candidates(corpus, no_tags, likely=p), 2) for p in (None, likely))
    rows, labels = np.nonzero(plain != paid)
    assert np.array_equal(np.argwhere(constraints.tags[:, :-1]), sorted_pairs(corpus, rows, labels))
    np.testing.assert_allclose((plain - paid)[rows, labels], term.insistence * np.log(9), rtol=1e-4)
    for row, label in zip(rows, labels, strict=True):
        assert plain[row, label] == plain[corpus.image_of == corpus.image_of[row], label].min()


def sorted_pairs(corpus, rows, labels):
    return sorted(zip(corpus.image_of[rows], labels, strict=True))
