"""A class-balanced softmax, refitted to the current labels in each round."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ..features import Corpus
from .base import Appearance
from .linear import Batch, Linear, softmax

_BATCH = 256


@dataclass
class SoftmaxAppearance(Appearance):
    """Multinomial logistic regression. Each `fit` goes on from the weights of the last.

    Parameters
    ----------
    decay : float
        AdamW's weight decay.
    effort : float
        The number of steps in a fit, over the square root of the number of superpixels.
    """

    decay: float = 3.0
    effort: float = 0.4
    linear: Linear | None = None

    def prepare(self, corpus: Corpus, rng: np.random.Generator, n_jobs: int | None) -> Self:
        """Standardise the descriptors."""
        return replace(self, linear=Linear.zeros(corpus, corpus.layout.n_appearance, 1))

    def fit(
        self,
        codes: np.ndarray,
        weights: sparse.csr_array,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> Self:
        """Learn from (N, C) weights, with every class counting equally."""
        linear, n_classes = self._fitted(), weights.shape[1]
        parameters = np.broadcast_to(linear.parameters, (n_classes, codes.shape[1] + 1))
        totals = np.bincount(weights.indices, weights.data, n_classes).astype(np.float32)
        balanced = weights.copy()
        balanced.data /= totals[weights.indices] + 1e-12
        masses = balanced.sum(axis=1)
        cumulative = np.cumsum(masses, dtype=np.float64)

        def draw(rng: np.random.Generator, done: float) -> Batch:
            marks = (np.arange(_BATCH) + rng.random(_BATCH)) * (cumulative[-1] / _BATCH)
            rows = np.searchsorted(cumulative, marks)
            targets = balanced[rows].toarray().T / masses[rows]
            return codes[rows], lambda scores: (softmax(scores) - targets) / _BATCH

        n_steps = max(40, round(self.effort * len(codes) ** 0.5))
        start = replace(linear, parameters=parameters)
        return replace(self, linear=start.descend(draw, n_steps, self.decay, rng, n_jobs))

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """Return (n, C) log-likelihoods, up to a constant in each row."""
        return self._fitted()(codes).T

    def scores_at(
        self, codes: np.ndarray, pattern: sparse.csr_array, n_jobs: int | None
    ) -> np.ndarray:
        """Return `scores` at the entries of an (N, C) pattern alone."""
        return self._fitted().at(codes, pattern, n_jobs)

    def _fitted(self) -> Linear:
        if self.linear is None:
            raise ValueError("Call prepare() before fit() or scores().")
        return self.linear
