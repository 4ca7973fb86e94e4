"""Minimise a Potts energy: a cost per node and label, plus a weight per edge that is cut."""

from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from . import _checks, _pygco
from ._arcs import build_arcs, sum_support, weigh_arcs
from ._moves import Solver

SOLVERS = ("native", "pygco")


class Expansion:
    """Alpha-expansion on one graph, for costs and weights that change from call to call.

    Calls may come from several threads at once, and a result depends on its arguments alone. The
    native solver holds nothing of size nodes x labels.

    Parameters
    ----------
    indptr : array of shape (n_nodes + 1,)
    indices : array of shape (nnz,)
        Node i may take the labels ``indices[indptr[i]:indptr[i + 1]]``, which are sorted.
    edges : array of shape (n_edges, 2)
        Pairs of nodes, in either order. Repeats add up, and self-loops are ignored.
    solver : {"native", "pygco"}
    """

    def __init__(
        self, indptr: ArrayLike, indices: ArrayLike, edges: ArrayLike, solver: str = "native"
    ) -> None:
        if solver not in SOLVERS:
            raise ValueError(f"solver must be one of {SOLVERS}, not {solver!r}.")
        self.solver = solver
        self._indptr, self._indices = _checks.check_pattern(indptr, indices)
        self.n_nodes = len(self._indptr) - 1
        self.n_labels = int(self._indices.max(initial=0)) + 1
        self._edges = _checks.check_edges(edges, self.n_nodes)
        self._weighed: tuple[np.ndarray, tuple[np.ndarray, float]] | None = None

    @cached_property
    def _arcs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return build_arcs(self._edges, self.n_nodes)

    def minimise(
        self,
        costs: ArrayLike,
        weights: ArrayLike,
        start: ArrayLike | None = None,
        max_sweeps: int | None = None,
    ) -> np.ndarray:
        """Return a labelling that no expansion move improves.

        Parameters
        ----------
        costs : array of shape (nnz,)
            Unary costs, aligned with `indices`. ``inf`` forbids a label.
        weights : array of shape (n_edges,)
            What each edge costs when its nodes' labels differ; finite and not negative.
        start : array of shape (n_nodes,), optional
            Allowed labels to start from; by default the cheapest. The energy never rises.
        max_sweeps : int, optional
            Stop after this many passes over the labels, even if a move could still improve.

        Returns
        -------
        labels : int32 array of shape (n_nodes,)
        """
        costs = _checks.check_costs(costs, self._indptr, self._indices)
        weights = _checks.check_weights(weights, len(self._edges))
        if max_sweeps is not None and not (isinstance(max_sweeps, Integral) and max_sweeps >= 1):
            raise ValueError(f"max_sweeps must be a positive integer or None, not {max_sweeps!r}.")
        if start is not None:
            start = _checks.check_labels("start", start, self.n_nodes)
            if (is_forbidden := self._paid(costs, start) == np.inf).any():
                node = is_forbidden.argmax()
                raise ValueError(f"start gives node {node} the forbidden label {start[node]}.")
        if self.solver == "pygco":
            unary = np.full((self.n_nodes, self.n_labels), np.inf)
            unary[self._per_entry(np.arange(self.n_nodes)), self._indices] = costs
            return _pygco.minimise(unary, self._edges, weights, start, max_sweeps)
        solver = Solver(*self._arcs[:3], *self._weigh(weights), self.n_labels)
        solver.set_costs(self._indptr, self._indices, costs, start)
        return solver.run(min(max_sweeps or _checks.MAX_SIZE, _checks.MAX_SIZE))

    def energy(self, costs: ArrayLike, weights: ArrayLike, labels: ArrayLike) -> float:
        """Return the energy of (n_nodes,) `labels`, which is ``inf`` if one is forbidden."""
        costs = _checks.check_costs(costs, self._indptr, self._indices)
        weights = _checks.check_weights(weights, len(self._edges))
        labels = _checks.check_labels("labels", labels, self.n_nodes)
        ends = labels.take(self._edges)
        pairwise = (weights * (ends[:, 0] != ends[:, 1])).sum(dtype=np.float64)
        return float(self._paid(costs, labels).sum() + pairwise)

    def support(self, weights: ArrayLike, labels: ArrayLike) -> np.ndarray:
        """Return the weight of each node's edges to nodes of each label, aligned with `indices`."""
        weights = _checks.check_weights(weights, len(self._edges))
        labels = _checks.check_labels("labels", labels, self.n_nodes)
        labels = _checks.check_indices("labels", labels, self.n_labels)
        pattern = self._indptr, self._indices
        return sum_support(*self._arcs[:2], *self._weigh(weights), *pattern, labels, self.n_labels)

    def _weigh(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """Put the weights on the arcs, unless they are those of the last call."""
        last = self._weighed
        if last is None or not np.array_equal(last[0], weights):
            last = self._weighed = weights.copy(), weigh_arcs(*self._arcs[2:], weights)
        return last[1]

    def _per_entry(self, per_node: np.ndarray) -> np.ndarray:
        return np.repeat(per_node, np.diff(self._indptr))

    def _paid(self, costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return each node's unary cost under `labels`."""
        entries = np.flatnonzero(self._per_entry(labels) == self._indices)
        paid = np.full(self.n_nodes, np.inf)
        paid[np.searchsorted(self._indptr, entries, side="right") - 1] = costs[entries]
        return paid


def alpha_expansion(
    unary: ArrayLike,
    edges: ArrayLike,
    weights: ArrayLike,
    solver: str = "native",
    start: ArrayLike | None = None,
) -> np.ndarray:
    """Minimise ``sum_i unary[i, y_i] + sum_(i, j) weight * (y_i != y_j)`` over the labels y.

    The result is exact for two labels. With more, no expansion move improves it.

    Parameters
    ----------
    unary : array of shape (n_nodes, n_labels)
        The cost of each label at each node. ``inf`` forbids it.
    edges : array of shape (n_edges, 2)
        Pairs of nodes, in either order. Repeats add up, and self-loops are ignored.
    weights : array of shape (n_edges,)
        Finite and not negative.
    solver : {"native", "pygco"}
        The second needs the extra ``mimseg[pygco]``.
    start : array of shape (n_nodes,), optional
        Allowed labels to start from; by default the cheapest.

    Returns
    -------
    labels : int32 array of shape (n_nodes,)

    See Also
    --------
    Expansion : The same for sparse costs, or for many energies on one graph.

    Examples
    --------
    >>> alpha_expansion([[0, 3], [1, 0], [0, 3]], [[0, 1], [1, 2]], [1, 1]).tolist()
    [0, 0, 0]
    """
    expansion, costs = _from_dense(unary, edges, solver)
    return expansion.minimise(costs, weights, start)


def potts_energy(
    unary: ArrayLike, edges: ArrayLike, weights: ArrayLike, labels: ArrayLike
) -> float:
    """Return the energy that `alpha_expansion` minimises, for (n_nodes,) `labels`.

    It is ``inf`` if a label is forbidden.
    """
    expansion, costs = _from_dense(unary, edges, "native")
    return expansion.energy(costs, weights, labels)


def _from_dense(unary: ArrayLike, edges: ArrayLike, solver: str) -> tuple[Expansion, np.ndarray]:
    unary = _checks.check_reals("unary", unary)
    if unary.ndim != 2:
        raise ValueError(f"unary must have shape (n_nodes, n_labels), not {unary.shape}.")
    is_allowed = unary != np.inf
    indptr = np.concatenate([[0], np.count_nonzero(is_allowed, axis=1).cumsum()])
    indices = np.broadcast_to(np.arange(unary.shape[1], dtype=np.int32), unary.shape)[is_allowed]
    return Expansion(indptr, indices, edges, solver), unary[is_allowed]
