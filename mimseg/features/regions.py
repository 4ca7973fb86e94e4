"""The superpixels of one photo, and what can be pooled over them."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ..superpixels import adjacency, geometry
from . import _cells


class Regions:
    """A label map with its graph.

    Parameters
    ----------
    labels : (H, W) int32
        Superpixels numbered 0..n-1, none of them empty.

    Attributes
    ----------
    edges : (E, 2) int32
    lengths : (E,) int32
        Pairs that touch, and the length of their boundary in pixels.
    areas : (n,) float32
        Shares of the photo.
    """

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = np.ascontiguousarray(labels, np.int32)
        self.edges, self.lengths = adjacency(labels)
        self._geometry = geometry(labels)
        self.areas = (self._geometry.areas / labels.size).astype(np.float32)
        self._overlaps: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.areas)

    def shape(self) -> np.ndarray:
        """Describe position, bounding box, size and spread, as (n, 10); a mirror changes none."""
        _, centroids, moments, boxes = self._geometry
        size = np.array(self.labels.shape)
        y, x = (centroids / size).T
        top, left, bottom, right = (boxes / np.tile(size, 2)).T
        spread = np.sqrt(np.maximum(moments[:, ::2], 0)) / size
        place = [y, abs(x - 0.5), np.hypot(y - 0.5, x - 0.5), top, bottom]
        extent = [bottom - top, right - left, np.sqrt(self.areas), spread]
        return np.column_stack(place + extent).astype(np.float32)

    def histograms(self, words: np.ndarray, n_words: int) -> np.ndarray:
        """Return (n, n_words) histograms that sum to one, of a (rows, columns) grid of words."""
        if words.min() < 0 or words.max() >= n_words:
            raise ValueError(f"words must lie in 0..{n_words - 1}.")
        out = np.zeros((len(self), n_words), np.float32)
        _cells.add_words(*self._shares(words.shape), words.ravel(), out)
        return out

    def moments(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n, D) mean and standard deviation of a (rows, columns, D) float32 grid."""
        out = np.zeros((len(self), 2, grid.shape[2]), np.float32)
        _cells.add_moments(*self._shares(grid.shape[:2]), grid.reshape(-1, grid.shape[2]), out)
        mean = out[:, 0]
        return mean, np.sqrt(np.maximum(out[:, 1] - mean * mean, 0))

    def dilate(self, values: np.ndarray) -> np.ndarray:
        """Average (n, D) values, by area, over each superpixel and those that touch it."""
        return self._dilation @ values

    @cached_property
    def _dilation(self) -> sparse.coo_array:
        own = np.arange(len(self), dtype=np.int32)
        first, second = self.edges.T
        rows, columns = np.concatenate([own, first, second]), np.concatenate([own, second, first])
        areas = self.areas[columns]
        weights = areas / np.bincount(rows, areas)[rows].astype(np.float32)
        return sparse.coo_array((weights, (rows, columns)), shape=(len(self), len(self)))

    def _shares(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List the cells of a grid laid over the photo, with each one's share of each region."""
        if shape not in self._overlaps:
            sides = list(zip(self.labels.shape, shape, strict=True))
            ys, xs = ((np.arange(n + 1) * side // n).astype(np.int32) for side, n in sides)
            most = max(sides[0]) * max(sides[1])
            cells, regions = np.empty((2, most), np.int32)
            pixels = np.empty(most, np.float32)
            n = _cells.find_overlaps(self.labels, ys, xs, cells, regions, pixels)
            cells, regions, pixels = cells[:n], regions[:n], pixels[:n]
            totals = np.bincount(regions, pixels).astype(np.float32)
            self._overlaps[shape] = cells, regions, pixels / totals[regions]
        return self._overlaps[shape]
