"""Linear scores over standardised descriptors, and the gradient descent that learns them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._parallel import blocks, thread_map
from ..features import Corpus
from ._linear import products_at

# A batch of descriptors, (n, D), and the loss's gradient as a function of their (C, n) scores.
Batch = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]

_SAMPLED_ROWS = 4096
_SHORT_BLOCK = 10
_REPLICAS = 2
_RATE, _WARM_UP = 3e-3, 20


@dataclass
class Linear:
    """Class scores ``((x - mean) * scale) @ weights.T + bias``.

    Attributes
    ----------
    mean, scale : (D,) float32
    parameters : (C, D + 1) float32
        The weights, with the bias last.
    """

    mean: np.ndarray
    scale: np.ndarray
    parameters: np.ndarray

    @classmethod
    def zeros(cls, corpus: Corpus, n_columns: int, n_classes: int) -> "Linear":
        """Standardise the first columns of a corpus, and score every class zero."""
        sample = corpus.descriptors[:: len(corpus.areas) // _SAMPLED_ROWS + 1, :n_columns]
        mean, spread = sample.mean(axis=0), sample.std(axis=0)
        scale = np.zeros(n_columns, np.float32)
        for first, last in corpus.layout.blocks.values():
            if last <= n_columns and (typical := np.sqrt(np.mean(spread[first:last] ** 2))) > 1e-4:
                # Half-way between scaling the block and each column: rare words stay quiet.
                gain = 2 if last - first <= _SHORT_BLOCK else 1
                scale[first:last] = gain / np.sqrt(typical * (spread[first:last] + 0.05 * typical))
        return cls(mean, scale, np.zeros((n_classes, n_columns + 1), np.float32))

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        """Score (n, D) descriptors, as (C, n): sums over classes are faster that way round."""
        weights = self.parameters[:, :-1] * self.scale
        scores = np.ascontiguousarray((descriptors[:, : len(self.mean)] @ weights.T).T)
        scores += (self.parameters[:, -1] - weights @ self.mean)[:, None]
        return scores

    def at(
        self, descriptors: np.ndarray, pattern: sparse.csr_array, n_jobs: int | None
    ) -> np.ndarray:
        """Score (N, D) descriptors at the entries of an (N, C) pattern alone."""
        if pattern.shape != (len(descriptors), len(self.parameters)):
            raise ValueError(f"The pattern has shape {pattern.shape}, which does not fit.")
        weights, out = self.parameters[:, :-1] * self.scale, np.empty(pattern.nnz, np.float32)
        indptr, indices = (
            part.astype(np.int32, copy=False) for part in (pattern.indptr, pattern.indices)
        )
        thread_map(
            lambda rows: products_at(
                descriptors[rows], weights, indptr[rows.start :], indices, out
            ),
            blocks(len(descriptors), 4096),
            n_jobs,
        )
        return out + (self.parameters[:, -1] - np.einsum("cd,d->c", weights, self.mean))[indices]

    def descend(
        self,
        draw: Callable[[np.random.Generator, float], Batch],
        n_steps: int,
        decay: float,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> "Linear":
        """Run AdamW, and return the mean of a few independent runs.

        `draw` gives each batch, from a generator and the share of the steps that are done.
        """
        decays = np.append(np.full(len(self.mean), decay), 0).astype(np.float32)

        def run(rng: np.random.Generator) -> np.ndarray:
            model = replace(self, parameters=self.parameters.copy())
            momentum, variance = np.zeros((2, *self.parameters.shape), np.float32)
            for step in range(1, n_steps + 1):
                gradient = model._gradient(*draw(rng, step / n_steps))
                momentum += 0.1 * (gradient - momentum)
                variance += (gradient * gradient - variance) / step
                rate = _RATE * min(step / _WARM_UP, 1 - (step - 1) / n_steps)
                model.parameters *= 1 - rate * decays
                model.parameters -= rate / (1 - 0.9**step) * momentum / np.sqrt(variance + 1e-14)
            return model.parameters

        return replace(self, parameters=np.mean(thread_map(run, rng.spawn(_REPLICAS), n_jobs), 0))

    def _gradient(self, descriptors: np.ndarray, of_scores: Callable) -> np.ndarray:
        errors = of_scores(self(descriptors))
        total = errors.sum(axis=1, keepdims=True)
        return np.hstack([(errors @ descriptors - total * self.mean) * self.scale, total])


def softmax(scores: np.ndarray) -> np.ndarray:
    """Turn (C, n) scores into probabilities, in place."""
    scores -= scores.max(axis=0)
    np.exp(np.maximum(scores, -20, out=scores), out=scores)  # the floor avoids slow subnormals
    scores /= scores.sum(axis=0)
    return scores
