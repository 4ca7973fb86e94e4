"""The results of overlapping tiles, joined into one for their picture without seams.

At each pixel, the probabilities of the tiles that cover it are averaged, with weights that fall to
zero at a tile's edge. Of the labels that those tiles gave the pixel, the likeliest wins, and the
pixel joins the superpixel with that label that lies most centrally in its tile. So a picture has
all the superpixels of its tiles, in order, and those near a tile's edge are mostly left empty.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import sparse

from ..io.tiles import Grid, Window, first_tiles
from ..runtime.ragged import ranges, starts
from ..runtime.threads import blocks, thread_map
from ..superpixels.packing import PackedMap, PackedRuns
from ..superpixels.regions import Runs
from . import _mosaic
from .deferred import UnrefinedMap
from .segmentation import Packed, Segmentation, Segmentations

_WINDOW = (512, 2048)  # what one thread blends at once; a multiple of it for larger tiles


def join_tiles(
    tiles: Segmentations,
    grids: Sequence[Grid],
    drawn: list[PackedMap | None] | None = None,
    refined: Segmentations | None = None,
    n_jobs: int | None = -1,
) -> Segmentations:
    """Return a result for each picture, from those of all their tiles.

    Parameters
    ----------
    tiles : Segmentations
    grids : sequence of Grid
    drawn : list of PackedMap or None, optional
        Labels that the user drew on each picture.
    refined : Segmentations, optional
        The tiles after `defer`. They are joined when a picture's result is first read.
    n_jobs : int or None, default -1
    """
    firsts = first_tiles(grids)
    offsets = tiles.offsets[firsts]

    def join(i: int) -> tuple[Packed, sparse.csr_array]:
        rows = slice(*offsets[i : i + 2])
        if grids[i].whole:
            return (refined or tiles).superpixels[firsts[i]], tiles.probabilities[rows]
        packed, sums = _join(tiles, firsts[i], grids[i], n_jobs)
        probabilities = _means(sums, tiles.probabilities[rows], tiles.labels[rows])
        if refined is None:
            return packed, probabilities
        return _RefinedMap(refined, firsts[i], grids[i], packed, packed.shape), probabilities

    maps, probabilities = zip(*thread_map(join, range(len(grids)), n_jobs), strict=True)
    return replace(
        tiles,
        superpixels=list(maps),
        drawn=drawn or [None for _ in grids],
        sizes=np.array([grid.size for grid in grids]),
        tiles=np.array([grid.size if grid.whole else grid.tile for grid in grids]),
        offsets=offsets,
        probabilities=sparse.vstack(probabilities, format="csr"),
    )


def join_rows(
    parts: Iterable[Segmentations], grid: Grid, n_jobs: int | None = -1
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield one picture's mask from the top: some rows, and their (h, W) int16 labels.

    `parts` has the results of its tiles in turn. They are taken only when they are needed, and
    dropped afterwards, so memory does not grow with the height of the picture.
    """
    coming = enumerate((part, k) for part in parts for k in range(len(part)))
    held: dict[int, tuple[Segmentations, int]] = {}

    def mask(window: Window) -> np.ndarray:
        superpixels, labels, _ = _blend(grid, lambda k: held[k][0][held[k][1]], window, False)
        return labels.take(superpixels)

    bands, columns = _windows(grid)
    for band in bands:
        rows = grid.touching((band, columns[0]))[0]
        held = {k: each for k, each in held.items() if k >= rows[0] * len(grid.lefts)}
        if band is bands[-1]:
            held.update(coming)  # which also lets its source finish
        while (rows[-1] + 1) * len(grid.lefts) - 1 not in held:
            held.update([next(coming)])
        yield band, np.hstack(thread_map(mask, [(band, some) for some in columns], n_jobs))


def tile_weights(height: int, width: int) -> np.ndarray:
    """Return how much a tile counts at each pixel, (h, w): 1 in the middle, near 0 at the edge."""
    down, across = (np.sin(np.pi * (np.arange(n) + 0.5) / n) for n in (height, width))
    return np.outer(down.astype(np.float32), across.astype(np.float32))


def _windows(grid: Grid) -> list[list[slice]]:
    """Cut a picture's rows, and its columns, into the spans that are blended at once."""
    return [
        blocks(n, step * -(-side // step))
        for n, side, step in zip(grid.size, grid.tile, _WINDOW, strict=True)
    ]


def _touching(grid: Grid, window: Window) -> np.ndarray:
    """Return the numbers of the tiles that touch a window, as (rows, columns)."""
    rows, columns = grid.touching(window)
    return rows[:, None] * len(grid.lefts) + columns


def _blend(
    grid: Grid, result_of: Callable[[int], Segmentation], window: Window, summing: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Join the tiles that touch a window, whose n superpixels are numbered in turn.

    Returns
    -------
    superpixels : (h, w) int32
    labels : (n,) int16
    sums : (n, C) float64, if `summing`
        The blended probabilities of each superpixel's pixels.
    """
    tiles, (rows, columns) = _touching(grid, window), grid.touching(window)
    results = [result_of(k) for k in tiles.ravel().tolist()]
    firsts = starts([len(result.labels) for result in results])
    maps = np.empty((*tiles.shape, *grid.tile), np.int32)
    for result, first, room in zip(results, firsts, maps.reshape(-1, *grid.tile), strict=False):
        np.add(result.full_superpixels(), first, out=room)
    labels = np.concatenate([result.labels for result in results])
    probabilities = np.concatenate([result.probabilities for result in results], dtype=np.float32)
    joined = np.empty([span.stop - span.start for span in window], np.int32)
    sums = np.zeros(probabilities.shape) if summing else None
    tops, lefts = grid.tops[rows] - window[0].start, grid.lefts[columns] - window[1].start
    _mosaic.blend(maps, tops, lefts, tile_weights(*grid.tile), labels, probabilities, joined, sums)
    return joined, labels, sums


def _join(
    results: Segmentations, first: int, grid: Grid, n_jobs: int | None
) -> tuple[PackedRuns, np.ndarray]:
    """Return a picture's superpixels, and the (n, C) sums of the probabilities of their pixels."""
    offsets = results.offsets[first : first + len(grid) + 1] - results.offsets[first]
    superpixels = np.empty(grid.size, np.int32)

    def fill(window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        found, _, sums = _blend(grid, lambda k: results[first + k], window, True)
        tiles = _touching(grid, window).ravel()
        rows = ranges(offsets[tiles], offsets[tiles + 1] - offsets[tiles])
        superpixels[window] = rows.take(found)
        return rows, sums

    sums = np.zeros((offsets[-1], results.probabilities.shape[1]))
    bands, columns = _windows(grid)
    for rows, part in thread_map(fill, product(bands, columns), n_jobs):
        sums[rows] += part
    return PackedRuns.of(Runs.of(superpixels)), sums


def _means(sums: np.ndarray, own: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """Return each superpixel's mean probabilities; one without pixels keeps its own."""
    sums = np.where(sums.any(axis=1, keepdims=True), sums, own.toarray())
    # A class that no tile chose can have the highest mean. The label must stay the likeliest.
    rows = np.arange(len(labels))
    chosen = sums[rows, labels]
    np.minimum(sums, 0.999 * chosen[:, None], out=sums)
    sums[rows, labels] = chosen
    return sparse.csr_array((sums / sums.sum(axis=1, keepdims=True)).astype(np.float32))


@dataclass
class _RefinedMap:
    """Stands in for a picture's superpixels until a slow refiner has run on its tiles."""

    tiles: Segmentations
    first: int
    grid: Grid
    unrefined: PackedRuns
    shape: list[int]
    refined: PackedRuns | None = None

    def unpack(self) -> np.ndarray:
        if self.refined is None:
            for _ in self.tiles[self.first : self.first + len(self.grid)]:
                pass  # a loop refines several tiles at once, and each only once
            self.refined = _join(self.tiles, self.first, self.grid, self.tiles.read_ahead)[0]
        return self.refined.unpack()

    def compact(self) -> PackedMap:
        if self.refined is None:
            return UnrefinedMap(**self.unrefined.compact().settings())
        return self.refined.compact()
