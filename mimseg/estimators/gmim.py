"""The Generalised Multi-Image Model, which chooses its own weights."""

from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ..learning import ExpectedAgreement, Problem, Trace, search, split
from ..learning.ucb import STRATEGIES
from ..runtime.cache import named_folder
from ..runtime.checks import check_choice, check_number
from ..runtime.progress_bars import progress
from . import parameters
from .mim import MIM


@dataclass(eq=False, repr=False, kw_only=True)
class GMIM(MIM, kind="gmim"):
    """Learn pixel masks from image tags, with alpha chosen by expected agreement.

    The photos are split in two. A good alpha is one under which the labels that one half predicts
    for the other agree with those that the other infers from its own tags.

    It has the parameters, attributes and methods of `mimseg.MIM`, and those below. Giving `alpha`
    skips the search for it. `appearance` may be a list, from which agreement picks one.

    Parameters
    ----------
    n_candidates : int, default 32
        The most values of alpha to try. The time of the search grows in proportion.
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
        The `alphas` tried and their `scores`. It is empty if fewer than two photos have tags.
        `mimseg.plot.search_trace` draws it.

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
        """Return the appearance model's problem and the alpha on which two halves agree best."""
        problems = [problem]
        for choice in self._appearances()[1:]:
            model = parameters.as_appearance(choice)
            problems.append(problem.with_appearance(model, rng, self.n_jobs))
        halves = split(problem.constraints.tags, rng, self.search_images)
        if not len(halves[1]):
            return problem, alpha, {"search_": Trace(np.empty((0, len(alpha))), np.empty(0))}
        n_candidates = self.n_candidates if self.alpha is None else 1
        with progress("choosing alpha", n_candidates, self.verbose) as advance:
            # One round is enough to rank candidates, if the tag model gives a good start.
            n_rounds = 1 if problem.preset.tag_loss else problem.preset.n_rounds
            quick = replace(problem, preset=replace(problem.preset, n_rounds=n_rounds))
            score = ExpectedAgreement.of(quick, halves, rng, self.n_jobs)
            if len(problems) > 1:
                pairs = [(each, score.with_appearance_of(each)) for each in problems]
                problem, score = max(pairs, key=lambda pair: pair[1](alpha))
            if self.alpha is None:
                trace = search(
                    score.cached_in(named_folder(self.cache_dir)),
                    len(alpha) - 1,
                    n_candidates,
                    strategy=self.strategy,
                    kappa=self.kappa,
                    max_seconds=self.max_seconds,
                    random_state=rng,
                    n_jobs=self.n_jobs,
                    on_batch=lambda size, best: advance(size, f"agreement {best:.3f}"),
                )
            else:
                trace = Trace(alpha[None], np.array([score(alpha)]))
                advance()
        return problem, trace.alphas[trace.best], {"search_": trace}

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
