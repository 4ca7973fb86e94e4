"""The Generalised Multi-Image Model, which chooses its own settings."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..learning import (
    CrossValidation,
    ExpectedAgreement,
    Learned,
    Preset,
    Problem,
    Trace,
    held_out_folds,
    search,
    split,
)
from ..learning.ucb import STRATEGIES, Span
from ..runtime.cache import named_folder
from ..runtime.checks import check_choice, check_number
from ..runtime.progress_bars import progress
from . import parameters
from .mim import MIM

#: The most by which the search scales smoothing in prediction, either way.
REACH = 2.0


@dataclass(eq=False, repr=False, kw_only=True)
class GMIM(MIM, kind="gmim"):
    """Learn pixel masks from image tags, with settings that are chosen on held-out photos.

    It infers the same training masks as `mimseg.MIM`. A model that is fitted to most of them then
    predicts the other photos. Under good settings, it gives them the same labels whether or not it
    is told their tags, boxes, points and masks. The search covers alpha, the weight of the prior,
    and the room that each class gets. The defaults stay unless a candidate beats them by more than
    the noise.

    With ``preset="paper"`` it follows the paper: it searches alpha alone, before learning, for the
    highest expected agreement between two halves of the photos.

    It has the parameters, attributes and methods of `mimseg.MIM`, and those below. Giving `alpha`
    skips the search. `appearance` may be a list, from which agreement picks one.

    Parameters
    ----------
    n_candidates : int, default 32
        The most candidates to try. The time of the search grows in proportion.
    max_seconds : float, optional
        Stop the search after this long. The result then depends on the machine.
    strategy : {"gp", "random", "grid"}, default "gp"
        "gp" is GP-UCB; the others are there to compare it with.
    kappa : float, default 1.0
        GP-UCB tries the candidate with the highest mean + `kappa` x standard deviation. Raise it
        to explore more.
    search_images : int or None, default 600
        The most photos to score candidates on; None for all. Raise it if there are hundreds of
        classes.

    Attributes
    ----------
    search_ : mimseg.learning.Trace
        The candidates and their `scores`; its `summary()` says what was chosen. It is empty if
        `alpha` is given, or fewer than two photos have tags. `mimseg.plot.search_trace` draws it.

    References
    ----------
    .. [1] A. Vezhnevets, V. Ferrari and J. M. Buhmann, "Weakly Supervised Structured Output
       Learning for Semantic Segmentation", CVPR 2012.

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(20, 0, size=(48, 64))
    >>> model = mimseg.GMIM("classical", n_candidates=4, random_state=0, verbose=False)
    >>> model.fit(data.images, data.tags).search_.alphas.shape
    (4, 7)
    """

    n_candidates: int = 32
    max_seconds: float | None = None
    strategy: str = "gp"
    kappa: float = 1.0
    search_images: int | None = 600

    if TYPE_CHECKING:  # a fitted attribute, not a parameter
        search_: Trace = field(init=False)

    def select(
        self, problem: Problem, alpha: np.ndarray, rng: np.random.Generator
    ) -> tuple[Problem, np.ndarray, dict[str, Any]]:
        """Return the appearance model, and the paper's alpha, on which two halves agree best."""
        searches = self.alpha is None and _is_published(problem.preset)
        unsearched = {"search_": Trace(np.empty((0, len(alpha))), np.empty(0))}
        if not searches and len(self._appearances()) == 1:
            return problem, alpha, unsearched
        if not len((halves := split(problem.constraints.tags, rng, self.search_images))[1]):
            return problem, alpha, unsearched
        score = ExpectedAgreement.of(problem, halves, rng, self.n_jobs)
        problem, score = self._with_best_appearance(problem, score, alpha, rng)
        if not searches:
            return problem, alpha, unsearched
        trace = self._search(score.cached_in(named_folder(self.cache_dir)), alpha, rng)
        return problem, trace.alphas[trace.best], self._announced(trace)

    def tune(
        self, problem: Problem, learned: Learned, alpha: np.ndarray, rng: np.random.Generator
    ) -> tuple[Problem, Learned, np.ndarray, dict[str, Any]]:
        """Return the model under the settings that predict held-out photos best."""
        if self.alpha is not None or _is_published(problem.preset):
            return problem, learned, alpha, {}
        with progress("holding out photos", 1, self.verbose) as advance:
            folds = held_out_folds(problem, learned, alpha, rng, self.search_images, self.n_jobs)
            score = CrossValidation(problem, folds, rng, self.n_jobs) if folds else None
            advance()
        if score is None:
            return problem, learned, alpha, {}
        trace = self._search(score, alpha, rng, settings=self.spans(problem.preset), reach=REACH)
        trace = score.judged(trace)
        alpha, settings = trace.alphas[trace.best], trace.settings_of(trace.best)
        if trace.best:
            problem, learned = score.applied(problem, learned, alpha, **settings)
        return problem, learned, alpha, self._announced(trace)

    def spans(self, preset: Preset) -> dict[str, Span]:
        """Return the least, default and greatest value of each setting beside alpha."""
        prior = preset.prior_weight
        spans: dict[str, Span] = {"prior_weight": (prior / 4, prior, prior * 3)} if prior else {}
        # A balance that is given says how much room each class should get.
        return spans | {"correction": (0, 0, 1)} if self.balance is None else spans

    def _search(
        self, score: Callable[..., float], alpha: np.ndarray, rng: np.random.Generator, **space: Any
    ) -> Trace:
        with progress("choosing settings", self.n_candidates, self.verbose) as advance:
            return search(
                score,
                len(alpha) - 1,
                self.n_candidates,
                strategy=self.strategy,
                kappa=self.kappa,
                max_seconds=self.max_seconds,
                random_state=rng,
                n_jobs=self.n_jobs,
                on_batch=lambda size, best: advance(size, f"agreement {best:.3f}"),
                **space,
            )

    def _announced(self, trace: Trace) -> dict[str, Any]:
        if self.verbose:
            print(trace.summary(), file=sys.stderr)
        return {"search_": trace}

    def _training_alpha(self) -> np.ndarray:
        tuned = len(self.search_.scores) and not _is_published(self.preset_)
        return self.search_.alphas[0] if tuned else self.alpha_

    def _with_best_appearance(
        self,
        problem: Problem,
        score: ExpectedAgreement,
        alpha: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[Problem, ExpectedAgreement]:
        """Return the problem and the agreement of whichever appearance model agrees best."""
        pairs = [(problem, score)]
        for choice in self._appearances()[1:]:
            other = problem.with_appearance(parameters.as_appearance(choice), rng, self.n_jobs)
            pairs.append((other, score.with_appearance_of(other)))
        return max(pairs, key=lambda pair: pair[1](alpha)) if len(pairs) > 1 else pairs[0]

    def _appearances(self) -> list[Any]:
        several = isinstance(self.appearance, list | tuple) and self.appearance
        return list(self.appearance) if several else [self.appearance]

    def _checked_parameters(self) -> dict[str, Any]:
        check_choice("strategy", self.strategy, STRATEGIES)
        check_number("n_candidates", self.n_candidates, Integral, 1)
        check_number("kappa", self.kappa, Real, 0)
        if self.max_seconds is not None:
            check_number("max_seconds", self.max_seconds, Real, 0)
        if self.search_images is not None:
            check_number("search_images", self.search_images, Integral, 2)
        first, *others = self._appearances()
        for choice in others:
            parameters.as_appearance(choice)
        parameters.check(given := self.get_params(deep=False) | {"appearance": first})
        return given


def _is_published(preset: Preset) -> bool:
    """Return whether the labels start at random. Alpha then decides what is learned at all."""
    return preset.tag_loss is None
