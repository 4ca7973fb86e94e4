"""Visual words, and Fisher vectors over them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from . import _words

Floats = NDArray[np.float32]

_KMEANS_ROUNDS = 8


@dataclass
class Projection:
    """Principal components: ``(points - mean) @ axes``."""

    mean: Floats
    axes: Floats

    @classmethod
    def fit(cls, points: Floats, size: int, whiten: float = 0.0) -> "Projection":
        """Keep `size` components of (N, D) points, each divided by its spread to `whiten`."""
        mean = points.mean(axis=0)
        centred = points - mean
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(points))
        variances, axes = variances[::-1][:size], axes[:, ::-1][:, :size]
        axes = axes / (variances + 1e-3 * variances.mean() + 1e-12) ** (whiten / 2)
        return cls(mean, np.ascontiguousarray(axes, np.float32))

    def __call__(self, points: Floats) -> Floats:
        """Project (N, D) points to (N, size)."""
        projected = points @ self.axes
        projected -= self.mean @ self.axes
        return projected


@dataclass
class Vocabulary:
    """Cluster centres, (K, D), with the inverse spread of each cluster along each axis."""

    centres: Floats
    precisions: Floats

    def __post_init__(self) -> None:
        if (
            self.centres.ndim != 2
            or not self.centres.size
            or self.centres.shape != self.precisions.shape
        ):
            raise ValueError("A vocabulary needs one precision for each entry of its centres.")

    @classmethod
    def fit(cls, points: Floats, n_words: int, rng: np.random.Generator) -> "Vocabulary":
        """Cluster (N, D) points by k-means."""
        points = points[rng.permutation(len(points))[: max(100 * n_words, 8000)]]
        centres = points[np.arange(n_words) % len(points)]
        for _ in range(_KMEANS_ROUNDS):
            words = _words.nearest_words(points, centres)
            centres += _mean_by_word(points - centres[words], words, n_words)
        squares = (points - centres[words]) ** 2
        floor = 0.05 * squares.mean(axis=0) + 1e-8
        return cls(centres, (_mean_by_word(squares, words, n_words) + floor) ** -0.5)

    def words(self, points: Floats) -> NDArray[np.int32]:
        """Return the nearest word to each of (N, D) points."""
        return _words.nearest_words(points, self.centres)

    def fisher_vector(self, points: Floats) -> Floats:
        """Encode (N, D) points as one unit vector of 2 * K * D first and second moments."""
        n_words, size = self.centres.shape
        words = self.words(points)
        sums = np.zeros((n_words, 2, size), np.float32)
        _words.add_residuals(points, words, self.centres, self.precisions, sums)
        return unit(np.copysign(np.sqrt(np.abs(sums)), sums).ravel())


def _mean_by_word(values: Floats, words: NDArray[np.int32], n_words: int) -> Floats:
    weights = 1 / np.bincount(words)[words].astype(np.float32)
    return (
        sparse.csc_array((weights, words, np.arange(len(words) + 1)), (n_words, len(words)))
        @ values
    )


def unit(vectors: Floats) -> Floats:
    """Scale vectors along the last axis to length one; zero stays zero."""
    return vectors / (np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None] + 1e-12)
