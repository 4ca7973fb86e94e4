"""Scores for masks. All but the boundary F-score are derived from one confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..io import VOID, check_mask, name_key
from ..io.masks import runs
from ..runtime.threads import blocks, thread_map


@dataclass(frozen=True, repr=False, eq=False)
class Scores:
    """Scores from 0 to 1, as `evaluate` returns them.

    Void pixels are ignored, and means are taken over the classes that occur in the truth.

    Attributes
    ----------
    counts : ndarray of shape (C, C + 1)
        The confusion matrix: pixels of each true class (row) by predicted class (column).
        See `confusion`.
    classes : sequence of str
        The names of the rows.
    boundary : ndarray of shape (4,), optional
        The sum of `boundary_counts` over the photos, if outlines were scored.
    """

    counts: np.ndarray
    classes: Sequence[str]
    boundary: np.ndarray | None = None

    @property
    def present(self) -> np.ndarray:
        """Whether each class occurs in the truth."""
        return self.counts.sum(axis=1) > 0

    @property
    def accuracies(self) -> np.ndarray:
        """The share of each class's pixels that were found; NaN for a class that is absent."""
        return self._correct_over(self.counts.sum(axis=1))

    @property
    def ious(self) -> np.ndarray:
        """Each class's intersection over union; NaN for a class that is absent."""
        predicted = self.counts.sum(axis=0)[: len(self.counts)]
        return self._correct_over(self.counts.sum(axis=1) + predicted - self.counts.diagonal())

    @property
    def per_class_accuracy(self) -> float:
        """The mean of `accuracies`."""
        return _ratio(np.nansum(self.accuracies), self.present.sum())

    @property
    def pixel_accuracy(self) -> float:
        """The share of labelled pixels that are right."""
        return _ratio(self.counts.trace(), self.counts.sum())

    @property
    def mean_iou(self) -> float:
        """The mean of `ious`."""
        return _ratio(np.nansum(self.ious), self.present.sum())

    @property
    def boundary_f(self) -> float | None:
        """The harmonic mean of the precision and recall of outlines, if they were scored."""
        if self.boundary is None:
            return None
        right, drawn, found, true = self.boundary.tolist()
        if not right or not found:
            return float(drawn == true == 0)
        return 2 / (drawn / right + true / found)

    def shares(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the `most` largest classes, and the confusion matrix among them.

        Each entry is a share of the true class's pixels.
        """
        totals = self.counts.sum(axis=1)
        sizes = totals + self.counts.sum(axis=0)[: len(totals)]
        chosen = np.sort(np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))])
        return chosen, self.counts[np.ix_(chosen, chosen)] / np.maximum(totals[chosen, None], 1)

    def as_dict(self) -> dict[str, Any]:
        """Return the scores as plain values, ready for JSON."""
        rows = zip(self.classes, self.accuracies.tolist(), self.ious.tolist(), strict=True)
        names = ("per_class_accuracy", "pixel_accuracy", "mean_iou", "boundary_f")
        return {name: getattr(self, name) for name in names} | {
            "classes": {str(c): {"accuracy": a, "iou": i} for c, a, i in rows if not np.isnan(a)}
        }

    def __repr__(self) -> str:
        text = (
            f"per-class accuracy {self.per_class_accuracy:.1%}, "
            f"pixel accuracy {self.pixel_accuracy:.1%}, mIoU {self.mean_iou:.1%}"
        )
        return text if self.boundary is None else f"{text}, boundary F {self.boundary_f:.1%}"

    def _correct_over(self, totals: np.ndarray) -> np.ndarray:
        return np.where(self.present, self.counts.diagonal() / np.maximum(totals, 1), np.nan)


def evaluate(
    predicted: Sequence[np.ndarray],
    truth: Sequence[np.ndarray | None],
    predicted_classes: Sequence[str],
    true_classes: Sequence[str] | None = None,
    *,
    boundary: bool = False,
    n_jobs: int | None = -1,
) -> Scores:
    """Score masks against the truth, matching their classes by name.

    Parameters
    ----------
    predicted, truth : sequence of ndarray of shape (H, W)
        Class indices or `VOID`. A photo whose truth is None is left out.
    predicted_classes : sequence of str
        The names that `predicted` indexes, such as ``model.classes_``.
    true_classes : sequence of str, optional
        The names that `truth` indexes. By default, `predicted_classes`.
    boundary : bool, default False
        Whether to compute the boundary F-score too, which takes several times as long.
    n_jobs : int, default -1
        The number of threads; -1 is one for each core.

    Returns
    -------
    Scores
        Its classes are the true ones, then any that only the prediction has.

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.metrics import evaluate
    >>> predicted, truth = np.array([[0, 0, 0, 1]]), np.array([[1, 1, 0, 0]])
    >>> evaluate([predicted], [truth], ["sky", "sea"], ["sea", "sky"])
    per-class accuracy 75.0%, pixel accuracy 75.0%, mIoU 58.3%
    """
    if truth is None:
        raise ValueError("there are no true masks to score against")
    if len(predicted) != len(truth):
        raise ValueError(f"there are {len(predicted)} predicted masks, but {len(truth)} true ones")
    true_classes = predicted_classes if true_classes is None else true_classes
    names: dict[str, str] = {}
    for name in (*true_classes, *predicted_classes):
        names.setdefault(name_key(name), str(name))
    index = {key: i for i, key in enumerate(names)}
    # Each table ends in VOID, so that the index -1 stays void.
    guess_table, true_table = (
        np.array([*(index[name_key(name)] for name in classes), VOID], np.int16)
        for classes in (predicted_classes, true_classes)
    )
    counts, outlines = np.zeros((len(names), len(names) + 1), np.int64), np.zeros(4, np.int64)

    def count(i: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | int] | None:
        if (true := truth[i]) is None:
            return None
        true = true_table[check_mask(true, len(true_classes), f"truth[{i}]")]
        guess = guess_table[check_mask(predicted[i], len(predicted_classes), f"predicted[{i}]")]
        if guess.shape != true.shape:
            raise ValueError(f"predicted[{i}] has shape {guess.shape}, but its truth {true.shape}")
        return *_cells(guess, true, len(names)), boundary_counts(guess, true) if boundary else 0

    for block in blocks(len(truth), 256):
        for result in thread_map(count, range(block.start, block.stop), n_jobs):
            if result is not None:
                np.add.at(counts.ravel(), result[0], result[1])
                outlines += result[2]
    if not counts.any():
        raise ValueError("the true masks have no labelled pixel to score against")
    return Scores(counts, list(names.values()), outlines if boundary else None)


def confusion(predicted: np.ndarray, truth: np.ndarray, n_classes: int) -> np.ndarray:
    """Count the pixels of each true class by predicted class. Tables of several images add up.

    Parameters
    ----------
    predicted, truth : ndarray of one shape
        Class indices or `VOID`.
    n_classes : int

    Returns
    -------
    ndarray of shape (n_classes, n_classes + 1)
        The last column counts pixels that the prediction left void, which are wrong.

    Examples
    --------
    >>> from mimseg.metrics import confusion
    >>> confusion([0, 1, 1, -1], [0, 0, 1, 1], 2).tolist()
    [[1, 1, 0], [0, 1, 1]]
    """
    if np.shape(predicted) != np.shape(truth):
        raise ValueError(f"predicted has shape {np.shape(predicted)}, but truth {np.shape(truth)}")
    predicted = check_mask(np.reshape(predicted, (1, -1)), n_classes, "predicted")
    truth = check_mask(np.reshape(truth, (1, -1)), n_classes, "truth")
    counts = np.zeros((n_classes, n_classes + 1), np.int64)
    np.add.at(counts.ravel(), *_cells(predicted, truth, n_classes))
    return counts


def boundary_counts(
    predicted: np.ndarray, truth: np.ndarray, tolerance: float = 0.0075
) -> np.ndarray:
    """Count the outline pixels that lie near an outline of the same class in the other mask.

    Annotators often leave a band of void along outlines, so void pixels within the tolerance of
    a label first take that label. Outlines in or beside the remaining void are not scored.

    Parameters
    ----------
    predicted, truth : ndarray of shape (H, W)
    tolerance : float, default 0.0075
        How far apart a match may be, as a share of the diagonal; at least one pixel.

    Returns
    -------
    ndarray of shape (4,)
        Matched and total outline pixels of the prediction, then those of the truth.

    References
    ----------
    Csurka, Larlus and Perronnin, "What is a good evaluation measure for semantic segmentation?",
    BMVC 2013. They average over photos and classes; `Scores.boundary_f` pools the pixels.

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.metrics import boundary_counts
    >>> mask = np.array([[0, 0, 1, 1]])
    >>> boundary_counts(mask, mask).tolist()
    [2, 2, 2, 2]
    """
    from scipy.spatial import KDTree

    radius = max(1.0, tolerance * float(np.hypot(*truth.shape)))
    truth = _fill_void_band(truth, radius)
    known = truth != VOID
    # The class is a third coordinate, on a scale that keeps different classes from matching.
    drawn, true = (_outline(mask, known) * (1, 1, 2 * radius) for mask in (predicted, truth))

    def matched(points: np.ndarray, targets: np.ndarray) -> int:
        tree = KDTree(targets, balanced_tree=False, compact_nodes=False)
        return int(np.isfinite(tree.query(points, distance_upper_bound=radius + 1e-6)[0]).sum())

    return np.array([matched(drawn, true), len(drawn), matched(true, drawn), len(true)])


def _cells(predicted: np.ndarray, truth: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat index into the confusion matrix, and the length, of each run of pixels.

    Masks are mostly flat, so counting runs is much quicker than counting pixels.
    """
    predicted, truth = predicted.ravel(), truth.ravel()
    starts, lengths = runs(predicted, truth)
    rows, columns = truth[starts].astype(np.int64), predicted[starts].astype(np.int64) % (n + 1)
    return (rows * (n + 1) + columns)[rows != VOID], lengths[rows != VOID]


def _fill_void_band(truth: np.ndarray, radius: float) -> np.ndarray:
    """Give each void pixel within `radius` of a labelled one the nearest label."""
    import cv2

    void = truth == VOID
    if not void.any() or void.all():
        return truth
    distance, nearest = cv2.distanceTransformWithLabels(
        np.ascontiguousarray(void, np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    band, truth = void & (distance <= radius), truth.copy()
    truth[band] = truth[~void][nearest[band] - 1]
    return truth


def _outline(mask: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the row, column and class of each pixel that has a neighbour of another class."""
    edge = np.zeros(mask.shape, bool)
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        differs = (mask[first] != mask[second]) & known[first] & known[second]
        edge[first] |= differs
        edge[second] |= differs
    rows, columns = np.divmod(np.flatnonzero(edge), mask.shape[1])
    return np.column_stack([rows, columns, mask[rows, columns]])


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")
