"""Held-out photos, each with a model that is fitted to the inferred labels of the others."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ..appearance import Candidates, Term, Unary
from ..inference.field import Field
from .alternation import Learned, targets_of
from .calibration import matching_sharpness
from .halves import class_overlaps, evidence_weights, split
from .prediction import Predictor
from .problem import Problem
from .reference import Evidence, Reference

_N_FOLDS = 3
_LEARNERS_PER_SCORED = 4  # bounds the photos that a fold's model learns from
_N_REFITS = 4  # each fit of a softmax continues from the last, and one alone is too short


@dataclass
class _Frozen(Term):
    """A term's costs on one set of photos, so that candidates need not compute them again."""

    values: np.ndarray

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        return self.values


@dataclass
class Fold:
    """Some photos, a model that has not seen them, and the labels that it should give them.

    Attributes
    ----------
    predictor : Predictor
    evidence : Evidence
    labels : (N,) int32
        Those that it gives once it is told their tags, boxes, points and masks.
    weights : (N,) float64
        How much each superpixel counts.
    """

    predictor: Predictor
    evidence: Evidence
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls,
        problem: Problem,
        learned: Learned,
        alpha: np.ndarray,
        seen: np.ndarray,
        unseen: np.ndarray,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> Self:
        """Hold out the photos that are `unseen`, from a model of those that are `seen`."""
        predictor = _fitted_to(problem, learned, alpha, seen, rng, n_jobs)
        unary, rows = predictor.unary, problem.corpus.rows(unseen)
        corpus, given = problem.corpus.take(unseen), problem.constraints.take(unseen, rows)
        evidence = predictor.reference.evidence(unary, corpus, np.zeros_like(given.tags), n_jobs)
        frozen: dict[str, Term] = {
            name: _Frozen(unary.costs_of(name, evidence.candidates, n_jobs), weights=term.weights)
            for name, term in unary.terms.items()
            if term.follows_labels
        }
        predictor = replace(predictor, unary=unary.with_terms(frozen))
        # The same energy, except that the prior has no say on known tags, and constraints hold.
        costs, weights = predictor.energy(evidence, n_jobs)
        prior = problem.preset.prior_weight * unary.costs_of("prior", evidence.candidates, n_jobs)
        costs -= np.float32(alpha[0]) * prior * given.tags[corpus.image_of]
        costs[~given.allowed.toarray()] = np.inf
        labels = predictor.label(costs, corpus.edges, weights)
        return cls(predictor, evidence, labels, evidence_weights(problem)[rows])

    def overlaps(self, alpha: np.ndarray, prior_weight: float, offsets: np.ndarray) -> np.ndarray:
        """Return each class's area in `labels`, as predicted and in both, (n_images, 3, C)."""
        predicted = self.predictor.label(*self._energy(alpha, prior_weight, offsets))
        images = self.evidence.candidates.corpus.image_of
        return class_overlaps(self.labels, predicted, self.weights, images, np.arange(len(offsets)))

    def sharpness(self, alpha: np.ndarray, prior_weight: float, offsets: np.ndarray) -> float:
        """Return the sharpness at which predictions are as confident as they are right."""
        costs, edges, weights = self._energy(alpha, prior_weight, offsets)
        labels = self.predictor.label(costs, edges, weights)
        field = Field(sparse.csr_array(np.ones(costs.shape, bool)), edges, self.predictor.solver)
        labelling = field.assess(costs.ravel(), weights, labels)
        accuracy = np.average(labels == self.labels, weights=self.weights)
        return matching_sharpness(labelling, self.weights, accuracy, self.predictor.sharpness)

    def _energy(
        self, alpha: np.ndarray, prior_weight: float, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        unary = self.predictor.unary.reweighted("prior", prior_weight)
        costs, weights = replace(self.predictor, unary=unary, alpha=alpha).energy(self.evidence, 1)
        costs += (alpha[0] * offsets).astype(np.float32)
        return costs, self.evidence.candidates.corpus.edges, weights


def _fitted_to(
    problem: Problem,
    learned: Learned,
    alpha: np.ndarray,
    images: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Predictor:
    """Fit the terms that prediction uses to the labels that were inferred for some images."""
    terms, whole, rows = problem.unary.terms, learned.labelling, problem.corpus.rows(images)
    used = {name: term for name, term in terms.items() if term.weights.get("prediction")}
    used["prior"] = terms["prior"]  # even without a weight, it retrieves the photos to link to
    part = replace(problem, unary=Unary(used)).take(images, rng, n_jobs)
    labelling = replace(whole, labels=whole.labels[rows], costs=whole.costs[rows])
    unary, targets = part.unary, targets_of(part, labelling, alpha)
    for final in [False] * _N_REFITS + [True]:
        unary = unary.refit(part.candidates, targets, rng, n_jobs, final=final)
    fitted = replace(learned, unary=unary, labelling=labelling)
    return Predictor.of(part, Reference.of(part, n_jobs), fitted, alpha)


def held_out_folds(
    problem: Problem,
    learned: Learned,
    alpha: np.ndarray,
    rng: np.random.Generator,
    limit: int | None = None,
    n_jobs: int | None = -1,
) -> list[Fold]:
    """Divide at most `limit` tagged photos into folds; there are none with under two such photos.

    Photos in which something is drawn or boxed come first. The others are a plain random sample,
    so that each class is as common there as in new photos.
    """
    given, corpus = problem.constraints, problem.corpus
    tagged = given.tags.any(axis=1)
    narrowed = given.drawn | (np.diff(given.allowed.indptr) < given.tags.sum(1)[corpus.image_of])
    annotated = corpus.pooling @ narrowed > 0
    order = np.lexsort((rng.random(len(corpus)), ~annotated, ~tagged))
    sampled = np.isin(np.arange(len(corpus)), order[:limit])
    parts = split(given.tags & sampled[:, None], rng, n_parts=_N_FOLDS)
    if not len(parts[1]):
        return []
    learners = order[: limit and limit * _LEARNERS_PER_SCORED]
    # One at a time, since each holds a copy of most of the descriptors while it learns.
    return [
        Fold.of(problem, learned, alpha, np.setdiff1d(learners, unseen), unseen, rng, n_jobs)
        for unseen in parts
        if len(unseen)
    ]
