"""Measure the regions of a label map. Any segmenter's output will do, after `relabel`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from . import _runs

MAX_PIXELS = 2**29  # the kernels count up to three contacts per pixel in 32 bits


class Geometry(NamedTuple):
    """The size, position and shape of each of n regions, in pixels, with y before x.

    Attributes
    ----------
    areas : (n,) int32
    centroids : (n, 2) float32
    moments : (n, 3) float32
        Variance of y, covariance of y and x, and variance of x.
    boxes : (n, 4) int32
        Top, left, bottom and right; the last two are exclusive.
    """

    areas: NDArray[np.int32]
    centroids: NDArray[np.float32]
    moments: NDArray[np.float32]
    boxes: NDArray[np.int32]


class Runs(NamedTuple):
    """A run-length encoded label map.

    A run is a stretch of equal labels within one row. There are far fewer runs than pixels, so
    encode a map once to measure several things on it.

    Attributes
    ----------
    ends, values : (n_runs,) int32
        The flat index of the pixel after each run, and its label.
    shape : (H, W)
    n_regions : int
        One more than the greatest label.
    """

    ends: NDArray[np.int32]
    values: NDArray[np.int32]
    shape: tuple[int, int]
    n_regions: int

    @classmethod
    def of(cls, labels: ArrayLike) -> Runs:
        """Encode an (H, W) label map, numbered from 0."""
        array = _integer_map(labels, "labels")
        array = np.ascontiguousarray(array) if array.dtype == np.int32 else checked_map(array)[0]
        ends, values, low, high = _runs.encode(array)
        _check_range("labels", low, high, array.size)
        return cls(ends, values, array.shape, high + 1)

    def unpack(self) -> NDArray[np.int32]:
        """Return the (H, W) label map."""
        return np.repeat(self.values, np.diff(self.ends, prepend=0)).reshape(self.shape)

    def adjacency(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """Return the pairs of regions that touch and their shared lengths; see `adjacency`."""
        return _runs.adjacency(self.ends, self.values, self.shape[1])

    def geometry(self) -> Geometry:
        """Return the size, position and shape of each region; see `geometry`."""
        return Geometry(*_runs.geometry(self.ends, self.values, self.shape[1], self.n_regions))


def _integer_map(values: ArrayLike, name: str) -> NDArray:
    array = np.asarray(values)
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "biu":
        raise ValueError(
            f"{name} must be a non-empty H x W array of integers, not {array.dtype} {array.shape}."
        )
    if array.size > MAX_PIXELS:
        raise ValueError(f"{name} has {array.size:,} pixels, over the limit of {MAX_PIXELS:,}.")
    return array


def checked_map(labels: ArrayLike, name: str = "labels") -> tuple[NDArray[np.int32], int]:
    """Return a checked label map as contiguous int32, and its number of regions."""
    array = _integer_map(labels, name)
    high = int(array.max())
    _check_range(name, int(array.min()), high, array.size)
    return np.ascontiguousarray(array, np.int32), high + 1


def _check_range(name: str, low: int, high: int, n_pixels: int) -> None:
    # Results have a row for every number up to the highest, so a stray id could exhaust memory.
    if low < 0 or high >= max(n_pixels, 2**24):
        raise ValueError(
            f"{name} must number the regions from 0, but runs from {low:,} to {high:,}; "
            "pass it through relabel()."
        )


def relabel(labels: ArrayLike) -> NDArray[np.int32]:
    """Number the distinct values of a label map from 0 to n - 1, keeping their order.

    Use it on the output of a segmenter that starts at 1 or leaves gaps.

    Parameters
    ----------
    labels : int array of shape (H, W)
        Equal values are one region, whether or not they touch.

    Returns
    -------
    labels : int32 array of shape (H, W)

    Examples
    --------
    >>> from mimseg.superpixels import relabel
    >>> relabel([[7, 7, -1], [30, 7, -1]]).tolist()
    [[1, 1, 0], [2, 1, 0]]
    """
    array = _integer_map(labels, "labels")
    return np.searchsorted(np.unique(array), array).astype(np.int32)


def adjacency(labels: ArrayLike) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Find the pairs of regions that touch along a side of a pixel.

    Parameters
    ----------
    labels : int array of shape (H, W)
        A label map, numbered from 0.

    Returns
    -------
    edges : int32 array of shape (n_edges, 2)
        Sorted pairs with ``i < j``, as `mimseg.alpha_expansion` takes them.
    lengths : int32 array of shape (n_edges,)
        The number of pixel sides that each pair shares: a natural weight for its edge.

    Examples
    --------
    >>> from mimseg.superpixels import adjacency
    >>> edges, lengths = adjacency([[0, 0, 1], [2, 2, 1]])
    >>> edges.tolist(), lengths.tolist()
    ([[0, 1], [0, 2], [1, 2]], [1, 2, 1])
    """
    return Runs.of(labels).adjacency()


def pool(labels: ArrayLike, values: ArrayLike) -> NDArray[np.float32]:
    """Average per-pixel values over each region.

    Parameters
    ----------
    labels : int array of shape (H, W)
        A label map, numbered from 0 to n - 1.
    values : array of shape (H, W, D)
        Such as a photo's colours. Resize a coarser feature map to the label map first.

    Returns
    -------
    means : float32 array of shape (n, D)
        Zero for a region without pixels.

    Examples
    --------
    >>> from mimseg.superpixels import pool
    >>> pool([[0, 0, 1]], [[[1], [2], [6]]]).tolist()
    [[1.5], [6.0]]
    """
    array, _ = checked_map(labels)
    pixels = np.ascontiguousarray(values, np.float32)
    if pixels.ndim != 3 or pixels.shape[:2] != array.shape:
        raise ValueError(f"values must be H x W x D for labels {array.shape}, not {pixels.shape}.")
    members = sparse.csc_array((np.ones(array.size), array.ravel(), np.arange(array.size + 1)))
    sums = members @ pixels.reshape(array.size, pixels.shape[2])
    return (sums / np.maximum(members.sum(axis=1), 1)[:, None]).astype(np.float32)


def count(labels: ArrayLike, words: ArrayLike, n_words: int) -> NDArray[np.int32]:
    """Make a histogram of per-pixel integers for each region.

    Parameters
    ----------
    labels : int array of shape (H, W)
        A label map, numbered from 0 to n - 1.
    words : int array of shape (H, W)
        The bin of each pixel, such as a visual word, a quantised colour or a class. Pixels with a
        negative value are not counted.
    n_words : int
        The number of bins, above every value in `words`.

    Returns
    -------
    counts : int32 array of shape (n, n_words)

    Examples
    --------
    >>> from mimseg.superpixels import count
    >>> count([[0, 0, 1, 1]], [[2, 2, 0, -1]], n_words=3).tolist()
    [[0, 0, 2], [1, 0, 0]]
    """
    array, n = checked_map(labels)
    pixels = _integer_map(words, "words")
    if pixels.shape != array.shape:
        raise ValueError(f"words has shape {pixels.shape}, but labels has {array.shape}.")
    if pixels.max() >= n_words:
        raise ValueError(f"words holds {pixels.max()}, but n_words is {n_words}.")
    bins = (array.astype(np.int64) * n_words + pixels.astype(np.int64))[pixels >= 0]
    return np.bincount(bins, minlength=n * n_words).reshape(n, n_words).astype(np.int32)


def geometry(labels: ArrayLike) -> Geometry:
    """Measure the area, centroid, second moments and bounding box of each region.

    Parameters
    ----------
    labels : int array of shape (H, W)
        A label map, numbered from 0.

    Returns
    -------
    Geometry
        A row per region, all zero for a region without pixels.

    Examples
    --------
    >>> from mimseg.superpixels import geometry
    >>> measured = geometry([[0, 0, 1], [0, 0, 1]])
    >>> measured.areas.tolist(), measured.centroids.tolist()
    ([4, 2], [[0.5, 0.5], [0.5, 2.0]])
    """
    return Runs.of(labels).geometry()
