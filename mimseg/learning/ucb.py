"""The search for alpha and other settings: GP-UCB, and random and grid search as peers."""

import itertools
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..runtime.clusters import share, spread
from ..runtime.stages import Stage
from ..runtime.threads import serial_blas

STRATEGIES = ("gp", "random", "grid")
BATCH = 4  # candidates proposed together, whatever the number of threads

_MAX_RATIO = 16.0  # the pairwise terms weigh from 1/16 to 16 times the unary ones
_MAX_PREFERENCE = 50.0  # the most that one metric may outweigh another
_N_PROPOSALS = 1000
_NOISE = 0.005  # smaller gains in agreement say nothing about accuracy

#: A setting's least, default and greatest value.
Span = tuple[float, float, float]

# What a lower and a higher value of each setting do.
_EFFECTS = {
    "alpha": ("smoother masks", "less smoothing"),
    "prior_weight": ("less trust in the look of the whole photo", "more trust in the whole photo"),
}
_N_NAMED = 3  # the most classes that a summary names as gaining room, and as losing it


@dataclass
class Trace(Stage, kind="trace"):
    """The candidates of a search, in the order in which they were tried.

    Attributes
    ----------
    alphas : (n, K + 1) float64
    scores : (n,) float64
    settings_tried : dict of (n,) float64
        The other settings of each candidate, by name.
    gain : float or None
        The lead of the best candidate over the first, if its noise was measured.
    noise : float
        The least lead that counts.
    offsets : dict of float
        The cost for each class that the setting `correction` applies a share of.
    """

    alphas: np.ndarray
    scores: np.ndarray
    settings_tried: dict[str, np.ndarray] = field(default_factory=dict)
    gain: float | None = None
    noise: float = _NOISE
    offsets: dict[str, float] = field(default_factory=dict)

    @property
    def best(self) -> int:
        """The index of the highest score, or 0, for the defaults, if its lead is mere noise."""
        gain = self.scores.max() - self.scores[0] if self.gain is None else self.gain
        return int(self.scores.argmax()) if gain > self.noise else 0

    def settings_of(self, index: int) -> dict[str, float]:
        """Return the settings of one candidate, other than alpha."""
        return {name: float(values[index]) for name, values in self.settings_tried.items()}

    def summary(self) -> str:
        """Say in a sentence what was chosen."""
        if len(self.scores) < 2:
            return "Kept the settings: there was nothing to compare them with."
        if not (best := self.best):
            n_others = len(self.scores) - 1
            return f"Kept the default settings: none of {n_others} others was clearly better."
        changes = [
            f"{self._effect(name, values[best] > values[0])} "
            f"({name} {values[best]:.2f}, not {values[0]:.2f})"
            for name, values in ({"alpha": self.alphas[:, 0]} | self.settings_tried).items()
            if abs(values[best] - values[0]) >= 0.01
        ]
        gain = self.scores[best] - self.scores[0] if self.gain is None else self.gain
        return (
            f"Chose {'; '.join(changes) or 'other weights for the metrics'}. Agreement on held-out "
            f"photos rose by {100 * gain:.1f} points, and {100 * self.noise:.1f} could be noise."
        )

    def _effect(self, name: str, raised: bool) -> str:
        if name != "correction":
            return _EFFECTS.get(name, ("less", "more"))[int(raised)]
        ranked = sorted(self.offsets, key=self.offsets.__getitem__)
        more = [each for each in ranked[:_N_NAMED] if self.offsets[each] < 0]
        less = [each for each in ranked[::-1][:_N_NAMED] if self.offsets[each] > 0]
        sides = (("more", more), ("less", less))
        return " and ".join(f"{how} room for {', '.join(names)}" for how, names in sides if names)


def to_alpha(point: np.ndarray, reach: float = _MAX_RATIO) -> np.ndarray:
    """Map the unit cube to alpha. Its centre is equal weights, and each axis is logarithmic."""
    mixture = _MAX_PREFERENCE ** point[1:]
    return np.append(1 / (1 + reach ** (1 - 2 * point[0])), mixture / mixture.sum())


def search(
    score: Callable[..., float],
    n_metrics: int,
    n_candidates: int = 32,
    *,
    settings: Mapping[str, Span] | None = None,
    reach: float = _MAX_RATIO,
    strategy: str = "gp",
    kappa: float = 1.0,
    max_seconds: float | None = None,
    random_state: int | np.random.Generator | None = None,
    n_jobs: int | None = -1,
    on_batch: Callable[[int, float], None] = lambda size, best: None,
) -> Trace:
    """Look for the alpha with the highest score. The first candidate is always the defaults.

    Parameters
    ----------
    score : callable
        From (K + 1,) alpha to a number. It is called from several threads.
    n_metrics : int
        K, the number of similarity metrics.
    n_candidates : int, default 32
        The most evaluations of `score`.
    settings : dict, optional
        More to search, which `score` takes by keyword: each name's least, default and greatest
        value. The default of alpha is equal weights.
    reach : float, default 16
        The pairwise terms weigh from 1 / `reach` to `reach` times the unary ones.
    strategy : {"gp", "random", "grid"}, default "gp"
        "gp" is GP-UCB; the others are there to compare it with.
    kappa : float, default 1.0
        GP-UCB tries the candidate with the highest mean + `kappa` x standard deviation. Raise it
        to explore more.
    max_seconds : float, optional
        No batch starts after this long.
    random_state : int or Generator, optional
    n_jobs : int or None, default -1
        How many candidates are scored at once. It does not affect the result.
    on_batch : callable, optional
        Is given the size of each batch, and the best score so far.

    Returns
    -------
    Trace

    References
    ----------
    .. [1] N. Srinivas, A. Krause, S. Kakade and M. Seeger, "Gaussian Process Optimization in the
       Bandit Setting: No Regret and Experimental Design", ICML 2010.

    Examples
    --------
    >>> trace = search(lambda alpha: -abs(alpha[0] - 0.3), 2, n_candidates=8, random_state=0)
    >>> bool(abs(trace.alphas[trace.best, 0] - 0.3) < 0.05)
    True
    """
    if strategy not in STRATEGIES:
        raise ValueError(f"strategy must be one of {STRATEGIES}, not {strategy!r}.")
    if n_candidates < 1:
        raise ValueError(f"n_candidates must be at least 1, not {n_candidates}.")
    rng, start = np.random.default_rng(random_state), time.monotonic()
    spans = dict(settings or {})
    origin = np.array([*[0.5] * (n_metrics + 1), *(_place(span) for span in spans.values())])
    n_probes = 2 * BATCH if spans else BATCH
    planned = _plan(strategy, origin, n_metrics, n_candidates, rng)
    shared, candidate = share(score), partial(_candidate, spans=spans, reach=reach)
    points, scores = np.empty((0, n_metrics + 1 + len(spans))), np.empty(0)
    # Alpha_0 and the settings matter more than the mixture of metrics.
    scales = np.concatenate([[0.3], np.ones(n_metrics), np.full(len(spans), 0.5)])
    with serial_blas():
        while True:
            size = min(BATCH, n_candidates - len(points))
            if strategy == "gp" and len(points) >= n_probes:
                proposals = _proposals(points, scores, scales, bool(spans), rng)
                batch = _upper_confidence(points, scores, scales, proposals, size, kappa)
            else:
                batch = list(itertools.islice(planned, size))
            found = list(spread(_call, shared, (candidate(p) for p in batch), n_jobs))
            if not np.isfinite(found).all():
                raise ValueError(f"score must return finite numbers, not {found}.")
            points, scores = np.vstack([points, *batch]), np.append(scores, found)
            on_batch(size, scores.max())
            late = max_seconds is not None and time.monotonic() - start >= max_seconds
            if late or len(points) == n_candidates:
                alphas, tried = zip(*(candidate(point) for point in points), strict=True)
                columns = {name: np.array([each[name] for each in tried]) for name in spans}
                return Trace(np.array(alphas), scores, columns)


def _place(span: Span) -> float:
    """Return where a setting's default lies on its axis: at an end, or else in the middle."""
    low, default, high = span
    return 0 if default == low else 1 if default == high else 0.5


def _candidate(
    point: np.ndarray, spans: dict[str, Span], reach: float
) -> tuple[np.ndarray, dict[str, float]]:
    """Map the unit cube to alpha and the settings."""
    n = len(point) - len(spans)
    values = (
        float(np.interp(x, (0, _place(span), 1), span))
        for x, span in zip(point[n:], spans.values(), strict=True)
    )
    return to_alpha(point[:n], reach), dict(zip(spans, values, strict=True))


def _call(score: Callable[..., float], candidate: tuple[np.ndarray, dict[str, float]]) -> float:
    return score(candidate[0], **candidate[1])


def _plan(
    strategy: str, origin: np.ndarray, n_metrics: int, budget: int, rng: np.random.Generator
) -> Iterator:
    """Yield the candidates that do not depend on scores, starting with the defaults."""
    centre, defaults = np.split(origin, [n_metrics + 1])
    yield origin
    if strategy == "grid":  # values of alpha_0, with equal metrics and with each nearly alone
        mixtures = [centre[1:], *np.eye(n_metrics)]
        # An even number of values, so that the centre is not repeated.
        n_balances = 2 * -(-(budget - 1) // (2 * len(mixtures)))
        for mixture, step in itertools.product(mixtures, range(n_balances)):
            yield np.hstack([(step + 0.5) / n_balances, mixture, defaults])
    elif strategy == "gp" and len(defaults):  # each setting alone, one way and then the other
        axes = [*range(len(centre), len(origin)), 0]
        for end, axis in itertools.product((1, 0), axes):
            if origin[axis] != end:
                probe = origin.copy()
                probe[axis] = 0.8 * end + 0.2 * origin[axis]
                yield probe
    elif strategy == "gp":  # alpha_0 matters most, so it is probed first
        for balance in (0.15, 0.35, 0.7):
            yield np.append(balance, rng.random(n_metrics))
    while True:
        yield rng.random(len(origin))


def _proposals(
    points: np.ndarray, scores: np.ndarray, scales: np.ndarray, few: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return points around the three leaders, and others from anywhere.

    With `few`, each differs from its leader along a few axes only. The settings that do not matter
    then keep their defaults.
    """
    leaders = points[np.argsort(-scores, kind="stable")[rng.integers(3, size=_N_PROPOSALS)]]
    steps = rng.normal(size=leaders.shape) * scales * rng.uniform(0, 0.4, (_N_PROPOSALS, 1))
    if not few:
        return np.vstack([(leaders + steps).clip(0, 1), rng.random(leaders.shape)])
    moved = (leaders + 2 * steps * (rng.random(leaders.shape) < 1.5 / len(scales))).clip(0, 1)
    return moved[(moved[:, None] != points).any(axis=2).all(axis=1)]


def _upper_confidence(
    points: np.ndarray,
    scores: np.ndarray,
    scales: np.ndarray,
    proposals: np.ndarray,
    size: int,
    kappa: float,
) -> list[np.ndarray]:
    """Propose a batch. Each pick is assumed to score as predicted, so the next lies elsewhere."""
    from skopt.acquisition import gaussian_lcb
    from skopt.learning import GaussianProcessRegressor
    from skopt.learning.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    # The worst scores are clipped, or they would swamp the differences among the best.
    losses = -np.maximum(scores, np.quantile(scores, 0.2))
    losses = (losses - losses.mean()) / (losses.std() or 1)
    kernel = ConstantKernel(1, (0.3, 5)) * RBF(scales, (0.15, 3)) + WhiteKernel(0.03, (1e-3, 0.5))
    batch: list[np.ndarray] = []
    with warnings.catch_warnings(action="ignore"):  # a length scale at its bound is no fault
        kernel = GaussianProcessRegressor(kernel, random_state=0).fit(points, losses).kernel_
        for _ in range(size):
            process = GaussianProcessRegressor(kernel, optimizer=None).fit(points, losses)
            pick = int(gaussian_lcb(proposals, process, kappa).argmin())
            batch.append(proposals[pick])
            points = np.vstack([points, proposals[pick]])
            losses = np.append(losses, process.predict(points[-1:]))
            proposals = np.delete(proposals, pick, axis=0)
    return batch
