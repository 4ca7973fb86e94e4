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

# What the user drew is the only real truth, so it counts for more than its area. With much more,
# points, which are seldom put on the background, would reward objects for spreading.
_DRAWN_WEIGHT = 10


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
    overlaps = class_overlaps(first, second, weights, np.zeros(len(first), int), classes)
    return float(overlap_score(overlaps[0], iou_weight))


def class_overlaps(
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


def overlap_score(overlaps: np.ndarray, iou_weight: float) -> np.ndarray:
    """Return the agreement of each (..., 3, C) table of overlaps."""
    total, claimed, found = np.moveaxis(overlaps, -2, 0)
    recall, iou = (found / np.maximum(whole, 1e-30) for whole in (total, total + claimed - found))
    return ((1 - iou_weight) * recall + iou_weight * iou).mean(axis=-1)


def evidence_weights(problem: Problem) -> np.ndarray:
    """Return how much each superpixel's inferred label counts as evidence, (N,)."""
    return problem.corpus.areas * np.where(problem.constraints.drawn, _DRAWN_WEIGHT, 1.0)


def split(
    tags: np.ndarray, rng: np.random.Generator, limit: int | None = None, n_parts: int = 2
) -> list[np.ndarray]:
    """Split the tagged images evenly, so that even a rare class falls on every side.

    Parameters
    ----------
    tags : (n_images, C) bool
    rng : Generator
    limit : int, optional
        The most images in all parts together. Those of rare classes are kept first.
    n_parts : int, default 2
    """
    images = rng.permutation(np.flatnonzero(tags.any(axis=1)))
    counts = tags.sum(axis=0)
    rarest = np.where(tags[images], counts, len(tags) + 1).argmin(axis=1)
    chosen = np.argsort(rng.random(len(images)) * np.sqrt(counts[rarest]), kind="stable")[:limit]
    # Sorted by their rarest class and dealt out in turn, each class's images alternate.
    dealt = images[chosen[np.argsort(rarest[chosen], kind="stable")]]
    return [np.sort(dealt[part::n_parts]) for part in range(n_parts)]


@dataclass
class Half:
    """One half of a collection, with what its model will need to predict the other half."""

    problem: Problem
    reference: Reference
    other: Evidence


@dataclass
class ExpectedAgreement:
    """The agreement between two halves of a collection, as a function of alpha.

    Each half learns on its own and predicts the other without its tags. Those predictions are
    compared with the labels that the other half inferred. Threads may call this at once.

    Attributes
    ----------
    halves : list of Half
    """

    halves: list[Half]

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

    def labellings(self, alpha: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each half's inferred labels, and those that the other half predicts for it."""
        inferred, predicted = [], []
        for half in self.halves:
            learned = learn(half.problem, alpha, 1)
            predictor = Predictor.of(half.problem, half.reference, learned, alpha)
            costs, weights = predictor.energy(half.other, 1)
            inferred.append(learned.labelling.labels)
            predicted.append(predictor.label(costs, half.other.candidates.corpus.edges, weights))
        return list(zip(inferred, predicted[::-1], strict=True))

    def __call__(self, alpha: np.ndarray) -> float:
        """Return the agreement, pooled over both directions."""
        with serial_blas():
            pairs = self.labellings(alpha)
        inferred, predicted = map(np.concatenate, zip(*pairs, strict=True))
        problems = [half.problem for half in self.halves]
        tagged = np.flatnonzero(np.vstack([p.constraints.tags for p in problems]).any(axis=0))
        weights = np.concatenate([evidence_weights(problem) for problem in problems])
        return agreement(inferred, predicted, tagged, weights)

    def cached_in(self, folder: Folder) -> Callable[..., float]:
        """Return this function with its values kept in a folder, so that a search can resume."""
        if folder is None:
            return self
        try:
            key = digest([half.problem.content() for half in self.halves])
        except NoFingerprintError:  # a user's own classifier, or a term without a kind
            return self
        return partial(self._cached, folder, key)

    def _cached(self, folder: Folder, key: str, alpha: np.ndarray) -> float:
        def compute() -> dict[str, np.ndarray]:
            return {"score": np.array([self(alpha)])}

        return float(cached(folder, "agreement", (key, alpha), compute)["score"][0])
