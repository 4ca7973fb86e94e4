"""Visual words: the centres of k-means clusters of local descriptors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...runtime.stages import Stage
from ..projection import Floats
from . import _words
from .local import Grid

_KMEANS_ROUNDS = 8


@dataclass
class Vocabulary(Stage, kind="vocabulary"):
    """K visual words in D dimensions.

    Attributes
    ----------
    centres : (K, D) float32
    precisions : (K, D) float32
        One over each cluster's standard deviation along each axis, for Fisher vectors.
    """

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
    def fit(cls, points: Floats, n_words: int, rng: np.random.Generator) -> Vocabulary:
        """Cluster (N, D) points by k-means."""
        points = points[rng.permutation(len(points))[: max(100 * n_words, 8000)]]
        centres = points[np.arange(n_words) % len(points)]
        windows = Grid.of(np.ascontiguousarray(points.T)[:, None]).windows
        for _ in range(_KMEANS_ROUNDS):
            words = _words.nearest_words(windows, _panels(centres))
            sums, counts = _words.residuals(points, words, centres)
            centres += sums[:, 0] / np.maximum(counts, 1)[:, None]
        squares = _words.residuals(points, words, centres)[0][:, 1]
        floor = 0.05 * squares.sum(axis=0) / len(points) + 1e-8
        variances = squares / np.maximum(counts, 1)[:, None].astype(np.float32)
        return cls(centres, (variances + floor) ** -0.5)

    @cached_property
    def panels(self) -> Floats:
        """The centres, in the memory layout that the kernels read."""
        return _panels(self.centres)


def _panels(centres: Floats) -> Floats:
    # The nearest centre c to a point x has the greatest x @ c - c @ c / 2.
    return _words.panels(centres.T, -0.5 * np.einsum("kd,kd->k", centres, centres), -np.inf)
