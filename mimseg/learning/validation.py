"""Cross-validation without pixel labels, for the settings that only prediction depends on.

A model predicts held-out photos twice: as new photos, and told all that the user said of them. The
second labelling stands in for the truth. It is found once, under the defaults, so a candidate
cannot win by moving it, and gains only by mending mistakes that the user's annotations expose.

The training masks would be a poor truth. They are tighter than good predictions where there is a
background, and matching them shrinks every object.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ..appearance import OffsetTerm
from ..runtime.threads import serial_blas, thread_map
from .alternation import Learned
from .folds import Fold
from .halves import overlap_score
from .problem import Problem
from .ucb import Trace

_N_RESAMPLES = 200
_STANDARD_ERRORS = 2
_BIAS = 0.01  # a smaller gain often suits only the folds' models, which saw fewer photos
_N_STEPS, _STEP = 6, 0.8  # of the search for offsets
_LEAST_AREA = 0.02  # of one photo, so that a class that is never predicted has a finite ratio


class CrossValidation:
    """The mean IoU of held-out predictions with informed ones, as a function of a candidate.

    A candidate is alpha, `prior_weight`, and `correction`: the share of `offsets` that is applied.
    Threads may call this at once.

    Parameters
    ----------
    problem : Problem
    folds : list of Fold
        From `held_out_folds`.
    rng : Generator
    n_jobs : int or None, default -1

    Attributes
    ----------
    offsets : (C,) float64
        The cost for each class that gives it the share of held-out photos that it has once their
        annotations are known.
    """

    def __init__(
        self, problem: Problem, folds: list[Fold], rng: np.random.Generator, n_jobs: int | None = -1
    ) -> None:
        self._folds, self._alpha = folds, folds[0].predictor.alpha
        self._prior_weight, self._classes = problem.preset.prior_weight, problem.constraints.classes
        # A fold is scored with the offsets that the other folds give, or it would flatter them.
        groups = [folds, *([other for other in folds if other is not fold] for fold in folds)]
        self.offsets, *self._crossed = thread_map(self._matching_offsets, groups, n_jobs)
        overlaps = self._overlaps(self._alpha)
        self._present = overlaps[:, 0].any(axis=0)
        # The first row gives the score itself, and the others a Bayesian bootstrap over the photos.
        self._resamples = rng.exponential(size=(1 + _N_RESAMPLES, len(overlaps)))
        self._resamples[0] = 1
        self._default = self._scores(overlaps)

    def __call__(self, alpha: np.ndarray, **settings: float) -> float:
        """Return a candidate's score, less two standard errors of its lead over the defaults."""
        gain, error = self.lead(alpha, **settings)
        return float(self._default[0]) + gain - _STANDARD_ERRORS * error

    def lead(self, alpha: np.ndarray, **settings: float) -> tuple[float, float]:
        """Return how far a candidate leads the defaults, and the standard error of that."""
        gains = self._scores(self._overlaps(alpha, **settings)) - self._default
        return float(gains[0]), float(gains[1:].std())

    def judged(self, trace: Trace) -> Trace:
        """Return a search's trace with its leader's gain, and the least gain that counts."""
        leader = int(trace.scores.argmax())
        gain, error = self.lead(trace.alphas[leader], **trace.settings_of(leader))
        offsets = dict(zip(self._classes, self.offsets.tolist(), strict=True))
        return replace(trace, gain=gain, noise=_STANDARD_ERRORS * error + _BIAS, offsets=offsets)

    def applied(
        self,
        problem: Problem,
        learned: Learned,
        alpha: np.ndarray,
        correction: float = 0,
        prior_weight: float | None = None,
    ) -> tuple[Problem, Learned]:
        """Return a problem and what was learned from it, ready to predict as a candidate does."""
        weight = self._prior_weight if prior_weight is None else prior_weight
        preset = replace(problem.preset, prior_weight=weight)
        unary = learned.unary.reweighted("prior", weight)
        if correction:
            costs = correction * self.offsets + [preset.offsets.get(n, 0) for n in self._classes]
            preset = replace(preset, offsets=dict(zip(self._classes, costs.tolist(), strict=True)))
            term = cast(OffsetTerm, preset.unary().terms["offsets"])
            term = replace(term, class_costs=costs.astype(np.float32))
            unary = unary.with_terms({"offsets": term})
        calibration = learned.calibration * alpha[0] / self._alpha[0]
        if preset.calibrates:  # the candidate's costs may be on another scale
            fold, offsets = self._folds[0], self._crossed[0]
            usual = fold.sharpness(self._alpha, self._prior_weight, 0 * offsets)
            calibration *= fold.sharpness(alpha, weight, correction * offsets) / usual
        tuned = replace(learned, unary=unary, calibration=float(calibration))
        return replace(problem, preset=preset), tuned

    def _overlaps(
        self, alpha: np.ndarray, correction: float = 0, prior_weight: float | None = None
    ) -> np.ndarray:
        weight = self._prior_weight if prior_weight is None else prior_weight
        pairs = zip(self._folds, self._crossed, strict=True)
        return np.concatenate([fold.overlaps(alpha, weight, correction * o) for fold, o in pairs])

    def _scores(self, overlaps: np.ndarray) -> np.ndarray:
        with serial_blas():
            totals = np.tensordot(self._resamples, overlaps[..., self._present], 1)
        return overlap_score(totals, iou_weight=1)

    def _matching_offsets(self, folds: Sequence[Fold]) -> np.ndarray:
        """Raise the cost of each class that is predicted too often, and lower the others'."""
        offsets = np.zeros(len(self._classes))
        for _ in range(_N_STEPS):
            overlaps = np.concatenate(
                [f.overlaps(self._alpha, self._prior_weight, offsets) for f in folds]
            )
            informed, predicted, _ = overlaps.sum(axis=0) + _LEAST_AREA
            offsets += _STEP * np.log(predicted / informed).clip(-1, 1)
            # A ratio that rests on a few photos is mostly noise, so it is shrunk by its variance.
            errors = (overlaps[:, 1] - overlaps[:, 0]) / ((informed + predicted) / 2)
            offsets /= 1 + _STEP * (errors**2).sum(axis=0)
        return offsets - np.median(offsets)
