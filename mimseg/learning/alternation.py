"""Learning: fit appearance to the labels, minimise the energy, repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from ..appearance import TagTerm, Unary
from ..inference.field import Labelling
from ..results import TrainingGraph
from .problem import Problem


@dataclass
class Learned:
    """The outcome of the alternation.

    Attributes
    ----------
    unary : Unary
        With every term fitted.
    labelling : Labelling
    costs, weights : float arrays
        The last energy: its unary costs at the allowed labels, and the weights of its edges.
    energies : list of float
        The energy after each round.
    calibration : float
        The inverse temperature that turns unary costs into probabilities.
    """

    unary: Unary
    labelling: Labelling
    costs: np.ndarray
    weights: np.ndarray
    energies: list[float]
    calibration: float

    def graph(self, problem: Problem) -> TrainingGraph:
        """Return the last energy, with how strongly the tag model backs each label."""
        constraints, labels = problem.constraints, self.labelling.labels
        term = cast(TagTerm, self.unary.terms["tags"])
        scores = term.scores(problem.candidates.for_term("tags"), 1)[constraints.chosen(labels)]
        return TrainingGraph(
            offsets=problem.corpus.offsets,
            costs=constraints.matrix(self.costs),
            edges=problem.potentials.edges,
            weights=self.weights,
            tag_scores=scores * (labels != constraints.background),
        )


def learn(
    problem: Problem,
    alpha: np.ndarray,
    n_jobs: int | None = -1,
    on_round: Callable[[float], None] = lambda energy: None,
) -> Learned:
    """Alternate between the appearance model and the labels.

    Parameters
    ----------
    problem : Problem
    alpha : (K + 1,) array
        The weight of the unary terms, then the mixture of the K metrics.
    n_jobs : int or None, default -1
        The number of threads; -1 uses every core. It does not affect the result.
    on_round : callable, optional
        Is given the energy after each round.

    Returns
    -------
    Learned

    References
    ----------
    .. [1] A. Vezhnevets, V. Ferrari and J. M. Buhmann, "Weakly Supervised Semantic Segmentation
       with a Multi-Image Model", ICCV 2011.

    Examples
    --------
    >>> from mimseg import datasets, features, presets, supervision
    >>> data, rng = datasets.make_scenes(8, 0, size=(48, 64)), np.random.default_rng(0)
    >>> photos = list(data.images)
    >>> corpus = features.describe(photos, features.ClassicalFeatures.fit(photos, rng), 20)
    >>> given = supervision.Supervision.read(np.tile([48, 64], (8, 1)), data.tags)
    >>> constraints = supervision.constrain(given, corpus)
    >>> problem = Problem.prepare(corpus, constraints, presets.CLASSICAL, rng)
    >>> learned = learn(problem, alpha=np.array([0.5, *[1 / 6] * 6]))
    >>> len(learned.labelling.labels) == len(corpus.areas)
    True
    """
    rng = np.random.default_rng(problem.seed)
    unary, candidates, field = problem.unary, problem.candidates, problem.field
    weights = problem.potentials.weights((1 - alpha[0]) * alpha[1:])
    if problem.preset.tag_loss:
        costs = alpha[0] * unary.costs(candidates, "start", n_jobs)
        labelling = field.minimise(costs, weights, None, n_jobs)
    else:  # the papers start from random labels
        costs = rng.random(candidates.shape, np.float32)
        labelling = field.minimise(costs, 0 * weights, None, n_jobs)
    energies = []
    for _ in range(problem.preset.n_rounds):
        unary = unary.refit(candidates, targets_of(problem, labelling, alpha), rng, n_jobs)
        costs = alpha[0] * unary.costs(candidates, "training", n_jobs)
        labelling = field.minimise(costs, weights, labelling.labels, n_jobs)
        energies.append(labelling.energy)
        on_round(labelling.energy)
    unary = unary.refit(candidates, targets_of(problem, labelling, alpha), rng, n_jobs, final=True)
    return Learned(unary, labelling, costs, weights, energies, problem.preset.calibration)


def targets_of(problem: Problem, labelling: Labelling, alpha: np.ndarray) -> sparse.csr_array:
    """Return each superpixel's area times its label, soft or hard, as (N, C)."""
    constraints, sharpness = problem.constraints, problem.preset.sharpness
    if sharpness is None:
        beliefs = constraints.chosen(labelling.labels)
    else:
        beliefs = labelling.beliefs(sharpness / alpha[0]).data
    return constraints.matrix(beliefs * problem.corpus.areas[constraints.rows])
