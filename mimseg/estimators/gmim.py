"""The Generalised Multi-Image Model, which chooses its own settings."""

import sys
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..learning import ExpectedAgreement, Problem, Trace, search, split
from ..learning.ucb import STRATEGIES, Span
from ..runtime.cache import named_folder
from ..runtime.checks import check_choice, check_number
from ..runtime.progress_bars import progress
from ..runtime.threads import thread_map
from . import parameters
from .mim import MIM

_STANDARD_ERRORS = 2  # how far a candidate must lead the defaults


@dataclass(eq=False, repr=False, kw_only=True)
class GMIM(MIM, kind="gmim"):
    """Learn pixel masks from image tags, with settings chosen by expected agreement.

    The photos are split in two. Under good settings, the labels that one half predicts for the
    other agree with those that the other has from its own tags, boxes, points and masks. The search
    covers alpha, the weight of the prior, `balance`, and how much is left to the background; with
    ``preset="paper"``, alpha alone. The defaults stay unless the best candidate beats them again on
    new halves, by more than the noise.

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
        The most photos to search on; None for all. Raise it if there are hundreds of classes.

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
        """Return the problem and the alpha on which two halves agree best."""
        halves = split(problem.constraints.tags, rng, self.search_images)
        unsearched = {"search_": Trace(np.empty((0, len(alpha))), np.empty(0))}
        if not len(halves[1]) or (self.alpha is not None and len(self._appearances()) == 1):
            return problem, alpha, unsearched
        # The published method starts from random labels, so no default is worth holding on to.
        published = problem.preset.tag_loss is None
        n_candidates = self.n_candidates if self.alpha is None else 1
        with progress("choosing settings", n_candidates, self.verbose) as advance:
            score = ExpectedAgreement.of(problem, halves, rng, self.n_jobs)
            problem, score = self._with_best_appearance(problem, score, alpha, rng)
            if self.alpha is not None:
                return problem, alpha, unsearched
            if not published:
                score = score.anchored(alpha, self.n_jobs)
            trace = search(
                score.cached_in(named_folder(self.cache_dir)),
                len(alpha) - 1,
                n_candidates,
                settings={} if published else self.spans(problem),
                strategy=self.strategy,
                kappa=self.kappa,
                max_seconds=self.max_seconds,
                random_state=rng,
                n_jobs=self.n_jobs,
                on_batch=lambda size, best: advance(size, f"agreement {best:.3f}"),
            )
            if not published and trace.scores.argmax():
                trace = self._confirmed(trace, problem, rng)
        if self.verbose:
            print(trace.summary(), file=sys.stderr)
        chosen = problem.with_settings(None, **trace.settings_of(trace.best))
        return chosen, trace.alphas[trace.best], {"search_": trace}

    def spans(self, problem: Problem) -> dict[str, Span]:
        """Return the least, default and greatest value of each setting that is searched."""
        preset = problem.preset
        prior, balance = preset.prior_weight, preset.balance
        spans = {"prior_weight": (prior / 4, prior, prior * 3)}
        if self.balance is None:
            spans["balance"] = max(balance - 0.4, 0), balance, min(balance + 0.4, 1)
        if preset.figure is not None and problem.constraints.background >= 0:
            level = preset.figure.level
            spans["level"] = level - 0.12, level, level + 0.12
        return spans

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

    def _confirmed(self, trace: Trace, problem: Problem, rng: np.random.Generator) -> Trace:
        """Compare the leader with the defaults on new halves: the best of many is partly luck."""
        halves = split(problem.constraints.tags, rng, self.search_images)
        score = ExpectedAgreement.of(problem, halves, rng, self.n_jobs)
        score = score.anchored(trace.alphas[0], self.n_jobs)
        leader, default = thread_map(
            lambda k: score.overlaps(trace.alphas[k], **trace.settings_of(k)),
            (int(trace.scores.argmax()), 0),
            self.n_jobs,
        )
        gain, error = score.lead(leader, default, rng)
        return replace(trace, gain=gain, noise=_STANDARD_ERRORS * error)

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
