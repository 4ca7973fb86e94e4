from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimseg.io.masks import resize_mask
from mimseg.superpixels import refine
from mimseg.superpixels._vote import vote
from mimseg.superpixels.outlines import enlarge

sides = st.integers(1, 10)


def naive_vote(photo, regions, labels, band, step, affinity):
    out = regions.copy()
    for pixel in zip(*np.nonzero(band), strict=True):
        ballots = defaultdict(list, {labels[regions[pixel]]: []})
        for offset in np.ndindex(5, 5):
            voter = np.add(pixel, step * (np.array(offset) - 2))
            voter = tuple(voter.clip(0, np.array(regions.shape) - 1))
            weight = affinity[abs(photo[pixel].astype(int) - photo[voter]).sum()]
            ballots[labels[regions[voter]]].append((weight, regions[voter]))
        winner = max(ballots, key=lambda label: sum(weight for weight, _ in ballots[label]))
        if winner != labels[regions[pixel]]:
            out[pixel] = max(ballots[winner], key=lambda ballot: ballot[0])[1]
    return out


@given(sides, sides, st.integers(1, 3), st.integers(1, 30), st.integers(0, 1000))
def test_the_vote_matches_the_twin(height, width, step, n_labels, seed):
    rng = np.random.default_rng(seed)
    photo = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
    regions = rng.integers(40, size=(height, width), dtype=np.int32)
    labels = rng.integers(n_labels, size=40, dtype=np.int32)
    band = rng.integers(2, size=regions.shape, dtype=np.uint8)
    affinity = rng.integers(1, 9, 766).astype(np.float32)  # whole numbers, so that ties are exact
    out = regions.copy()
    vote(photo, regions, labels, band, step, affinity, out)
    assert np.array_equal(out, naive_vote(photo, regions, labels, band, step, affinity))


def test_an_outline_moves_onto_the_edge():
    columns = np.tile(np.arange(60), (20, 1))
    photo = np.dstack([200 * (columns >= 30)] * 3).astype(np.uint8)
    superpixels = (columns >= 33).astype(np.int32)
    assert np.array_equal(refine(photo, superpixels, np.array([4, 7])), columns >= 30)
    assert np.array_equal(refine(photo, superpixels, np.array([4, 4])), columns >= 33)
    assert np.array_equal(superpixels, columns >= 33)


@pytest.mark.parametrize(
    "superpixels", [np.zeros((4, 5), int), np.full((4, 4), -1), np.full((4, 4), 2)]
)
def test_superpixels_that_do_not_fit_are_refused(superpixels):
    with pytest.raises((ValueError, IndexError)):
        refine(np.zeros((4, 4, 3), np.uint8), superpixels, np.arange(2))


@given(sides, sides, sides, sides)
def test_stretching_takes_the_value_under_each_centre(height, width, rows, columns):
    values = np.arange(height * width).reshape(height, width)
    stretched = resize_mask(values, (rows, columns))
    for y, x in np.ndindex(rows, columns):
        under = int((y + 0.5) * height / rows), int((x + 0.5) * width / columns)
        assert stretched[y, x] == values[under]


def test_enlarging_rounds_off_the_steps_of_a_disc():
    y, x = np.indices((256, 256)) - 127.5
    disc = (np.hypot(y, x) < 100).astype(np.int32)
    small = resize_mask(disc, (32, 32))
    smooth, blocky = enlarge(small, np.arange(2), disc.shape), resize_mask(small, disc.shape)
    assert (smooth != disc).sum() < 0.9 * (blocky != disc).sum()
