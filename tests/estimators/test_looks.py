"""Looks, and the points that answer them."""

from dataclasses import replace

import numpy as np
import pytest

import mimseg
from mimseg import presets
from mimseg.results import Refiner

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def as_points(n_photos, answers):
    points = [[] for _ in range(n_photos)]
    for look, name in answers:
        for photo, x, y in look.points:
            points[photo].append((name, x, y))
    return points


@pytest.fixture(scope="module")
def swapped(quick):
    """Photos of three bands, of which red and green are always tagged together, and confused."""
    rng, colours = np.random.default_rng(0), np.array([*np.eye(3), [1, 1, 1], [1, 1, 0]])
    bands = [rng.permutation([[0, 1, 2], [0, 1, 3], [2, 3, 4]][i % 3]) for i in range(30)]
    masks = np.array([np.tile(row.repeat(16), (32, 1)) for row in bands])
    images = (180 * colours[masks] + rng.integers(60, size=(*masks.shape, 3))).astype(np.uint8)
    names = np.array(["red", "green", "blue", "white", "yellow"])

    def fit(points=None, green="green", **settings):
        known = np.where(names == "green", green, names)
        tags = [set(row) - {"background"} for row in known[bands].tolist()]
        model = quick(features=lambda photo: photo / 255, n_rounds=5, **settings)
        model.set_params(background=green != "green", n_superpixels=24).fit(
            images, tags, points=points
        )
        right = model.classes_[np.array(list(model.masks_))] == known[masks]
        return model, right[masks < 2].mean()

    return fit, names[masks]


def test_looks_are_pixels_of_one_label_in_several_photos(model):
    looks = model.looks(12)
    assert len(looks) == 12 and looks[:5] == model.looks(5) and model.looks(0) == []
    for look in looks:
        assert {model.classes_[model.masks_[i][y, x]] for i, x, y in look.points} == {look.name}
        assert look.name not in look.rivals and len(look.points) <= 8
    assert np.mean([len({i for i, _, _ in look.points}) for look in looks]) > 3
    everything = [point for look in model.looks(10_000) for point in look.points]
    assert len(set(everything)) == len(everything) > 300
    with pytest.raises(ValueError, match="must be >= 0"):
        model.looks(-1)


@pytest.mark.parametrize(
    "settings", [{"max_side": 32, "n_superpixels": 24}, {"tiled": True, "tile_size": 32}], ids=str
)
def test_points_are_in_pixels_of_the_whole_photo(quick, train, settings):
    model = quick(**settings).fit(train.images[:8], train.tags[:8])
    points = [(look.name, *point) for look in model.looks(20) for point in look.points]
    assert np.mean([model.classes_[model.masks_[i][y, x]] == n for n, i, x, y in points]) > 0.95
    assert max(x for _, _, x, _ in points) > 48


def test_a_saved_model_has_the_same_looks(model, tmp_path):
    model.save(tmp_path / "model")
    assert mimseg.load(tmp_path / "model").looks(20) == model.looks(20)


def test_photos_with_masks_are_not_asked_about(quick, train):
    masks = [*train.masks[:12], *[None] * 12]
    model = quick().fit(train.images, train.tags, masks=masks, classes=train.classes)
    assert min(i for look in model.looks(30) for i, _, _ in look.points) >= 12
    model.fit(train.images[:4], masks=train.masks[:4], classes=train.classes)
    assert model.looks(5) == []


def test_looks_run_no_slow_refiner(quick, train):
    class Unusable(Refiner):
        def __getattribute__(self, name):
            assert name in ("prepare", "__class__"), name
            return super().__getattribute__(name)

    Unusable.__abstractmethods__ = frozenset()
    assert quick(refine=Unusable()).fit(train.images[:6], train.tags[:6]).looks(3)


def test_answers_tell_apart_tags_that_always_occur_together(swapped):
    fit, truth = swapped
    model, before = fit()
    looks = model.looks(4)
    answers = [(look, truth[i, y, x]) for look in looks for i, x, y in look.points[:1]]
    assert before < 0.7 and fit(as_points(30, answers))[1] > 0.95


def test_a_few_points_move_their_whole_look_and_nothing_else(swapped):
    fit, truth = swapped  # green is to red as water is to a boat: untagged, and always there
    points = [[("background", truth[i, 16].tolist().index("green") + 8, 16)] for i in (0, 1)]
    points += [None] * 28
    assert fit(points, "background")[1] > 0.9
    assert fit(points, "background", preset=replace(presets.PRETRAINED, points=None))[1] < 0.7


def test_a_point_against_the_tags_keeps_its_label_but_does_not_spread(quick, train):
    lacking = [i for i, tags in enumerate(train.tags) if "boat" not in tags]
    points = [[("boat", 5, 2)] if i in lacking else None for i in range(len(train))]
    model = quick().fit(train.images, train.tags, points=points)
    boat = model.classes_.tolist().index("boat")
    assert model.tags_[:, boat].all() and all(model.masks_[i][2, 5] == boat for i in lacking)
    assert all((model.segmentations_[i].labels == boat).sum() == 1 for i in lacking)
