"""Parting a connected region into the objects that touch in it.

A region is cut in two, again and again, where its cells are most weakly joined (Shi and Malik's
normalised cut). A cut stands if it is weak, if it leaves two sizeable halves, and if each cell then
lies about where its cues say that it lies in its object.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from ..runtime.threads import serial_blas
from .cells import Cells, members_of
from .object_model import EXTENT, PLACE, SLOW

_MOST_CELLS = 600  # a larger region is a stretch of land or the like, and takes cubic time
_PLACE_ERRORS = np.array([0.53, 0.67])  # the usual error of a predicted place, along y and x
_PER_SLOW_STEP, _PER_JUMP = 3.8, 3.5  # how quickly the weight of an edge falls
_N_EIGENVECTORS = 3
# A logistic model of whether a cut parts two objects, and the probability that it needs.
_INTERCEPT, _PER_LOG_AREA, _PER_GAIN, _PER_LOG_CUT = -1.25, 0.63, 0.88, -0.34
_NEEDED = 0.38


@serial_blas()  # on matrices this small, its threads only wait for each other
def part(cells: Cells, groups: np.ndarray, cues: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Divide groups of cells into objects.

    Parameters
    ----------
    cells : Cells
    groups : (n,) int
        Numbered from 0.
    cues : (n, 16) float
    trust : (n,) float
        That in the cues of each cell's group. With 0, the group stays whole.

    Returns
    -------
    (n,) int
        A half that is cut off gets a new number.
    """
    groups, upper = groups.copy(), _weights(cells, cues)
    waiting, n_groups = members_of(groups), groups.max() + 1
    while waiting:
        members = waiting.pop()
        if not 1 < len(members) <= _MOST_CELLS or trust[members[0]] <= _NEEDED:
            continue
        weights = upper[members][:, members].toarray()
        side, probability = _best_cut(cells, members, weights + weights.T, cues[members])
        if probability * trust[members[0]] > _NEEDED:
            groups[members[side]], n_groups = n_groups, n_groups + 1
            waiting += [members[side], members[~side]]
    return groups


def _weights(cells: Cells, cues: np.ndarray) -> sparse.csr_array:
    """Weigh each edge. Within an object, places change in step with positions."""
    first, second = cells.edges.T
    steps, extents = cues[second] - cues[first], (cues[first, EXTENT] + cues[second, EXTENT]) / 2
    jumps = steps[:, PLACE] - (cells.centres[second] - cells.centres[first]) / np.exp(extents)
    distances = _PER_SLOW_STEP * np.linalg.norm(steps[:, SLOW], axis=1)
    distances += _PER_JUMP * np.linalg.norm(jumps, axis=1)
    weights = cells.lengths * np.exp(-distances) + 1e-9
    return sparse.csr_array((weights, (first, second)), (len(cells), len(cells)))


def _best_cut(
    cells: Cells, members: np.ndarray, weights: np.ndarray, cues: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return one side of the cut that most likely parts two objects, and that probability."""
    areas = cells.areas[members]
    roots, total = np.sqrt(areas), areas.sum()
    laplacian = (np.diag(weights.sum(axis=1)) - weights) / np.outer(roots, roots)
    smoothest = [1, min(_N_EIGENVECTORS, len(members) - 1)]
    vectors = linalg.eigh(laplacian, subset_by_index=smoothest)[1] / roots[:, None]
    centres = cells.centres[members] - cues[:, PLACE] * np.exp(cues[:, EXTENT])  # of the objects

    def error(side: np.ndarray) -> float:
        places = cells.placement(members, side.astype(int))[:, PLACE]
        return areas @ np.square((cues[:, PLACE] - places) / _PLACE_ERRORS).sum(axis=1) / total

    as_one, cuts = error(np.zeros(len(members))), []
    for order in np.argsort(np.hstack([vectors, centres]), axis=0, kind="stable").T:
        # Try every cut between the first cells in this order and the rest.
        ordered, before = weights[np.ix_(order, order)], np.cumsum(areas[order])[:-1]
        crossing = np.cumsum(ordered.sum(axis=1) - 2 * np.tril(ordered).sum(axis=1))[:-1]
        strengths = crossing.clip(0) / np.sqrt(before * (total - before) / total)
        last, side = strengths.argmin(), np.zeros(len(members), bool)
        side[order[: last + 1]] = True
        odds = _INTERCEPT + _PER_LOG_AREA * np.log(min(before[last], total - before[last]))
        odds += _PER_GAIN * (as_one - error(side)) + _PER_LOG_CUT * np.log(strengths[last] + 1e-6)
        cuts.append((side, float(expit(odds))))
    return max(cuts, key=lambda cut: cut[1])
