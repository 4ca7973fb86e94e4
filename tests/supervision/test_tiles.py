import numpy as np

from mimseg.io.tiles import Grid
from mimseg.supervision import Supervision
from mimseg.supervision.tiles import cut_supervision

CLASSES = ["a", "b", "c", "d"]


def cut(size, **known):
    given = Supervision.read(np.array([size]), classes=CLASSES, **known)
    return cut_supervision(given, [Grid.of(size, (100, 100), 0.25)])


def names(table):
    return ["".join(np.array(CLASSES)[row]) for row in table]


def test_each_tile_gets_its_own_points_and_boxes():
    known = {"boxes": [[("a", 10, 20, 85, 40)]], "points": [[("b", 240, 5)]], "tags": [["c"]]}
    tiles, unsettled = cut((100, 250), **known)  # they start at 0, 75 and 150
    assert names(tiles.tags) == ["a", "a", "b"]
    assert names(unsettled) == ["bc", "bc", "c"]
    assert np.allclose(tiles.boxes[0], [[0, 0.1, 0.2, 0.85, 0.4]])
    assert np.allclose(tiles.boxes[1], [[0, 0, 0.2, 0.1, 0.4]])
    assert tiles.drawn[:2] == [None, None]
    assert np.argwhere(tiles.drawn[2].unpack() == 1).tolist() == [[5, 90]]


def test_a_mask_settles_the_tags_of_the_tiles_that_it_covers():
    mask = np.full((100, 250), -1)
    mask[:, :60], mask[:, 60:100] = 0, 3
    tiles, unsettled = cut((100, 250), masks=[mask], tags=[None])
    assert names(tiles.tags) == ["ad", "d", ""]
    assert tiles.complete.tolist() == [True, False, False]
    assert names(unsettled) == ["", "a", "ad"]


def test_the_mirror_image_of_a_small_picture_has_its_boxes_too():
    tiles, unsettled = cut((100, 50), boxes=[[("a", 10, 0, 20, 0)]], tags=[["b"]])
    assert np.allclose(tiles.boxes[0], [[0, 0.1, 0, 0.2, 0.01], [0, 0.8, 0, 0.9, 0.01]])
    assert (names(tiles.tags), names(unsettled)) == (["ab"], [""])
