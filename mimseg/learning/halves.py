"""Expected agreement: labels inferred with tags and labels predicted without them should agree."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..runtime.cache import Folder, cached
from ..runtime.stages import NoFingerprintError, digest
from ..runtime.threads import serial_blas, thread_map
from .alternation import learn
from .prediction import Predictor
from .problem import Problem
from .reference import Evidence, Reference

_DRAWN_FOR_HALF = 1000  # so many drawn superpixels weigh as much as all the inferred ones
_N_RESAMPLES = 200


def agreement(
    inferred: ArrayLike,
    predicted: ArrayLike,
    tagged: ArrayLike,
    areas: ArrayLike | None = None,
    iou_weight: float = 0.5,
) -> float:
    """Score how well two labellings of the same superpixels or pixels agree.

    This is a mean, over the tagged classes, of recall and intersection over union, by area. A
    class that is never inferred scores zero, so labellings that agree by collapsing to a few
    classes do badly.

    Parameters
    ----------
    inferred : (N,) integers
        Labels found with the tags of these images.
    predicted : (N,) integers
        Labels predicted for them by a model that learned from other images.
    tagged : sequence of int
        The classes that are among the tags.
    areas : (N,) floats, optional
        By default all are equal.
    iou_weight : float, default 0.5
        The share of intersection over union. 0 gives recall alone, which cannot tell clean
        masks from speckled ones.

    Returns
    -------
    float
        From 0 to 1.

    References
    ----------
    .. [1] A. Vezhnevets, V. Ferrari and J. M. Buhmann, "Weakly Supervised Structured Output
       Learning for Semantic Segmentation", CVPR 2012.

    Examples
    --------
    >>> agreement([0, 0, 1, 1], [0, 0, 1, 1], tagged=[0, 1])
    1.0
    >>> agreement([0, 0, 0, 0], [0, 0, 0, 0], tagged=[0, 1])
    0.5
    """
    first, second, classes = np.ravel(inferred), np.ravel(predicted), np.unique(tagged)
    weights = np.ones(len(first)) if areas is None else np.ravel(areas)
    if not len(first) == len(second) == len(weights) or not len(classes):
        raise ValueError("inferred, predicted and areas need the same length, and tagged a class.")
    overlaps = _overlaps(first, second, weights, np.zeros(len(first), int), classes)
    return float(_score(overlaps[0], iou_weight))


def _overlaps(
    first: np.ndarray,
    second: np.ndarray,
    areas: np.ndarray,
    images: np.ndarray,
    classes: np.ndarray,
) -> np.ndarray:
    """Return each class's area in either labelling and in both, (n_images, 3, len(classes))."""
    shape = images.max() + 1, max(first.max(), second.max(), classes.max()) + 1
    tables = (
        np.bincount(images * shape[1] + labels, weights, np.prod(shape)).reshape(shape)
        for labels, weights in ((first, areas), (second, areas), (first, areas * (first == second)))
    )
    return np.stack([table[:, classes] for table in tables], axis=1)


def _score(overlaps: np.ndarray, iou_weight: float) -> np.ndarray:
    """Return the agreement of each (..., 3, C) table of overlaps."""
    total, claimed, found = np.moveaxis(overlaps, -2, 0)
    recall, iou = (found / np.maximum(whole, 1e-30) for whole in (total, total + claimed - found))
    return ((1 - iou_weight) * recall + iou_weight * iou).mean(axis=-1)


def split(tags: np.ndarray, rng: np.random.Generator, limit: int | None = None) -> list[np.ndarray]:
    """Split the tagged images in two, so that even a rare class falls on both sides.

    Parameters
    ----------
    tags : (n_images, C) bool
    rng : Generator
    limit : int, optional
        The most images in both halves together. Those of rare classes are kept first.
    """
    images = rng.permutation(np.flatnonzero(tags.any(axis=1)))
    counts = tags.sum(axis=0)
    rarest = np.where(tags[images], counts, len(tags) + 1).argmin(axis=1)
    chosen = np.argsort(rng.random(len(images)) * np.sqrt(counts[rarest]), kind="stable")[:limit]
    # Sorted by their rarest class and dealt out in turn, each class's images alternate.
    dealt = images[chosen[np.argsort(rarest[chosen], kind="stable")]]
    return [np.sort(dealt[0::2]), np.sort(dealt[1::2])]


@dataclass
class Half:
    """One half of a collection, with what its model will need to predict the other half."""

    problem: Problem
    reference: Reference
    other: Evidence


@dataclass
class ExpectedAgreement:
    """The agreement between two halves of a collection, as a function of alpha and settings.

    Each half learns on its own and predicts the other without its tags. Those predictions are
    compared with the labels that the other half inferred. Threads may call this at once.

    Attributes
    ----------
    halves : list of Half
    anchors : list of (N,) int32, or None
        Each half's labels under the default settings; see `anchored`.
    """

    halves: list[Half]
    anchors: list[np.ndarray] | None = None

    @classmethod
    def of(
        cls,
        problem: Problem,
        halves: list[np.ndarray],
        rng: np.random.Generator,
        n_jobs: int | None = -1,
    ) -> ExpectedAgreement:
        """Do all the work that does not depend on alpha, for the two halves from `split`."""
        jobs = zip(halves, rng.spawn(2), strict=True)
        problems = thread_map(lambda job: problem.take(*job, n_jobs), jobs, n_jobs)

        def half(side: int) -> Half:
            own, other = problems[side], problems[1 - side]
            reference, no_tags = Reference.of(own, n_jobs), np.zeros_like(other.constraints.tags)
            return Half(
                own, reference, reference.evidence(own.unary, other.corpus, no_tags, n_jobs)
            )

        return cls(thread_map(half, (0, 1), n_jobs))

    def with_appearance_of(self, problem: Problem) -> ExpectedAgreement:
        """Return the agreement under the appearance model of another problem."""
        term, halves = problem.unary.terms["appearance"], []
        for half in self.halves:
            other = replace(half.other, candidates=half.other.candidates.without_term("appearance"))
            halves.append(Half(half.problem.with_term("appearance", term), half.reference, other))
        return ExpectedAgreement(halves)

    def anchored(self, alpha: np.ndarray, n_jobs: int | None = -1) -> ExpectedAgreement:
        """Return the agreement with the labels that are inferred under `alpha` and the preset.

        A candidate then cannot win by making the same mistake on both sides, and it needs only one
        round, since it goes on from those labels.
        """

        def settle(half: Half) -> tuple[Half, np.ndarray]:
            learned = learn(half.problem, alpha, n_jobs)
            problem = half.problem.with_settings(learned.unary, n_rounds=1)
            return replace(half, problem=problem), learned.labelling.labels

        halves, anchors = zip(*thread_map(settle, self.halves, n_jobs), strict=True)
        return ExpectedAgreement(list(halves), list(anchors))

    def labellings(
        self, alpha: np.ndarray, **settings: float
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each half's inferred labels, and those that the other half predicts for it."""
        inferred, predicted = [], []
        for side, half in enumerate(self.halves):
            anchor = self.anchors[side] if self.anchors else None
            problem = half.problem.with_settings(None, **settings)
            learned = learn(problem, alpha, 1, start=anchor)
            predictor = Predictor.of(problem, half.reference, learned, alpha)
            costs, weights = predictor.energy(half.other, 1)
            inferred.append(learned.labelling.labels if anchor is None else anchor)
            predicted.append(predictor.label(costs, half.other.candidates.corpus.edges, weights))
        return list(zip(inferred, predicted[::-1], strict=True))

    def __call__(self, alpha: np.ndarray, **settings: float) -> float:
        """Return the agreement, pooled over both directions; see `Problem.with_settings`."""
        return float(self._score(self.overlaps(alpha, **settings).sum(axis=0)))

    def overlaps(self, alpha: np.ndarray, **settings: float) -> np.ndarray:
        """Return the tagged classes' areas as inferred, predicted and both, (n_images, 3, C)."""
        with serial_blas():
            pairs = self.labellings(alpha, **settings)
        inferred, predicted = map(np.concatenate, zip(*pairs, strict=True))
        first, second = problems = [half.problem for half in self.halves]
        images = np.append(first.corpus.image_of, second.corpus.image_of + len(first.corpus))
        tagged = np.flatnonzero(np.vstack([p.constraints.tags for p in problems]).any(axis=0))
        areas = np.concatenate([p.corpus.areas for p in problems]).astype(float)
        # What the user drew is the only real truth, so it counts for more than its area.
        if (drawn := np.concatenate([p.constraints.drawn for p in problems])).any():
            boost = drawn.sum() / _DRAWN_FOR_HALF * areas[~drawn].sum() / areas[drawn].sum()
            areas[drawn] *= max(boost, 1)
        return _overlaps(inferred, predicted, areas, images, tagged)

    def lead(
        self, overlaps: np.ndarray, over: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, float]:
        """Return how far one result of `overlaps` leads another, and the standard error of that.

        The error is that of a paired bootstrap over the photos.
        """
        weights = np.vstack([np.ones(len(over)), rng.exponential(size=(_N_RESAMPLES, len(over)))])
        ahead, behind = (self._score(np.tensordot(weights, each, 1)) for each in (overlaps, over))
        return float(ahead[0] - behind[0]), float((ahead - behind)[1:].std())

    def _score(self, overlaps: np.ndarray) -> np.ndarray:
        return _score(overlaps, 0.5 if self.anchors is None else 1)

    def cached_in(self, folder: Folder) -> Callable[..., float]:
        """Return this function with its values kept in a folder, so that a search can resume."""
        if folder is None:
            return self
        try:
            key = digest([half.problem.content() for half in self.halves], self.anchors)
        except NoFingerprintError:  # a user's own classifier, or a term without a kind
            return self
        return partial(self._cached, folder, key)

    def _cached(self, folder: Folder, key: str, alpha: np.ndarray, **settings: float) -> float:
        def compute() -> dict[str, np.ndarray]:
            return {"score": np.array([self(alpha, **settings)])}

        return float(cached(folder, "agreement", (key, alpha, settings), compute)["score"][0])
