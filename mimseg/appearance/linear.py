"""Linear scores over standardised descriptors, and the gradient descent that learns them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..features import Corpus
from ..runtime.stages import Stage
from ..runtime.threads import blocks, thread_map
from ._descent import Descent
from ._linear import products_at
from ._losses import Loss

# The batches of one run of descent: all their rows in one array, and the offsets at which each
# group of rows starts. A loss is computed per group, such as the superpixels of one image.
Batches = tuple[np.ndarray, np.ndarray]

_SAMPLED_ROWS = 4096
_SHORT_BLOCK = 10  # blocks this narrow, such as position, are boosted so as not to be drowned


@dataclass
class Linear(Stage, kind="linear"):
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
    def zeros(cls, corpus: Corpus, n_columns: int, n_classes: int) -> Linear:
        """Return a model with zero weights that standardises the first columns of a corpus."""
        sample = corpus.descriptors[:: len(corpus.areas) // _SAMPLED_ROWS + 1, :n_columns]
        mean = sample.mean(axis=0)
        squares = sum(
            np.square(sample[rows] - mean).sum(axis=0) for rows in blocks(len(sample), 128)
        )
        spread = np.sqrt(squares / len(sample))
        scale = np.zeros(n_columns, np.float32)
        for first, last in corpus.layout.blocks.values():
            if last <= n_columns and (typical := np.sqrt(np.mean(spread[first:last] ** 2))) > 1e-4:
                # Scaling each column to unit variance would blow up rare words, so take the
                # geometric mean of the column's own spread and its block's.
                gain = 2 if last - first <= _SHORT_BLOCK else 1
                scale[first:last] = gain / np.sqrt(typical * (spread[first:last] + 0.05 * typical))
        return cls(mean, scale, np.zeros((n_classes, n_columns + 1), np.float32))

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        """Score (n, D) descriptors. The result is (C, n), in which sums over classes vectorise."""
        if descriptors.shape[1] < len(self.mean):
            raise ValueError(f"descriptors must have contiguous rows of at least {len(self.mean)}.")
        weights, biases = self._folded()
        return weights @ descriptors[:, : len(self.mean)].T + biases[:, None]

    def _folded(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (C, D) weights and (C,) biases that apply to descriptors as they are."""
        weights = self.parameters[:, :-1] * self.scale
        return weights, self.parameters[:, -1] - np.einsum("cd,d->c", weights, self.mean)

    def at(
        self, descriptors: np.ndarray, pattern: sparse.csr_array, n_jobs: int | None
    ) -> np.ndarray:
        """Score (N, D) descriptors at the entries of an (N, C) pattern alone."""
        if pattern.shape != (len(descriptors), len(self.parameters)):
            raise ValueError(f"The pattern has shape {pattern.shape}, which does not fit.")
        (weights, biases), out = self._folded(), np.empty(pattern.nnz, np.float32)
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
        return out + biases[indices]

    def descend(
        self,
        descriptors: np.ndarray,
        loss: Loss,
        draw: Callable[[np.random.Generator], Batches],
        n_steps: int,
        decay: float,
        rng: np.random.Generator,
        n_jobs: int | None,
        n_runs: int = 2,
    ) -> Linear:
        """Run AdamW on the scores of (N, D) descriptors; return the mean of `n_runs`.

        `draw` gives the batches of a run: an equal number of groups for each step.
        """

        def run(rng: np.random.Generator) -> np.ndarray:
            rows, bounds = (part.astype(np.int32, copy=False) for part in draw(rng))
            return Descent(self, descriptors, loss, rows, bounds).run(n_steps, decay)

        return replace(self, parameters=np.mean(thread_map(run, rng.spawn(n_runs), n_jobs), 0))
