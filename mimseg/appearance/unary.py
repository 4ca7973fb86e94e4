"""The unary part of the energy: a weighted sum of terms, the same in training and prediction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np
from scipy import sparse

from ..features import Corpus
from ..runtime.stages import Stage
from ..supervision import Constraints
from .candidates import Candidates

#: The first labelling of the training images, the later rounds, and new images.
Phase = Literal["start", "training", "prediction"]


@dataclass(kw_only=True)
class Term(Stage, ABC):
    """One cue about the label of a superpixel. Subclass it, and pass it in ``terms=``.

    Only `costs` is required. Methods return new terms and never change their own, since threads
    share one. A term with a `kind` is saved with the model, arrays included.

    Attributes
    ----------
    weights : dict
        The term's weight at the "start", in "training" and in "prediction"; 1 by default. It is
        left out of a phase that is missing.
    follows_labels : bool
        Whether the term learns from the current labels, through `prepare` and `refit`, in place
        of learning once from the supervision, through `fit`. Such a term has no say at the start.

    Examples
    --------
    >>> from dataclasses import dataclass, replace
    >>> @dataclass
    ... class SkyIsUp(Term, kind="example.sky_is_up"):
    ...     is_sky: np.ndarray | None = None
    ...
    ...     def fit(self, corpus, constraints, rng, n_jobs):
    ...         return replace(self, is_sky=np.array(constraints.classes) == "sky")
    ...
    ...     def costs(self, candidates, n_jobs):
    ...         depth = candidates.per_superpixel(candidates.corpus.column("y"))
    ...         return 4 * depth * candidates.per_class(self.is_sky)
    >>> SkyIsUp(weights={"start": 1.0}).weights
    {'start': 1.0}
    """

    weights: dict[Phase, float] = field(
        default_factory=lambda: {"start": 1.0, "training": 1.0, "prediction": 1.0}
    )
    follows_labels: ClassVar[bool] = False

    def fit(
        self, corpus: Corpus, constraints: Constraints, rng: np.random.Generator, n_jobs: int | None
    ) -> Self:
        """Learn from the supervision, forgetting anything learned before."""
        return self

    def prepare(self, corpus: Corpus, rng: np.random.Generator, n_jobs: int | None) -> Self:
        """Learn what `refit` needs and that depends on no label, such as how to scale inputs."""
        return self

    def refit(
        self,
        candidates: Candidates,
        targets: sparse.csr_array,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> Self:
        """Learn from (N, C) targets: each superpixel's area times its soft or hard label."""
        return self

    @abstractmethod
    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate, on the scale of a negative log-probability."""


@dataclass
class Unary(Stage, kind="unary"):
    """The list of terms whose weighted sum is the unary cost.

    Attributes
    ----------
    terms : dict of Term
        By name, in the order in which they are added up.
    """

    terms: dict[str, Term]

    def with_terms(self, terms: dict[str, Term]) -> Unary:
        """Return a copy in which the terms of these names are replaced."""
        return replace(self, terms=self.terms | terms)

    def reweighted(self, name: str, weight: float) -> Unary:
        """Return a copy in which one term has this weight in all of its phases."""
        term = self.terms[name]
        return self.with_terms({name: replace(term, weights=dict.fromkeys(term.weights, weight))})

    def prepare(self, corpus: Corpus, rng: np.random.Generator, n_jobs: int | None) -> Unary:
        """Prepare the terms that follow the labels."""
        followers = {name: term for name, term in self.terms.items() if term.follows_labels}
        return self.with_terms(
            {n: term.prepare(corpus, rng, n_jobs) for n, term in followers.items()}
        )

    def refit(
        self,
        candidates: Candidates,
        targets: sparse.csr_array,
        rng: np.random.Generator,
        n_jobs: int | None,
        *,
        final: bool = False,
    ) -> Unary:
        """Refit the terms that follow the labels.

        Those with a say in training are refitted in each round. Those that serve only prediction
        are refitted once, to the `final` labels.
        """
        return self.with_terms(
            {
                name: term.refit(candidates.for_term(name), targets, rng, n_jobs)
                for name, term in self.terms.items()
                if term.follows_labels and final != bool(term.weights.get("training"))
            }
        )

    def costs(self, candidates: Candidates, phase: Phase, n_jobs: int | None) -> np.ndarray:
        """Return the weighted sum of the terms, as float32 of ``candidates.shape``."""
        total = np.zeros(candidates.shape, np.float32)
        for name, term in self.terms.items():
            if (weight := term.weights.get(phase)) and not (
                phase == "start" and term.follows_labels
            ):
                total += weight * self.costs_of(name, candidates, n_jobs)
        return total

    def costs_of(self, name: str, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return one term's costs, unweighted. Unless it follows the labels, they are kept."""
        term, own = self.terms[name], candidates.for_term(name)

        def compute() -> np.ndarray:
            costs = np.asarray(term.costs(own, n_jobs), np.float32)
            sides = zip(costs.shape[::-1], own.shape[::-1], strict=False)
            fits = costs.ndim <= len(own.shape) and all(n in (1, wanted) for n, wanted in sides)
            if not (fits and np.isfinite(costs).all()):
                raise ValueError(
                    f"{type(term).__name__}.costs must return finite numbers of shape {own.shape}, "
                    f"as the per_* methods of the candidates do; it returned shape {costs.shape}."
                )
            return costs

        return compute() if term.follows_labels else own.once("costs", compute)
