"""The superpixels of one photo, and what can be pooled over them."""

import math
from functools import cached_property

import numpy as np

from ..superpixels.regions import Runs
from . import _cells

#: The columns of `Regions.shape`, as shares of the photo's sides. Mirroring the photo changes none.
SHAPE_COLUMNS = (
    "y",  # of the centroid, from 0 at the top to 1 at the bottom
    "x_offset",  # its distance from the vertical centre line
    "radius",  # its distance from the centre
    "top",
    "bottom",
    "height",
    "width",
    "root_area",
    "y_spread",
    "x_spread",
)


class Regions:
    """One photo's superpixels, with their adjacency and ways to pool values over them.

    Parameters
    ----------
    labels : (H, W) int32, or Runs
        Superpixels numbered 0..n-1, none of them empty.

    Attributes
    ----------
    runs : Runs
    edges : (E, 2) int32
    lengths : (E,) int32
        Pairs that touch, and the length of their boundary in pixels.
    areas : (n,) float32
        Shares of the photo.
    """

    def __init__(self, labels: np.ndarray | Runs) -> None:
        self.runs = labels if isinstance(labels, Runs) else Runs.of(labels)
        self.edges, self.lengths = self.runs.adjacency()
        self._geometry = self.runs.geometry()
        self.areas = (self._geometry.areas / math.prod(self.runs.shape)).astype(np.float32)
        self._overlaps: dict[tuple[int, ...], _cells.Overlaps] = {}

    def __len__(self) -> int:
        return len(self.areas)

    @cached_property
    def labels(self) -> np.ndarray:
        """The (H, W) int32 label map."""
        return self.runs.unpack()

    @cached_property
    def shape(self) -> np.ndarray:
        """The position and extent of each superpixel, (n, 10) float32; see `SHAPE_COLUMNS`."""
        return _cells.shapes(self._geometry, *self.runs.shape)

    def root_histograms(self, words: np.ndarray, n_words: int) -> np.ndarray:
        """Count a (rows, columns) int32 grid of words, as square roots of shares.

        Returns
        -------
        (2, n, n_words) float32
            Over each superpixel, and over it together with those that touch it.
        """
        if words.min() < 0 or words.max() >= n_words:
            raise ValueError(f"words must lie in 0..{n_words - 1}.")
        return self.overlaps(*words.shape).root_histograms(words.ravel(), n_words)

    def moments(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n, D) mean and standard deviation of a (rows, columns, D) float32 grid."""
        out = self.overlaps(*grid.shape[:2]).moments(grid.reshape(-1, grid.shape[2]))
        return out[:, 0], out[:, 1]

    def overlaps(self, rows: int, columns: int) -> _cells.Overlaps:
        """Find how much of each grid cell each superpixel covers; a finer grid repeats pixels."""
        if (rows, columns) not in self._overlaps:
            runs = self.runs
            if rows > runs.shape[0] or columns > runs.shape[1]:
                sides = zip(
                    runs.shape, map(max, runs.shape, (rows, columns), strict=True), strict=True
                )
                runs = Runs.of(self.labels[np.ix_(*(np.arange(n) * old // n for old, n in sides))])
            self._overlaps[rows, columns] = _cells.Overlaps(runs, self.edges, rows, columns)
        return self._overlaps[rows, columns]
