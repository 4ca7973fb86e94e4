"""Calibration without pixel labels.

A model of one half of the photos predicts some of the others. How often it gives the label that was
inferred there with the tags is close to its pixel accuracy. So the probabilities are tempered until
they claim just that much.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..inference.field import Labelling
from ..runtime.threads import thread_map
from .alternation import Learned, learn
from .halves import split
from .prediction import Predictor
from .problem import Problem
from .reference import Reference

_PHOTOS, _PHOTOS_PER_CLASS = 400, 20  # the larger of these bounds both halves together
_PREDICTED = 64
_DOUBT = 4  # the preset's calibration counts as this many held-out photos
_RANGE = 4.0  # the most by which the measured inverse temperature may differ from the preset's


def learn_and_calibrate(
    problem: Problem,
    alpha: np.ndarray,
    n_jobs: int | None = -1,
    on_round: Callable[[float], None] = lambda energy: None,
) -> Learned:
    """Run `learn`, with the same arguments, and measure the result's `calibration` beside it."""
    jobs: list[Callable] = [
        partial(learn, problem, alpha, n_jobs, on_round),
        partial(_HeldOut.of, problem, alpha, n_jobs),
    ]
    learned, held_out = thread_map(operator.call, jobs, n_jobs)
    if held_out is None:
        return learned
    agrees = held_out.labelling.labels == learned.labelling.labels[held_out.rows]
    areas = problem.corpus.areas[held_out.rows]
    usual = learned.calibration / alpha[0]
    found = matching_sharpness(held_out.labelling, areas, np.average(agrees, weights=areas), usual)
    trust = held_out.n_images / (held_out.n_images + _DOUBT)
    return replace(learned, calibration=float(learned.calibration * (found / usual) ** trust))


def matching_sharpness(
    labelling: Labelling, areas: np.ndarray, accuracy: float, usual: float
) -> float:
    """Return the sharpness, near `usual`, at which the labels' mean probability is `accuracy`."""
    low, high = usual / _RANGE, usual * _RANGE
    for _ in range(8):
        middle = (low * high) ** 0.5
        beliefs = labelling.beliefs(middle)
        claims = np.maximum.reduceat(beliefs.data, beliefs.indptr[:-1])
        low, high = (
            (low, middle) if np.average(claims, weights=areas) > accuracy else (middle, high)
        )
    return (low * high) ** 0.5


@dataclass
class _HeldOut:
    """The labels predicted for some rows of a corpus, by a model that never saw their photos."""

    labelling: Labelling
    rows: np.ndarray
    n_images: int

    @classmethod
    def of(cls, problem: Problem, alpha: np.ndarray, n_jobs: int | None) -> _HeldOut | None:
        tags, rng = problem.constraints.tags, np.random.default_rng([problem.seed, 1])
        seen, unseen = split(tags, rng, max(_PHOTOS, _PHOTOS_PER_CLASS * tags.shape[1]))
        if not (problem.preset.calibrates and len(unseen)):
            return None
        unseen = np.sort(rng.permutation(unseen)[:_PREDICTED])
        half = problem.take(seen, rng, n_jobs)
        predictor = Predictor.of(
            half, Reference.of(half, n_jobs), learn(half, alpha, n_jobs), alpha
        )
        possible, known = np.ones_like(tags[unseen]), np.zeros(len(unseen), bool)
        labelling = predictor.predict(problem.corpus.take(unseen), possible, known, n_jobs)
        return cls(labelling, problem.corpus.rows(unseen), len(unseen))
