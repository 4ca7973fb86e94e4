import numpy as np
import pytest
from scipy import sparse

from mimseg.io.tiles import Grid
from mimseg.results import Segmentations, mosaic
from mimseg.runtime.ragged import starts
from mimseg.superpixels.packing import PackedMap

N_SUPERPIXELS, N_CLASSES = 6, 4


def overlap(seed):
    return seed % 4 / 4


def random_case(seed):
    rng = np.random.default_rng(seed)
    grid = Grid.of(rng.integers(1, 60, 2), rng.integers(6, 20, 2), overlap(seed))
    probabilities = rng.dirichlet(np.ones(N_CLASSES), len(grid) * N_SUPERPIXELS).astype("f")
    return grid, Segmentations(
        [PackedMap.of(rng.integers(N_SUPERPIXELS, size=grid.tile)) for _ in range(len(grid))],
        [None] * len(grid),
        np.tile(grid.tile, (len(grid), 1)),
        starts([N_SUPERPIXELS] * len(grid)),
        probabilities.argmax(axis=1).astype(np.int16),
        sparse.csr_array(probabilities),
    )


def naive_mask(grid, tiles):
    total, proposed = np.zeros((2, *grid.size, N_CLASSES))
    for k, result in enumerate(tiles):
        inside = tuple(slice(span.stop - span.start) for span in grid.window(k))
        weighted = result.proba() * mosaic.tile_weights(*grid.tile)[..., None]
        total[grid.window(k)] += weighted[inside]
        proposed[grid.window(k)] += np.eye(N_CLASSES)[result.mask()[inside]]
    return np.where(proposed > 0, total, -1).argmax(axis=2)


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_a_picture_and_overlap(seed):
    grid, _ = random_case(seed)
    numbers = np.arange(np.prod(grid.size)).reshape(grid.size)
    tiles = [grid.cut(numbers, k) for k in range(len(grid))]
    assert len(np.unique(tiles)) == numbers.size
    for k, tile in enumerate(tiles):
        assert (tile == numbers[np.ix_(*grid.positions(k))]).all()
    for firsts, side in zip((grid.tops, grid.lefts), grid.tile, strict=True):
        assert (np.diff(firsts) <= np.ceil(side * (1 - overlap(seed)))).all()


@pytest.mark.parametrize("seed", range(20))
def test_blending_matches_a_naive_twin_in_any_windows(monkeypatch, seed):
    grid, tiles = random_case(seed)
    whole = mosaic.join_tiles(tiles, [grid], n_jobs=1)[0]
    assert (whole.mask() == naive_mask(grid, tiles)).all()
    assert (whole.proba().argmax(axis=2) == whole.mask()).all()
    monkeypatch.setattr(mosaic, "_WINDOW", (7, 5))
    pieces = mosaic.join_tiles(tiles, [grid], n_jobs=2)[0]
    assert (pieces.superpixels == whole.superpixels).all()
    assert np.allclose(pieces.probabilities, whole.probabilities, atol=1e-5)
    rows = [mask for _, mask in mosaic.join_rows([tiles], grid, n_jobs=2)]
    assert (np.vstack(rows) == whole.mask()).all()
