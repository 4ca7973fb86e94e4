"""Expected agreement: labels inferred with tags and labels predicted without them should agree."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._parallel import serial_blas, thread_map
from ..appearance import Appearance
from .alternation import Problem, learn
from .prediction import Evidence, Predictor, Reference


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
    iou_weight : float
        0 gives recall alone, which cannot tell clean masks from speckled ones.

    Returns
    -------
    float
        From 0 to 1.
    """
    first, second, classes = np.ravel(inferred), np.ravel(predicted), np.unique(tagged)
    weights = np.ones(len(first)) if areas is None else np.ravel(areas)
    if not len(first) == len(second) == len(weights) or not len(classes):
        raise ValueError("inferred, predicted and areas need the same length, and tagged a class.")
    size = classes.max() + 1
    total, claimed = (np.bincount(labels, weights, size)[classes] for labels in (first, second))
    found = np.bincount(first, weights * (first == second), size)[classes]
    recall, iou = (found / np.maximum(whole, 1e-30) for whole in (total, total + claimed - found))
    return float(((1 - iou_weight) * recall + iou_weight * iou).mean())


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
    dealt = images[chosen[np.argsort(rarest[chosen], kind="stable")]]
    return [np.sort(dealt[0::2]), np.sort(dealt[1::2])]


@dataclass
class _Half:
    problem: Problem
    reference: Reference
    evidence: Evidence  # on the other half


class ExpectedAgreement:
    """The agreement between two halves of a collection, as a function of alpha.

    All that does not depend on alpha is computed once, here.

    Parameters
    ----------
    problem : Problem
    halves : two arrays of image indices
        As from `split`.
    rng : Generator
    n_jobs : int or None
    """

    def __init__(
        self,
        problem: Problem,
        halves: list[np.ndarray],
        rng: np.random.Generator,
        n_jobs: int | None = -1,
    ) -> None:
        jobs = zip(halves, rng.spawn(2), strict=True)
        problems = thread_map(lambda job: problem.take(*job, n_jobs), jobs, n_jobs)

        def half(side: int) -> _Half:
            reference, other = Reference.of(problems[side], n_jobs), problems[1 - side].corpus
            evidence = reference.evidence(other, np.zeros(len(other), bool), n_jobs)
            return _Half(problems[side], reference, evidence)

        self._halves, self._n_jobs = thread_map(half, (0, 1), n_jobs), n_jobs

    def scorer(self, appearance: Appearance) -> "Scorer":
        """Return the function of alpha for one appearance model, which is already prepared."""
        codes = [appearance.encode(half.problem.corpus, self._n_jobs) for half in self._halves]
        return Scorer(self._halves, appearance, codes)


@dataclass
class Scorer:
    """Expected agreement for one appearance model. Threads may call it at once."""

    halves: list[_Half]
    appearance: Appearance
    codes: list[np.ndarray]

    def labellings(self, alpha: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each half's inferred labels, and those that the other half predicts for it."""
        inferred, predicted = [], []
        for side, half in enumerate(self.halves):
            learned = learn(half.problem, self.appearance, self.codes[side], alpha, 1)
            predictor = Predictor.of(half.problem, half.reference, learned, alpha)
            other = self.halves[1 - side].problem.corpus
            costs, weights = predictor.terms(other, self.codes[1 - side], half.evidence, 1)
            inferred.append(learned.labelling.labels)
            predicted.append(
                predictor.label(
                    costs, plausible(costs, other.edges, weights), other.edges, weights
                ).labels
            )
        return list(zip(inferred, predicted[::-1], strict=True))

    def __call__(self, alpha: np.ndarray) -> float:
        """Return the agreement, pooled over both directions."""
        with serial_blas():
            inferred, predicted = map(np.concatenate, zip(*self.labellings(alpha), strict=True))
        problems = [half.problem for half in self.halves]
        areas = np.concatenate([problem.corpus.areas for problem in problems])
        tagged = np.concatenate([np.nonzero(problem.constraints.tags)[1] for problem in problems])
        return agreement(inferred, predicted, tagged, areas)


def plausible(costs: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return which of (N, C) labels could be best at a node, if all its neighbours took them."""
    support = np.bincount(edges.ravel(), np.repeat(weights, 2), len(costs))
    return costs <= (costs.min(axis=1) + support)[:, None]
