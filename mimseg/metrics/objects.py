"""Average precision of objects, as COCO defines it for masks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..io import Instance, name_key
from ..runtime.threads import thread_map

_RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, repr=False)
class InstanceScores:
    """Scores of objects, as `evaluate_instances` returns them.

    Attributes
    ----------
    by_class : dict of str to float
        The average precision of each class that occurs in the truth, from 0 to 1.
    n_predicted, n_true, n_matched : int
        The numbers of objects, and of the pairs that match.
    """

    by_class: dict[str, float]
    n_predicted: int
    n_true: int
    n_matched: int

    @property
    def average_precision(self) -> float:
        """The mean of `by_class`."""
        return float(np.mean(list(self.by_class.values())))

    def as_dict(self) -> dict[str, Any]:
        """Return the scores as plain values, ready for JSON."""
        return {"average_precision": self.average_precision, **vars(self)}

    def __repr__(self) -> str:
        return (
            f"AP {self.average_precision:.1%}, with {self.n_predicted} predicted, "
            f"{self.n_true} true and {self.n_matched} matched"
        )


def evaluate_instances(
    predicted: Sequence[Sequence[Instance]],
    truth: Sequence[Sequence[Instance] | None],
    *,
    iou: float = 0.5,
    n_jobs: int | None = -1,
) -> InstanceScores:
    """Score objects against the true ones.

    In the order of their scores, predicted objects each take the free true object of their class
    that they overlap most. Unlike in `evaluate`, a void pixel counts as outside every true object.

    Parameters
    ----------
    predicted, truth : sequence of lists of mimseg.io.Instance
        For each photo, such as ``model.instances(data.images)`` and ``data.instances``. A photo
        whose truth is None is left out.
    iou : float, default 0.5
        The intersection over union that a match needs. Raise it to judge outlines too.
    n_jobs : int, default -1
        The number of threads; -1 is one for each core.

    Returns
    -------
    InstanceScores

    References
    ----------
    .. [1] T.-Y. Lin et al., "Microsoft COCO: Common Objects in Context", ECCV 2014.

    Examples
    --------
    >>> from mimseg.io import Instance
    >>> from mimseg.metrics import evaluate_instances
    >>> left, right = Instance.of("cat", [[1, 1, 0, 0]]), Instance.of("cat", [[0, 0, 1, 1]])
    >>> evaluate_instances([[left]], [[left, right]])
    AP 50.5%, with 1 predicted, 2 true and 1 matched
    """
    if truth is None:
        raise ValueError("there are no true objects to score against")
    if len(predicted) != len(truth):
        raise ValueError(f"predicted has {len(predicted)} photos, but truth {len(truth)}")
    if not 0 < iou <= 1:
        raise ValueError(f"iou must be above 0 and at most 1, not {iou!r}")

    def match(i: int) -> tuple[list[str], list[tuple[str, float, bool]]]:
        if (true := truth[i]) is None:
            return [], []
        found = predicted[i]
        if len(sizes := {each.size for each in (*found, *true)}) > 1:
            raise ValueError(f"the objects of photo {i} have masks of shapes {sorted(sizes)}")
        return [each.name for each in true], _matches(found, true, iou)

    photos = thread_map(match, range(len(truth)), n_jobs)
    names = {name_key(name): name for true, _ in photos for name in true}
    if not names:
        raise ValueError("there are no true objects to score against")
    totals = Counter(name_key(name) for true, _ in photos for name in true)
    rows, by_key = [row for _, found in photos for row in found], defaultdict(list)
    for key, _, hit in sorted(rows, key=lambda row: -row[1]):
        by_key[key].append(hit)
    by_class = {names[key]: _average_precision(by_key[key], totals[key]) for key in sorted(names)}
    return InstanceScores(by_class, len(rows), totals.total(), sum(row[2] for row in rows))


def _matches(
    found: Sequence[Instance], true: Sequence[Instance], least: float
) -> list[tuple[str, float, bool]]:
    """Return the class and score of each predicted object, and whether it has a match."""
    free, rows = defaultdict(list), []
    for each in true:
        free[name_key(each.name)].append(each)
    for each in sorted(found, key=lambda each: -each.score):
        others = free[key := name_key(each.name)]
        overlaps = [_iou(each, other) for other in others]
        if hit := max(overlaps, default=0) >= least:
            del others[np.argmax(overlaps)]
        rows.append((key, each.score, hit))
    return rows


def _iou(first: Instance, second: Instance) -> float:
    left, top = map(max, first.corner, second.corner, strict=True)
    right, bottom = map(min, first.box[2:], second.box[2:], strict=True)
    if left >= right or top >= bottom:
        return 0
    a, b = (
        each.crop[top - each.corner[1] :, left - each.corner[0] :][: bottom - top, : right - left]
        for each in (first, second)
    )
    shared = int(np.count_nonzero(a & b))
    return shared / (first.area + second.area - shared)


def _average_precision(hits: list[bool], n_true: int) -> float:
    """Average, over 101 recalls, the best precision at that recall or a higher one."""
    found = np.cumsum(hits)
    precisions = np.append(found / np.arange(1, len(hits) + 1), 0)
    best = np.maximum.accumulate(precisions[::-1])[::-1]
    return float(best[np.searchsorted(found / n_true, _RECALLS)].mean())
