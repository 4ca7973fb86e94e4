"""From masks to objects, on drawn masks whose superpixels are squares of 8 pixels."""

import numpy as np
import pytest

from mimseg.io.masks import resize_mask
from mimseg.results import ObjectModel
from mimseg.results.object_model import STEPS, measure, placement
from mimseg.results.objects import Hints, find_objects
from mimseg.superpixels.regions import Runs

SIZE, CLASSES = (96, 128), ["background", "cow", "pore"]
SQUARES = resize_mask(np.arange(12 * 16, dtype=np.int32).reshape(12, 16), SIZE)


def objects_in(mask, boxes=(), cues=None, trust=1, belief=0.9, drawn=None, size=SIZE, **more):
    model = ObjectModel(
        CLASSES, np.array([0.8, 0.2, 0.001]), np.full(3, trust * (cues is not None))
    )
    boxes = np.reshape(boxes, (-1, 5)) / [1, 128, 96, 128, 96]
    probabilities = np.broadcast_to(np.reshape(belief, (-1, 1)), (12 * 16, 3))
    return find_objects(
        mask, SQUARES, probabilities, Hints(model, cues, boxes, **more), size, drawn
    )


def painted(*boxes):
    mask = np.zeros(SIZE, np.int16)
    for label, left, top, right, bottom in boxes:
        mask[top:bottom, left:right] = label
    return mask


def described(objects):
    return sorted((each.name, each.box, each.area) for each in objects)


def cues_of(numbers):
    """Return the cues that a perfect model would give to the objects of a numbered map."""
    cues, groups = np.zeros((12 * 16, 16)), numbers[::8, ::8].ravel()
    cues[:, :4] = placement(*measure(Runs.of(SQUARES), SQUARES.size), groups)
    return np.rint(STEPS * cues).astype(np.int8)


def test_specks_and_pinholes_go_by_the_size_of_their_class():
    cow, hole, pinhole = (1, 10, 10, 70, 70), (0, 20, 20, 30, 30), (0, 50, 50, 53, 53)
    mask = painted(cow, hole, pinhole, (1, 100, 10, 104, 14), (2, 100, 50, 102, 52))
    assert described(objects_in(mask)) == [("cow", cow[1:], 3500), ("pore", (100, 50, 102, 52), 4)]


def test_what_the_user_drew_is_no_speck_but_a_point_is():
    mask = painted((1, 10, 10, 13, 13), (1, 50, 50, 51, 51))
    assert described(objects_in(mask, drawn=mask > 0)) == [("cow", (10, 10, 13, 13), 9)]


def test_sizes_in_a_tiled_picture_are_those_in_a_tile():
    mask = painted((1, 10, 10, 14, 14))
    assert not objects_in(mask) and len(objects_in(mask, share=1 / 16)) == 1


def test_scores_follow_belief_and_size():
    mask = painted((1, 0, 0, 40, 40), (1, 48, 0, 88, 40), (1, 0, 56, 8, 64))
    unsure = np.isin(np.arange(12 * 16), SQUARES[:, 48:])
    found = objects_in(mask, belief=np.where(unsure, 0.6, 0.95))
    score = {each.corner: each.score for each in found}
    assert 1 > found[0].score == score[0, 0] > 0.1 + max(score[48, 0], score[0, 56])


def test_touching_objects_part_where_trusted_cues_say_so():
    boxes = [(8, 16, 40, 80), (40, 24, 80, 72), (80, 16, 120, 80)]
    numbers = painted(*((k, *box) for k, box in enumerate(boxes, 1)))
    mask = numbers.clip(0, 1)
    assert sorted(each.box for each in objects_in(mask, cues=cues_of(numbers))) == boxes
    assert len(objects_in(mask, cues=cues_of(mask))) == 1
    assert len(objects_in(mask, cues=cues_of(numbers), trust=0.2)) == 1


def test_segments_part_and_join_and_take_in_slivers():
    mask = painted((1, 0, 0, 80, 40), (1, 0, 60, 30, 90), (1, 90, 60, 120, 90))
    segments = painted((1, 0, 0, 40, 37), (2, 40, 0, 80, 40), (2, 0, 60, 30, 90))
    segments[37:40, 38:40] = 2
    found = objects_in(mask, segments=segments, segment_scores=np.array([0.25, 0.5]))
    assert {each.area: each.box for each in found} == {
        1594: (0, 0, 40, 40),
        2506: (0, 0, 80, 90),
        900: (90, 60, 120, 90),
    }
    assert [each.score for each in found if each.area == 2506] == [pytest.approx(0.5)]


def test_a_box_is_one_object_however_its_mask_falls():
    mask = painted((1, 0, 0, 64, 32), (1, 80, 0, 96, 32), (1, 104, 0, 120, 32), (2, 0, 90, 3, 93))
    mask[60:80, 100:120] = 1  # outside every box
    boxes = [(1, 0, 0, 40, 32), (1, 24, 0, 64, 32), (1, 76, 0, 124, 40), (1, 20, 60, 30, 70)]
    assert described(objects_in(mask, boxes)) == [
        ("cow", (0, 0, 32, 32), 1024),
        ("cow", (20, 60, 30, 70), 100),
        ("cow", (32, 0, 64, 32), 1024),
        ("cow", (80, 0, 120, 32), 1024),
        ("pore", (0, 90, 3, 93), 9),
    ]


def test_an_outlined_object_stays_beside_a_boxed_one():
    drawn = painted((1, 80, 40, 120, 80))
    found = objects_in(drawn | painted((1, 0, 0, 30, 30)), [(1, 0, 0, 32, 32)], drawn=drawn > 0)
    assert sorted(each.area for each in found) == [900, 1600]


@pytest.mark.parametrize("seed", range(10))
def test_any_boxes_give_as_many_objects(seed):
    rng = np.random.default_rng(seed)
    pairs = np.sort(rng.integers(0, 3, (4, 2, 2)) * rng.random(2) * [64, 48], axis=1)
    boxes = [(1, *pair.ravel()) for pair in [*pairs, pairs[0], [[128, 96]] * np.ones((2, 1))]]
    found = objects_in(resize_mask(rng.integers(0, 3, (7, 9)), SIZE), boxes)
    cows = [each for each in found if each.name == "cow"]
    assert len(cows) == 6 and all(each.mask.any() and 0 <= each.score <= 1 for each in cows)


@pytest.mark.parametrize("seed", range(10))
def test_objects_share_out_a_mask_that_has_no_specks(seed):
    rng = np.random.default_rng(seed)
    mask = resize_mask(rng.integers(0, 3, (4, 5)), SIZE)
    found = objects_in(mask, cues=rng.integers(-20, 20, (12 * 16, 16), np.int8), size=(192, 256))
    again = sum(CLASSES.index(each.name) * each.mask for each in found)
    np.testing.assert_array_equal(again, resize_mask(mask, (192, 256)))
