"""The image-level prior: which tags a photo has, judging by the training photos like it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import expit

from ..features.projection import to_bytes, unit
from ..runtime.stages import Stage
from ..runtime.threads import blocks, serial_blas, thread_map

_MAX_LANDMARKS = 2000
_RIDGE = 0.1
_BLOCK = 192
# Where the calibration starts, and stays if there are too few photos to say otherwise.
_USUAL_CALIBRATION = np.array([4.0, 1.0, 1.0, -1.0])


@dataclass
class TagPrior(Stage, kind="tag_prior"):
    """Kernel ridge regression from image descriptors to tags, calibrated on held-out photos.

    Attributes
    ----------
    mean : (G,) float32
    landmarks : (M, G) int8
        The descriptors of at most 2,000 training photos, centred. New photos are compared with
        these by cosine, so only their direction is kept.
    images : (M,) int
        Which photos those are, in rising order.
    weights : (M, C) float32
    frequencies : (C,) float32
        The share of the photos that have each tag.
    calibration : (4,) float64
        The logistic regression that turns estimates into probabilities, shared by all tags.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> descriptors = rng.normal(size=(60, 8)).astype(np.float32)
    >>> tags = descriptors[:, :2] > 0
    >>> prior, held_out = TagPrior.fit(descriptors, tags, np.ones(60, bool), rng)
    >>> bool(((held_out > 0.5) == tags).mean() > 0.8)
    True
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
    ) -> tuple[TagPrior, np.ndarray]:
        """Learn from (n, G) descriptors and (n, C) tags, where (n,) `known` is true.

        Returns
        -------
        prior : TagPrior
        held_out : (n, C) float32
            Each photo's tag probabilities, as predicted from the other photos.
        """
        return TagRegression(descriptors, known, rng, n_jobs).fit(tags)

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
        """Return the four inputs of the calibration for (n, C) estimates, as (n, C, 4)."""
        spread = np.sqrt(self.frequencies * (1 - self.frequencies))
        odds = np.log(self.frequencies / (1 - self.frequencies))
        return np.stack(np.broadcast_arrays(estimates, estimates / spread, odds, 1.0), axis=-1)

    def _calibrated(self, estimates: np.ndarray) -> np.ndarray:
        return expit(self._evidence(estimates) @ self.calibration).astype(np.float32)


class TagRegression:
    """The factorised kernel behind `TagPrior.fit`, to fit several sets of tags to the photos."""

    def __init__(
        self,
        descriptors: np.ndarray,
        known: np.ndarray,
        rng: np.random.Generator,
        n_jobs: int | None = -1,
    ) -> None:
        self._known = known if known.any() else ~known
        images = np.sort(rng.permutation(np.flatnonzero(self._known))[:_MAX_LANDMARKS])
        mean = descriptors[images].mean(axis=0)
        landmarks = to_bytes((descriptors[images] - mean).astype(np.float32, copy=False))
        self._unfitted = TagPrior(mean, landmarks, images, *np.empty((3, 0)))
        self._kernel = self._unfitted.similarities(descriptors, n_jobs)
        with serial_blas():
            # Not rows of the kernel above, which compares photos with rounded landmarks: that is
            # not symmetric, and can fail to factorise when descriptors have few dimensions.
            directions = self._unfitted._directions
            among = np.exp(directions @ directions.T - 1)
            self._ridge = _Ridge(self._kernel[self._known], among)

    def fit(self, tags: np.ndarray) -> tuple[TagPrior, np.ndarray]:
        """Return the prior for (n, C) tags, and each photo's held-out probabilities."""
        tags = tags[self._known]
        frequencies = ((tags.sum(axis=0) + 0.5) / (len(tags) + 1)).astype(np.float32)
        with serial_blas():
            weights, left_out = self._ridge.solve(tags - frequencies)
            prior = replace(
                self._unfitted, weights=weights.astype(np.float32), frequencies=frequencies
            )
            prior.calibration = _logistic(prior._evidence(left_out), tags)
            estimates = self._kernel @ prior.weights
            estimates[self._known] = left_out
            return prior, prior._calibrated(estimates)


class _Ridge:
    """Regression on the landmarks, from the (n, M) kernel and the (M, M) one among them."""

    def __init__(self, kernel: np.ndarray, among: np.ndarray) -> None:
        kernel = kernel.astype(np.float64)
        system = kernel.T @ kernel + _RIDGE * among.astype(np.float64) + 1e-4 * np.eye(len(among))
        self._factor = linalg.cholesky(system, lower=True, check_finite=False)
        self._whitened = linalg.solve_triangular(
            self._factor, kernel.T, lower=True, overwrite_b=True, check_finite=False
        )

    def solve(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and the leave-one-out estimates."""
        projected = self._whitened @ targets
        leverage = np.einsum("mn,mn->n", self._whitened, self._whitened)[:, None]
        left_out = (self._whitened.T @ projected - leverage * targets) / (1 - leverage)
        return linalg.solve_triangular(self._factor.T, projected, check_finite=False), left_out


def _logistic(evidence: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Fit a logistic regression that is shrunk towards the usual calibration."""
    from scipy.optimize import minimize

    x, y = evidence.reshape(-1, evidence.shape[-1]), outcomes.ravel()

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, offset = x @ weights, weights - _USUAL_CALIBRATION
        value = np.logaddexp(0, logits).sum() - logits @ y + offset @ offset / 2
        return value, (expit(logits) - y) @ x + offset

    return minimize(loss, _USUAL_CALIBRATION, jac=True, method="L-BFGS-B").x
