"""Objects, from a fit to the files."""

import csv
import json
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import mimseg
from mimseg.io import Instance, export
from mimseg.io.masks import resize_mask
from mimseg.metrics import evaluate_instances
from mimseg.results import Refiner
from mimseg.results.proposals import Proposals


def blocks(n, seed):
    """Paint rows of square blocks, which grow greener to the right and bluer to the bottom."""
    rng, images, objects = np.random.default_rng(seed), [], []
    for i in range(n):
        image, found = np.full((64, 96, 3), 30, np.uint8), []
        side, count = rng.integers(22, 29), (0, 1, 1, 1, 2)[i % 5]
        top, left = rng.integers(64 - side), rng.integers(96 - 2 * side)
        for k in range(count):
            mask, ramp = np.zeros((64, 96), bool), np.linspace(60, 250, side)
            mask[top : top + side, left + k * side : left + (k + 1) * side] = True
            image[mask] = np.dstack(np.broadcast_arrays(250, ramp, ramp[:, None])).reshape(-1, 3)
            found.append(Instance.of("block", mask))
        images.append(image)
        objects.append(found)
    return images, [["block"] * bool(found) for found in objects], objects


def colours(photo):
    return photo[::2, ::2] / 255


@pytest.fixture(scope="module")
def fitted(quick):
    model = quick(features=colours, n_superpixels=100, background=True)
    return model.fit(*blocks(40, 0)[:2], classes=["background", "block"])


def described(photos):
    return [[(each.name, each.box, each.area, each.score) for each in some] for some in photos]


def test_touching_objects_are_parted_without_a_labelled_one(fitted):
    images, _, truth = blocks(20, 1)
    scores = evaluate_instances(fitted.instances(images), truth, iou=0.7)
    assert scores.average_precision > 0.9 and scores.n_predicted <= 1.25 * scores.n_true


def test_features_that_say_nothing_of_places_are_not_trusted(quick):
    images, tags, _ = blocks(40, 0)
    flat = [np.where(image[..., :1] > 100, 250, image) for image in images]
    model = quick(features=colours, n_superpixels=100, background=True).fit(flat, tags)
    assert model.object_model_.trust.max() < 0.2


def test_objects_survive_saving_and_pickling(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    images = blocks(5, 1)[0]
    for copy in (mimseg.load(tmp_path / "model", features=colours), fitted):
        assert described(copy.instances_[:5]) == described(fitted.instances_[:5])
        found = pickle.loads(pickle.dumps(copy.instances(images)))
        assert described(found) == described(fitted.instances(images))
    assert len(fitted.instances([])) == 0


def test_exports_write_the_objects_of_the_masks_that_they_are_given(fitted, tmp_path):
    masks = fitted.predict(blocks(5, 1)[0])[[4, 0]]
    export(
        tmp_path, ["two.jpg", "none.jpg"], masks, ["background", "Klotz"], formats=["coco", "areas"]
    )
    written = json.loads((tmp_path / "coco.json").read_text())["annotations"]
    assert len(written) == 2 and all(0 < each["score"] < 1 for each in written)
    rows = csv.reader((tmp_path / "areas.csv").read_text("utf-8-sig").splitlines())
    assert [(row[0], row[-1]) for row in rows if row[1] == "Klotz"] == [("two.jpg", "2")]


@pytest.mark.filterwarnings("ignore:Tagged on one")
@pytest.mark.parametrize("tiled", [False, True])
def test_each_given_box_is_one_object(quick, train, tmp_path, tiled):
    boxes = [[("sheep", 2, 30, 20, 44), ("sheep", 10, 32, 30, 46), ("tree", 40, 5, 41, 6)], None]
    model = quick(tiled=tiled, tile_size=32 if tiled else None)
    model.fit(train.images[:8], train.tags[:8], boxes=boxes + [None] * 6).save(tmp_path / "model")
    loaded = mimseg.load(tmp_path / "model")
    for found in (loaded.instances_[0], model.instances(train.images[:2], boxes=boxes)[0]):
        boxed = [each for each in found if each.name in ("sheep", "tree")]
        assert sorted(each.name for each in boxed) == ["sheep", "sheep", "tree"]
        assert not any(each.mask[:30].any() for each in boxed if each.name == "sheep")
    with pytest.raises(ValueError, match=r"boxes\[0\] has 'yak'"):
        model.instances(train.images[:1], boxes=[[("yak", 0, 0, 5, 5)]])


@dataclass
class Oracle(Refiner, kind="test.oracle"):
    """Proposes the left and the right half of whatever is red, each several times."""

    def __call__(self, photo, probabilities):
        return probabilities

    def propose(self, photo, probabilities, background):
        calls.append(photo)
        red = resize_mask(photo[..., 0] > 100, (96, 96))
        left = np.arange(96) < np.flatnonzero(red.any(axis=0)).mean()
        segments = np.array([red & left, red & ~left, ~red] * 8, np.float32).reshape(24, -1)
        return probabilities, Proposals(segments, np.ones(24), np.zeros(24, bool))


calls = []


def test_a_refiner_parts_objects_once_and_they_are_saved(quick, tmp_path):
    images, tags, truth = blocks(20, 0)
    model = quick(refine=Oracle(), background=True, cache_dir=tmp_path).fit(images, tags)
    assert model.object_model_.matrix is None  # so only the refiner can part them
    found = model.instances_[4]
    assert evaluate_instances([found], [truth[4]], iou=0.85).n_matched == len(found) == 2
    np.testing.assert_array_equal(found[0].mask | found[1].mask, model.masks_[4] == 0)
    model.save(tmp_path / "model")
    again = quick(refine=Oracle(), background=True, cache_dir=tmp_path).fit(images, tags)
    for other in (mimseg.load(tmp_path / "model"), again):
        assert described(other.instances_[4:5]) == described([found])
    assert len(calls) == 1
