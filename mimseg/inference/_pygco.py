"""The same minimisation through pygco, kept inside the range in which it is right.

pygco takes int32 terms of at most 1e7, one edge per pair with the lower node first, and no
infinity. Outside that it hangs, aborts or answers wrongly.
"""

import threading

import numpy as np
from scipy import sparse

MAX_TERM = 10_000_000
# Another pass is made if it would round at least this much more finely.
REFINEMENT = 16

_lock = threading.Lock()  # pygco's table of graphs has none


def minimise(
    unary: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray | None,
    max_sweeps: int | None,
) -> np.ndarray:
    """Return the labels for a checked energy with dense float64 unary costs."""
    n_nodes = len(unary)
    unary = unary - unary.min(axis=1, keepdims=True)
    is_allowed = np.isfinite(unary)
    lower, higher, weights = _distinct_pairs(edges, weights, is_allowed)
    labels = unary.argmin(axis=1) if start is None or not len(weights) else start
    last_unit = np.inf
    while len(weights):
        # No term is negative, so one above the present energy is never paid and can be lowered.
        # That keeps a huge term from rounding the small ones to zero.
        energy = (
            unary[np.arange(n_nodes), labels].sum() + weights[labels[lower] != labels[higher]].sum()
        )
        if energy == 0:
            break
        lowered = np.minimum(weights, 2 * energy)
        strength = np.bincount(lower, lowered, n_nodes) + np.bincount(higher, lowered, n_nodes)
        # Nor does a label that costs more than twice a node's edges take part in any useful move.
        ceiling = 2.5 * strength.max()
        unit = (ceiling + 1.5 * strength.max()) / MAX_TERM
        if unit * REFINEMENT > last_unit:
            break
        last_unit = unit
        costs = np.where(is_allowed, np.minimum(unary, ceiling) / unit, MAX_TERM)
        labels = _expand(costs, lower, higher, lowered / unit, labels, max_sweeps)
    return labels.astype(np.int32)


def _distinct_pairs(
    edges: np.ndarray, weights: np.ndarray, is_allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum repeated edges, and drop those that cost the same under every labelling."""
    ends = edges.min(axis=1), edges.max(axis=1)
    pairs = sparse.coo_array((weights.astype(np.float64), ends), (len(is_allowed),) * 2)
    pairs = pairs.tocsr().tocoo()
    allowed = np.packbits(is_allowed, axis=1)
    can_agree = (allowed[pairs.row] & allowed[pairs.col]).any(axis=1)
    keep = (pairs.row != pairs.col) & (pairs.data > 0) & can_agree & (is_allowed.shape[1] > 1)
    return pairs.row[keep], pairs.col[keep], pairs.data[keep]


def _expand(
    costs: np.ndarray,
    lower: np.ndarray,
    higher: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    max_sweeps: int | None,
) -> np.ndarray:
    try:
        from gco import GCO  # imported late, as it adds names to NumPy
    except ImportError as error:
        raise ImportError("solver='pygco' needs: pip install 'mimseg[pygco]'") from error

    def integers(array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.rint(array), np.int32)

    with _lock:
        graph = GCO()
        graph.create_general_graph(*costs.shape)
        try:
            graph.set_data_cost(integers(costs))
            graph.set_all_neighbors(integers(lower), integers(higher), integers(weights))
            for node, label in enumerate(start.tolist()):
                graph.init_label_at_site(node, label)
            graph.expansion(-1 if max_sweeps is None else int(max_sweeps))
            return graph.get_labels()
        finally:
            graph.destroy_graph()
