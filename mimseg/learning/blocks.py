"""Piece-wise optimisation: blocks of images, each minimised with the others' labels held fixed."""

import numpy as np
from scipy import sparse

from .._cluster import share, spread
from ._beliefs import subtract_support
from .energy import Field

_MAX_SWEEPS = 4
_SETTLED = 0.002  # the share of labels that may still change in the last sweep


class BlockField(Field):
    """A `Field` whose blocks are minimised side by side, here or on a cluster.

    Parameters
    ----------
    allowed, edges, solver
        As for `Field`.
    firsts : (n_blocks + 1,) int
        The first node of each block, and the number of nodes.
    """

    def __init__(
        self, allowed: sparse.csr_array, edges: np.ndarray, solver: str, firsts: np.ndarray
    ) -> None:
        super().__init__(allowed, edges, solver)
        self._firsts, n_blocks = firsts, len(firsts) - 1
        block_of = np.repeat(
            np.arange(n_blocks, dtype=np.min_scalar_type(n_blocks)), np.diff(firsts)
        )
        own = block_of[edges[:, 0]]
        self._crossing = own != block_of[edges[:, 1]]
        inner = np.flatnonzero(~self._crossing)
        order = inner[np.argsort(own[inner], kind="stable")]
        self._inner = np.split(order, np.searchsorted(own[order], np.arange(1, n_blocks)))
        pieces = zip(firsts, firsts[1:], self._inner, strict=False)
        self._blocks = [Field(allowed[a:b], edges[inside] - a, solver) for a, b, inside in pieces]

    def labels(
        self, costs: np.ndarray, weights: np.ndarray, start: np.ndarray | None, n_jobs: int | None
    ) -> np.ndarray:
        """Sweep over the blocks until few labels change."""
        firsts, entries = self._firsts, self._indptr[self._firsts]
        labels, across = start, weights * self._crossing
        blocks = share(
            list(zip(self._blocks, (weights[some] for some in self._inner), strict=True))
        )
        for _ in range(_MAX_SWEEPS + (start is None)):
            local = costs if labels is None else self._supported(costs, across, labels)
            tasks = [
                (
                    b,
                    local[entries[b] : entries[b + 1]],
                    None if labels is None else labels[firsts[b] : firsts[b + 1]],
                )
                for b in range(len(self._blocks))
            ]
            before, labels = labels, np.concatenate(list(spread(_solve, blocks, tasks, n_jobs)))
            if before is not None and (labels != before).mean() <= _SETTLED:
                break
        return np.asarray(labels)

    def _supported(self, costs: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Go edge by edge, since no solver holds the arcs of the whole graph."""
        local = costs.copy()
        subtract_support(self._indptr, self._indices, self.edges, weights, labels, local)
        return local


def _solve(blocks: list[tuple[Field, np.ndarray]], task: tuple) -> np.ndarray:
    block, costs, start = task
    field, weights = blocks[block]
    return field.labels(costs, weights, start, 1)
