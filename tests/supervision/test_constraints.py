"""From what a user says to the labels that each superpixel may take."""

from dataclasses import replace

import numpy as np
import pytest

from mimseg.superpixels.packing import PackedMap
from mimseg.supervision import Supervision, constrain, unlearnable

SIZES = np.tile([40, 200], (3, 1))
TAGS = [["a", "b"], ["b", "c"], ["c"]]
VOID = np.full((40, 200), -1)


@pytest.fixture(scope="module")
def allowed(tiny):
    """Spell the labels of each photo's superpixels: 20 stripes, ten pixels wide at full size."""
    stripes = PackedMap.of(np.tile(np.arange(100) // 5, (20, 1)))
    corpus = replace(tiny.corpus.take(np.arange(3)), superpixels=[stripes] * 3)

    def allowed(tags=TAGS, background=False, **known):
        given = Supervision.read(SIZES, tags, **known)
        given = given.with_background() if background else given
        letters = np.array(["_" if name == "background" else name for name in given.classes])
        words = ["".join(letters[row]) for row in constrain(given, corpus).allowed.toarray()]
        return [words[:20], words[20:40], words[40:]]

    return allowed


def test_tags_allow_their_classes_everywhere(allowed):
    assert allowed() == [["ab"] * 20, ["bc"] * 20, ["c"] * 20]


def test_none_is_unknown_and_empty_is_background(allowed):
    tags = [["a", "b"], None, []]
    assert [photo[0] for photo in allowed(tags, background=True)] == ["ab_", "ab_", "_"]
    assert [photo[0] for photo in allowed(tags)] == ["ab", "ab", "ab"]


@pytest.mark.parametrize("corners", [(18, 0, 52, 40), (52, 40, 18, 0), (20, -9, 50, 99)])
def test_a_boxed_class_is_kept_to_its_boxes(allowed, corners):
    first, second, _ = allowed(boxes=[[("a", *corners)], None, []])
    assert first == ["b"] * 2 + ["ab"] * 3 + ["b"] * 15
    assert second == ["bc"] * 20


def test_a_tiny_box_still_opens_a_superpixel(allowed):
    assert allowed(boxes=[[("a", 33, 5, 34, 6)], None, None])[0] == ["b"] * 3 + ["ab"] + ["b"] * 16


def test_boxes_never_leave_a_superpixel_without_a_label(allowed):
    boxes = [None, None, [("c", 0, 0, 30, 40)]]
    assert allowed(boxes=boxes)[2] == ["c"] * 20
    assert allowed(boxes=boxes, background=True)[2] == ["c_"] * 3 + ["_"] * 17


def test_a_point_fixes_its_superpixel_and_leaves_the_rest_to_the_tags(allowed):
    points = [None, None, [("A", 15, 3), ("c", 200, 40)]]
    assert allowed(points=points)[2] == ["c", "A"] + ["c"] * 18


def test_a_scribble_fixes_what_it_crosses_and_beats_a_box(allowed):
    scribble = VOID.copy()
    scribble[7, 5:25] = 0
    known = {"masks": [scribble, VOID, None], "boxes": [[("a", 190, 0, 200, 40)], None, None]}
    first, second, _ = allowed(classes=["a"], **known)
    assert (first, second) == (["a"] * 3 + ["b"] * 16 + ["ab"], ["bc"] * 20)


def test_annotations_stand_for_tags_only_when_there_are_none(allowed):
    points = [[("a", 0, 0)], [("b", 0, 0)], None]
    assert [photo[5] for photo in allowed(None, points=points)] == ["a", "b", "ab"]
    assert [photo[5] for photo in allowed([None] * 3, points=points)] == ["ab"] * 3


def test_listed_classes_come_first_and_keep_their_spelling():
    given = Supervision.read(SIZES, [["sky", "Cow"], ["bird"], [" cow"]], classes=["Sky", "sea"])
    assert [name.lower() for name in given.classes] == ["sky", "sea", "bird", "cow"]
    assert given.classes[0] == "Sky" and given.tags.sum(axis=0).tolist() == [1, 0, 1, 2]


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"tags": TAGS[:2]}, "tags has 2 entries"),
        ({"tags": [[], None, []]}, "nothing to learn"),
        ({"classes": ["a", "A"]}, "twice"),
        ({"masks": [VOID] * 3}, "masks need classes"),
        ({"masks": [VOID], "classes": ["a"]}, "masks has 1 entries"),
        ({"masks": [None, VOID.T, None], "classes": ["a"]}, r"masks\[1\] has shape"),
        ({"masks": [None, VOID + 2, None], "classes": ["a"]}, r"masks\[1\] holds 1"),
        ({"masks": [None, VOID / 2, None], "classes": ["a"]}, r"masks\[1\] must be integers"),
        ({"boxes": [None]}, "boxes has 1 entries"),
        ({"boxes": [None, ("a", 0, 0, 5, 5), None]}, r"boxes\[1\] must be"),
        ({"boxes": [None, [(0, 0, 5, 5)], None]}, r"boxes\[1\] must be"),
        ({"boxes": [None, [("a", 300, 0, 400, 5)], None]}, r"boxes\[1\] .* outside"),
        ({"boxes": [None, [("a", np.nan, 0, 5, 5)], None]}, r"boxes\[1\]"),
        ({"points": [None, [("a", 5, 100)], None]}, r"points\[1\] .* outside"),
        ({"points": [None, [("a", np.nan, 5)], None]}, r"points\[1\]"),
    ],
)
def test_bad_supervision_is_named(known, message):
    with pytest.raises(ValueError, match=message):
        Supervision.read(SIZES, **{"tags": TAGS} | known)


@pytest.mark.parametrize(
    ("photos", "message"),
    [
        (["a", "a", "b", "b", "c"], "one photo only, so barely learned: 'c'"),
        (["ac", "ac", "bc", "bc"], "what the other tags leave over: 'c'"),
        (["ab", "ab", "c", "c"], "not told apart: 'a', 'b'"),
        (["a", "a"], "only one class, 'a'"),
        (["a", "a", "b", "b", ""], "1 of the photos have no tag"),
        (["a", "a", "b", "b"], None),
    ],
)
def test_what_cannot_be_learned_is_said(photos, message):
    given = Supervision.read(np.ones((len(photos), 2), int), [list(tags) for tags in photos])
    assert [message in said for said in unlearnable(given)] == ([True] if message else [])
