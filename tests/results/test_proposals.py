"""The vote among segments, with a segmenter that knows the true ones."""

import numpy as np
from scipy.ndimage import binary_dilation

from mimseg.results.proposals import Proposals, boxes, grid_points, vote

THING = np.zeros((64, 64), bool)
THING[16:40, 20:50] = True


def proposing(*segments):
    """Return a prompter that answers every prompt with the same three segments."""
    logits = np.where(segments, 9, -9).astype(np.float32)
    return lambda prompts: (np.array([logits] * len(prompts)), np.ones((len(prompts), 3), "f"))


def voted(prompt, mask):
    return vote(Proposals.of(prompt, mask), np.array([~mask, mask], np.float32)).argmax(axis=0) == 1


def test_a_halo_goes_and_a_missed_part_comes_back():
    mask = THING.copy()
    mask[16:20, 20:30], mask[40:44, 25:45] = False, True
    refined = voted(proposing(THING, ~THING, ~THING), mask)
    assert (mask != THING).sum() == 120 and (refined != THING).sum() < 30


def test_a_segment_of_the_whole_scene_swallows_nothing():
    refined = voted(proposing(THING, ~THING, np.ones_like(THING)), THING)
    assert refined[THING].mean() > 0.95 and not refined[~binary_dilation(THING)].any()


def test_without_segments_the_mask_stays():
    np.testing.assert_array_equal(voted(proposing(*np.zeros((3, 16, 16), bool)), THING), THING)


def test_points_keep_near_things():
    assert len(grid_points(np.ones((5, 9), bool))) == 49
    corner = np.zeros((70, 140), bool)
    corner[:10, :40] = True
    np.testing.assert_allclose(14 * grid_points(corner), [[1, 1], [3, 1], [5, 1], [1, 3], [3, 3]])
    corner[1:], corner[:, 1:] = False, False
    assert len(grid_points(corner)) == 1 and len(grid_points(corner & False))


def test_boxes_go_around_the_largest_regions_and_skip_specks():
    mask = np.zeros((50, 100), int)
    mask[10:20, 50:80], mask[40, 5] = 3, 1
    np.testing.assert_allclose(boxes(mask), [[0, 0, 1, 1], [0.5, 0.2, 0.8, 0.4]])
    assert boxes(np.arange(1600).reshape(40, 40)).shape == (0, 4)
