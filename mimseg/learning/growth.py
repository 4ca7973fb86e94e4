"""The problem of growing a model: new photos, followed by the exemplars of the old ones."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..appearance import SoftmaxAppearance, TagPrior
from ..features import Corpus
from ..supervision import Constraints
from .exemplars import Exemplars
from .prediction import Predictor
from .preset import Preset
from .problem import Problem

_SUSPECTED = 0.2  # the chance of a new class from which an old photo is searched for it


def grown_problem(
    exemplars: Exemplars,
    old: Predictor,
    corpus: Corpus,
    constraints: Constraints,
    preset: Preset,
    rng: np.random.Generator,
    n_jobs: int | None = -1,
) -> Problem:
    """Return the problem of new photos and old exemplars, with the old model's weights.

    The exemplars keep their labels. So every term relearns the old classes and the background from
    them, and a new class is whatever its photos have that those do not explain.
    """
    n_photos, is_new = len(corpus), constraints.tags.sum(axis=0) > 0
    is_new[: exemplars.tags.shape[1]] &= ~exemplars.tags.any(axis=0)
    rows_per_photo = len(corpus.areas) / n_photos
    corpus, constraints = exemplars.after(corpus, constraints)
    if is_new.any():
        suspected = _suspected(corpus, constraints, is_new, rng, n_jobs)
        suspected[:n_photos] = False
        allowed = constraints.allowed + sparse.csr_array(suspected)[corpus.image_of]
        constraints = replace(constraints, allowed=allowed)
    thorough = _with_more_steps(preset, len(corpus) * rows_per_photo / len(corpus.areas))
    # Among a few photos every rare thing is novel, so the tag model makes the start alone.
    thorough = replace(thorough, novelty=None)
    problem = Problem.prepare(corpus, constraints, thorough, rng, n_jobs, solver=old.solver)
    # Exemplars have no edges within their photos, so the scales that `link` finds are too high.
    potentials = replace(problem.potentials, scales=old.reference.scales)
    terms = {
        name: replace(term, weights=old.unary.terms[name].weights)
        for name, term in problem.unary.terms.items()
    }
    unary = problem.unary.with_terms(terms)
    return replace(problem, preset=preset, potentials=potentials, unary=unary)


def _with_more_steps(preset: Preset, thinning: float) -> Preset:
    """Train a softmax for as long as whole photos would. With fewer steps, objects swell."""
    if not isinstance(model := preset.appearance, SoftmaxAppearance):
        return preset
    return replace(preset, appearance=replace(model, effort=model.effort * thinning**0.5))


def _suspected(
    corpus: Corpus,
    constraints: Constraints,
    is_new: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> np.ndarray:
    """Return the (n_images, C) new classes that each photo may have, though it lacks their tags.

    Nobody was asked whether the old photos show a new class. If they do, the prior learns only the
    chance of being tagged with it. Dividing by that chance for the photos that are tagged gives
    the chance of showing it.

    References
    ----------
    .. [1] C. Elkan and K. Noto, "Learning Classifiers from Only Positive and Unlabeled Data",
       KDD 2008.
    """
    tags = constraints.tags
    _, held_out = TagPrior.fit(corpus.image_descriptors, tags, constraints.complete, rng, n_jobs)
    usual = (held_out * tags).sum(axis=0) / np.maximum(tags.sum(axis=0), 1)
    # A class that the prior cannot tell from the rest would be suspected everywhere.
    return is_new & (held_out > np.maximum(_SUSPECTED * usual, 2 * np.median(held_out, axis=0)))
