import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimseg.features import _local, local

sides, seeds = st.integers(2, 24), st.integers(0, 1000)


def naive_orientations(grey):
    rows, columns = np.array(grey.shape) // 2
    grey, cells = grey.astype(float), np.zeros((rows, columns, 8))
    for y in range(1, 2 * rows - 1):
        for x in range(1, 2 * columns - 1):
            gradient = complex(grey[y, x + 1] - grey[y, x - 1], grey[y + 1, x] - grey[y - 1, x])
            turned = gradient * np.exp(-2j * np.pi * np.arange(8) / 8)
            cells[y // 2, x // 2] += np.maximum(turned.real - abs(turned.imag), 0)
    return cells


@given(sides, sides, seeds)
def test_orientations_match_the_twin(height, width, seed):
    grey = np.random.default_rng(seed).integers(256, size=(height, width), dtype=np.uint8)
    np.testing.assert_allclose(local.orientation_cells(grey), naive_orientations(grey), atol=1e-3)


@given(sides, sides, seeds)
def test_windows_match_the_twin(rows, columns, seed):
    rng = np.random.default_rng(seed)
    roots = rng.random((rows + 3, columns + 3, 8), np.float32)
    scales, out = rng.random((rows, columns), np.float32), np.empty((rows, columns, 128), "f4")
    _local.gather_sift(roots, scales, out)
    for y, x in np.ndindex(rows, columns):
        assert np.array_equal(out[y, x], roots[y : y + 4, x : x + 4].ravel() * scales[y, x])


def test_sift_has_unit_length_on_edges_and_does_not_amplify_noise():
    cells = np.random.default_rng(0).random((6, 9, 8), np.float32)
    strong, faint = (np.linalg.norm(local.dense_sift(cells * gain), axis=2) for gain in (1e4, 0.01))
    np.testing.assert_allclose(strong, 1, atol=1e-3)
    assert faint.max() < 0.1


@pytest.mark.parametrize("size", [(1, 1), (2, 90), (33, 47), (65, 32)])
def test_every_size_has_finite_descriptors_of_one_length(size):
    photo = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    grids, gist = local.local_descriptors(photo)
    assert [grid.shape[2] for grid in grids.values()] == [3, 20, 128, 128, 54]
    assert gist.shape == (384,)
    assert all(np.isfinite(part).all() and part.size for part in (gist, *grids.values()))
