"""Small things are redrawn pixel by pixel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mimseg.results.second_look import redraw_small_things
from mimseg.superpixels import refine

GRID = (np.arange(96)[:, None] // 12 * 8 + np.arange(96) // 12).astype(np.int32)


def surface(flaw):
    """A shaded, grainy grey surface with a dark flaw."""
    grey = np.linspace(120, 200, 96) + np.random.default_rng(0).normal(0, 4, (96, 96)) - 80 * flaw
    return np.repeat(grey[..., None], 3, axis=2).astype(np.uint8)


@pytest.mark.parametrize(
    ("where", "found"), [(np.s_[40:46, 39:45], [27]), (np.s_[22:62, 41:44], [19, 27, 35])]
)
def test_a_pore_and_a_crack_get_their_own_outlines(where, found):
    flaw, labels = np.zeros((96, 96), bool), np.isin(np.arange(64), found).astype(int)
    flaw[where] = True
    photo = surface(flaw)
    mask = labels[redraw_small_things(photo, GRID, refine(photo, GRID, labels), labels, 0)] == 1
    assert (labels[GRID] & flaw).sum() / (labels[GRID] | flaw).sum() < 0.3
    assert (mask & flaw).sum() / (mask | flaw).sum() > 0.7


def test_large_things_are_left_alone():
    photo, labels = surface(GRID == 3), (np.arange(64) < 16).astype(int)
    refined = refine(photo, GRID, labels)
    assert np.array_equal(redraw_small_things(photo, GRID, refined, labels, 0), refined)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 63), st.integers(0, 255), st.integers(0, 2**16))
def test_a_thing_is_never_lost_and_stays_near(superpixel, contrast, seed):
    photo = np.random.default_rng(seed).integers(contrast + 1, size=(96, 96, 3), dtype=np.uint8)
    labels = (np.arange(64) == superpixel).astype(int)
    found = labels[redraw_small_things(photo, GRID, refine(photo, GRID, labels), labels, 0)] == 1
    centre = np.argwhere(superpixel == GRID).mean(axis=0)
    assert found.any()
    assert np.abs(np.argwhere(found) - centre).max() < 18
