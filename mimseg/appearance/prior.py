"""The image-level prior: which tags a photo has, judging by the training photos like it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import expit

from .._parallel import blocks, serial_blas, thread_map
from .._rounding import to_bytes
from ..features.vocabulary import unit

_MAX_LANDMARKS = 2000
_RIDGE = 0.1
_BLOCK = 192
# Where the calibration starts, and stays if there are too few photos to say otherwise.
_USUAL_CALIBRATION = np.array([4.0, 1.0, 1.0, -1.0])


@dataclass
class TagPrior:
    """Kernel ridge regression from image descriptors to tags, calibrated on held-out photos.

    Attributes
    ----------
    mean : (G,) float32
    landmarks : (M, G) int8
        Descriptors of at most 2,000 training photos, less the mean; only their direction counts.
    images : (M,) int
        Which photos those are, in rising order.
    weights : (M, C) float32
    frequencies : (C,) float32
    calibration : (4,) float64
    """

    mean: np.ndarray
    landmarks: np.ndarray
    images: np.ndarray
    weights: np.ndarray
    frequencies: np.ndarray
    calibration: np.ndarray

    @classmethod
    def fit(
        cls,
        descriptors: np.ndarray,
        tags: np.ndarray,
        known: np.ndarray,
        rng: np.random.Generator,
        n_jobs: int | None = -1,
    ) -> tuple["TagPrior", np.ndarray]:
        """Learn from (n, G) descriptors and (n, C) tags, where (n,) `known` is true.

        Returns
        -------
        prior : TagPrior
        held_out : (n, C) float32
            Each photo's tag probabilities, as predicted from the other photos.
        """
        known = known if known.any() else ~known
        images = np.sort(rng.permutation(np.flatnonzero(known))[:_MAX_LANDMARKS])
        mean = descriptors[images].mean(axis=0)
        landmarks = to_bytes((descriptors[images] - mean).astype(np.float32, copy=False))
        frequencies = ((tags[known].sum(axis=0) + 0.5) / (known.sum() + 1)).astype(np.float32)
        prior = cls(mean, landmarks, images, np.empty(0), frequencies, np.empty(0))
        kernel = prior.similarities(descriptors, n_jobs).astype(np.float64)
        with serial_blas():
            targets = tags[known] - frequencies
            weights, left_out = _ridge(kernel[known], kernel[images], targets)
            estimates = kernel @ weights
            estimates[known] = left_out
            prior.weights = weights.astype(np.float32)
            prior.calibration = _logistic(prior._evidence(left_out), tags[known])
            return prior, prior._calibrated(estimates)

    def similarities(self, descriptors: np.ndarray, n_jobs: int | None = -1) -> np.ndarray:
        """Return the kernel between (n, G) descriptors and the landmarks, (n, M)."""
        directions = self._directions

        def compare(rows: slice) -> np.ndarray:
            return np.exp(unit(descriptors[rows] - self.mean) @ directions.T - 1)

        return np.concatenate(thread_map(compare, blocks(len(descriptors), _BLOCK), n_jobs))

    def probabilities(self, similarities: np.ndarray) -> np.ndarray:
        """Return the probability of each tag, (n, C), from the result of `similarities`."""
        with serial_blas():
            return self._calibrated(similarities @ self.weights)

    @cached_property
    def _directions(self) -> np.ndarray:
        return unit(self.landmarks.astype(np.float32))

    def _evidence(self, estimates: np.ndarray) -> np.ndarray:
        spread = np.sqrt(self.frequencies * (1 - self.frequencies))
        odds = np.log(self.frequencies / (1 - self.frequencies))
        return np.stack(np.broadcast_arrays(estimates, estimates / spread, odds, 1.0), axis=-1)

    def _calibrated(self, estimates: np.ndarray) -> np.ndarray:
        return expit(self._evidence(estimates) @ self.calibration).astype(np.float32)


def _ridge(kernel: np.ndarray, among: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Regress on the landmarks; return the weights and the leave-one-out estimates."""
    system = kernel.T @ kernel + _RIDGE * among + 1e-4 * np.eye(len(among))
    factor = linalg.cholesky(system, lower=True, check_finite=False)
    whitened = linalg.solve_triangular(factor, kernel.T, lower=True, check_finite=False)
    projected = whitened @ targets
    leverage = np.einsum("mn,mn->n", whitened, whitened)[:, None]
    left_out = (whitened.T @ projected - leverage * targets) / (1 - leverage)
    return linalg.solve_triangular(factor.T, projected, check_finite=False), left_out


def _logistic(evidence: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Fit a logistic regression that is shrunk towards the usual calibration."""
    from scipy.optimize import minimize

    x, y = evidence.reshape(-1, evidence.shape[-1]), outcomes.ravel()

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, offset = x @ weights, weights - _USUAL_CALIBRATION
        value = np.logaddexp(0, logits).sum() - logits @ y + offset @ offset / 2
        return value, (expit(logits) - y) @ x + offset

    return minimize(loss, _USUAL_CALIBRATION, jac=True, method="L-BFGS-B").x
