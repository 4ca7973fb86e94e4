import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from mimseg import io
from mimseg.io.masks import relabel, values_in


@pytest.mark.parametrize("n_classes", [2, 255, 256, 3000])
def test_round_trip(tmp_path, n_classes):
    mask = np.array([[0, 1], [n_classes - 1, io.VOID]])
    io.write_mask(path := tmp_path / "new/a.png", mask, n_classes)
    assert (io.read_mask(path) == mask).all()


def test_a_viewer_shows_each_class_in_its_own_colour(tmp_path):
    io.write_mask(path := tmp_path / "a.png", np.array([[0, 1, 2, io.VOID]]), 3)
    assert io.read_image(path)[0].tolist() == [*io.palette(3).tolist(), [0, 0, 0]]
    colours = io.palette(5000)
    assert len(np.unique(colours, axis=0)) == 5000
    assert colours.max(axis=1).min() > 100


@pytest.mark.parametrize("mask", [[[0, 3]], [[-2, 0]], [[0.5]], [0, 1]])
def test_a_mask_that_would_be_stored_wrongly_is_refused(tmp_path, mask):
    with pytest.raises(ValueError, match="mask"):
        io.write_mask(tmp_path / "a.png", np.array(mask), 3)


def test_colours_are_not_taken_for_indices(tmp_path):
    Image.new("RGB", (2, 2), "red").save(path := tmp_path / "a.png")
    with pytest.raises(ValueError, match="holds colours"):
        io.read_mask(path)


@given(arrays(np.int16, (5, 7), elements=st.integers(-1, 4)))
def test_shortcuts_through_runs(mask):
    assert values_in(mask).tolist() == np.unique(mask).tolist()
    assert (relabel(mask, {1: 0, 3: 7}) == np.select([mask == 1, mask == 3], [0, 7], -1)).all()


def test_clean_tags():
    tags = ["cat", ["Sky", " sky", "cat"], None, [], {"sky"}, float("nan"), {"dog": 1, "cat": 0}]
    expected = [("cat",), ("cat", "sky"), None, (), ("sky",), None, ("dog",)]
    assert io.clean_tags(tags, 7) == expected
    assert io.clean_tags(np.array([3, 1]), 2) == [("3",), ("1",)]


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ("ab", "must be a sequence"),
        ([["a"]], "1 entries, but there are 2"),
        (["cat, dog", "cat"], r"tags\[0\].*split it"),
        (np.eye(2, 3, dtype=int), "0/1 flags"),
        (np.eye(2, dtype=bool), "class names"),
        ([map(str, range(6000)), []], "over the limit"),
    ],
)
def test_tags_that_would_be_misread(tags, message):
    with pytest.raises(ValueError, match=message):
        io.clean_tags(tags, 2)
