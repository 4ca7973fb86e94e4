"""How a method is fitted and scored, and the tables of results."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from ..datasets import Dataset
from ..estimators import MIM
from ..io import LazySequence
from ..metrics import Scores, evaluate, evaluate_instances
from .small_things import defect_scores, size_scores

_MEASURES = ("per_class_accuracy", "pixel_accuracy", "mean_iou", "boundary_f")


@dataclass
class Row:
    """One method's scores, for each seed.

    Attributes
    ----------
    name : str
    test, training : list of Scores
        On unseen images, and of the masks inferred for the training images.
    seconds : list of float
        Of each fit.
    details : list of dict
        On unseen images: scores of defects, or of single objects, where the benchmark has those.
    note : str
    classes : list of str
    masks : (sequence, sequence), optional
        With the first seed, the masks of the training images and of the unseen ones, which index
        `classes`.
    """

    name: str
    test: list[Scores] = field(default_factory=list)
    training: list[Scores] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    details: list[dict[str, float]] = field(default_factory=list)
    note: str = ""
    classes: list[str] = field(default_factory=list, repr=False)
    masks: tuple[LazySequence, LazySequence] | None = field(default=None, repr=False)

    HEADER = (
        "| Method | Per-class | Pixel | mIoU | Boundary F | Training masks | Fit, s | Note |\n"
        "|---|--:|--:|--:|--:|--:|--:|---|"
    )

    def markdown(self) -> str:
        """Return a table row: percentages, as the mean and standard deviation over seeds."""
        test, training = _percentages(self.test), _percentages(self.training)
        cells = list(map(_spread, test.T)) or [""] * len(_MEASURES)
        masks = (
            " / ".join(f"{value:.1f}" for value in training.mean(axis=0)[:3])
            if self.training
            else ""
        )
        seconds = f"{np.mean(self.seconds):.1f}" if self.seconds else ""
        return _line([self.name, *cells, masks, seconds, self.note])

    def as_dict(self) -> dict[str, Any]:
        """Return plain values, ready for JSON."""
        splits = {name: [s.as_dict() for s in getattr(self, name)] for name in ("test", "training")}
        others = {name: getattr(self, name) for name in ("details", "seconds", "note")}
        return {"name": self.name, **splits, **others}


def class_table(rows: Sequence[Row]) -> str:
    """Return a Markdown table of each class's IoU: percentages, as the mean over seeds.

    Each row has a column for its unseen images, and one for its training masks if they were scored.
    """
    columns = [
        (title, [run.as_dict()["classes"] for run in runs])
        for row in rows
        for title, runs in ((row.name, row.test), (f"{row.name}, training masks", row.training))
        if runs
    ]
    lines = [_line(["IoU", *(title for title, _ in columns)]), "|---|" + "--:|" * len(columns)]
    for name in dict.fromkeys(name for _, runs in columns for name in runs[0]):
        ious = ([run[name]["iou"] for run in runs if name in run] for _, runs in columns)
        lines.append(_line([name, *(f"{100 * np.mean(iou):.1f}" if iou else "" for iou in ious)]))
    return "\n".join(lines)


def detail_table(rows: Sequence[Row]) -> str:
    """Return a Markdown table of the rows' `details` as percentages; empty if they have none."""
    titles = list(dict.fromkeys(title for row in rows for run in row.details for title in run))
    lines = [_line(["Method", *titles]), "|---|" + "--:|" * len(titles)]
    for row in (row for row in rows if any(row.details)):
        runs = (100 * np.array([run[t] for run in row.details if t in run]) for t in titles)
        lines.append(_line([row.name, *map(_spread, runs)]))
    return "\n".join(lines) if titles else ""


def _spread(values: np.ndarray) -> str:
    """Format a mean, with the standard deviation if there are several values."""
    deviation = f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else ""
    return f"{values.mean():.1f}{deviation}" if len(values) and np.isfinite(values).all() else ""


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _percentages(runs: list[Scores]) -> np.ndarray:
    return 100 * np.array([[getattr(run, name) for name in _MEASURES] for run in runs], float)


@dataclass
class Benchmark:
    """Training and test images, with the settings and seeds that every row shares.

    Attributes
    ----------
    train, test : Dataset
        Every test image has a mask. Training masks are scored on the images that have one.
    settings : dict
        Parameters of every estimator.
    seeds : sequence of int
    objects : collection of str, optional
        The classes that stay tagged in the study "objects"; by default, the countable things.
    instances : sequence of (H, W) arrays, optional
        For each test image, its objects numbered from 1. With these, objects are scored by size.
    """

    train: Dataset
    test: Dataset
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: Sequence[int] = (0,)
    objects: Collection[str] | None = None
    instances: Sequence[np.ndarray] | None = None

    def row(self, name: str, model: MIM, tags_given: bool = False, **supervision: Any) -> Row:
        """Fit and score for each seed; `supervision` adds to the tags, or replaces them."""
        row = Row(name)
        for seed in self.seeds:
            fitted = clone(model).set_params(random_state=seed)
            start = time.perf_counter()
            fitted.fit(self.train.images, **({"tags": self.train.tags} | supervision))
            row.seconds.append(time.perf_counter() - start)
            self.score(fitted, row, tags_given)
            row.note = "with background" if fitted.background_ else ""
        return row

    def score(self, model: MIM, row: Row, tags_given: bool = False) -> None:
        """Add a fitted model's scores to a row."""
        known = set(model.classes_)
        tags = [known.intersection(names or ()) for names in self.test.tags] if tags_given else None
        classes, results = model.classes_.tolist(), model.segment(self.test.images, tags)
        predicted = results.masks
        if row.masks is None:
            row.classes, row.masks = classes, (model.masks_, predicted)
        for scores, masks, data in (
            (row.test, predicted, self.test),
            (row.training, model.masks_, self.train),
        ):
            if data.masks is not None and data.masked:
                options: dict[str, Any] = {"boundary": data is self.test, "n_jobs": model.n_jobs}
                scores.append(evaluate(masks, data.masks, classes, data.classes, **options))
        if self.instances is None:
            row.details.append(defect_scores(predicted, classes, self.test))
        else:
            row.details.append(size_scores(predicted, classes, self.test, self.instances))
        if any(truth := self.test.instances or ()):
            objects = evaluate_instances(results.instances, truth, n_jobs=model.n_jobs)
            row.details[-1] |= {
                "AP of objects at IoU 0.5": objects.average_precision,
                "Objects, as a share of the true number": objects.n_predicted / objects.n_true,
            }

    def require_training_masks(self, study: str) -> None:
        """Raise ValueError if no training image has a mask."""
        if not self.train.masked:
            raise ValueError(
                f"The study {study} needs training photos with masks, and there are none. "
                "With voc, leave out --validation."
            )
