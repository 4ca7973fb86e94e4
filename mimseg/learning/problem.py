"""The part of learning that depends on neither the labels nor alpha, and so is done once."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..appearance import Appearance, Candidates, Term, Unary
from ..features import Corpus
from ..graph import Potentials, link
from ..inference.blocks import BlockField
from ..inference.field import Field
from ..runtime.cache import Folder
from ..runtime.threads import thread_map
from ..supervision import Constraints
from .preset import Preset


@dataclass
class Problem:
    """A training set with its energy, ready for `learn` to run with any alpha.

    Attributes
    ----------
    corpus : Corpus
    constraints : Constraints
    preset : Preset
    unary : Unary
        Its terms have learned from the supervision, but not yet from any labels.
    candidates : Candidates
        The labels that each superpixel may take, with the costs that do not change.
    potentials : Potentials
    seed : int
        The seed of the rounds, so that every alpha meets the same random draws.
    solver : {"native", "pygco"}
    block_images : int
        The most images that are labelled in one graph cut.

    See Also
    --------
    mimseg.learning.learn : Has an example.
    """

    corpus: Corpus
    constraints: Constraints
    preset: Preset
    unary: Unary
    candidates: Candidates
    potentials: Potentials
    seed: int
    solver: str = "native"
    block_images: int = 4000

    @classmethod
    def prepare(
        cls,
        corpus: Corpus,
        constraints: Constraints,
        preset: Preset,
        rng: np.random.Generator,
        n_jobs: int | None = -1,
        *,
        cache_dir: Folder = None,
        solver: str = "native",
        block_images: int = 4000,
    ) -> Problem:
        """Link the superpixels, and let each unary term learn what it can before any labels."""

        def links(rng: np.random.Generator) -> Potentials:
            return link(corpus, _linking_tags(constraints), preset.linking, rng, n_jobs, cache_dir)

        fitted = _fit(corpus, constraints, preset.unary(), links, rng, n_jobs)
        fitted["unary"] = fitted["unary"].prepare(corpus, rng, n_jobs)
        return cls(preset=preset, solver=solver, block_images=block_images, **fitted)

    def take(self, images: np.ndarray, rng: np.random.Generator, n_jobs: int | None) -> Problem:
        """Return the problem of these images alone, which has seen no other image's tags."""
        rows = self.corpus.rows(images)
        corpus, constraints = self.corpus.take(images), self.constraints.take(images, rows)
        potentials = self.potentials.take(rows, len(self.corpus.areas))
        fitted = _fit(corpus, constraints, self.unary, lambda rng: potentials, rng, n_jobs)
        return replace(self, **fitted)

    def with_appearance(
        self, model: Appearance, rng: np.random.Generator, n_jobs: int | None
    ) -> Problem:
        """Return this problem with another appearance model."""
        preset = replace(self.preset, appearance=model)
        term = preset.unary().terms["appearance"].prepare(self.corpus, rng, n_jobs)
        return replace(self, preset=preset).with_term("appearance", term)

    def with_term(self, name: str, term: Term) -> Problem:
        """Return this problem with one term replaced by another that is fitted or prepared."""
        unary, candidates = self.unary.with_terms({name: term}), self.candidates.without_term(name)
        return replace(self, unary=unary, candidates=candidates)

    def content(self) -> list[Any]:
        """Return all that learning and prediction depend on, in a form that `digest` takes."""
        corpus, allowed = self.corpus, self.constraints.allowed
        return [
            [self.preset, self.unary, self.seed, self.solver, self.block_images],
            [corpus.offsets, corpus.descriptors, corpus.image_descriptors, corpus.areas],
            [allowed.indptr, allowed.indices, self.constraints.tags, self.constraints.complete],
            vars(self.potentials),
        ]

    @cached_property
    def field(self) -> Field:
        """The graph of the training energy."""
        graph = self.constraints.allowed, self.potentials.edges, self.solver
        n_blocks = -(-len(self.corpus) // self.block_images)
        firsts = self.corpus.offsets[np.arange(n_blocks + 1) * len(self.corpus) // n_blocks]
        return Field(*graph) if n_blocks == 1 else BlockField(*graph, firsts)


def _fit(
    corpus: Corpus,
    constraints: Constraints,
    unary: Unary,
    links: Callable[[np.random.Generator], Potentials],
    rng: np.random.Generator,
    n_jobs: int | None,
) -> dict[str, Any]:
    """Find the links and fit the fixed terms side by side; return those fields of a `Problem`."""
    candidates = Candidates(corpus, constraints.tags, constraints)
    names = [name for name, term in unary.terms.items() if not term.follows_labels]

    def fit_term(name: str, rng: np.random.Generator) -> Term:
        term = unary.terms[name].fit(corpus, constraints, rng, n_jobs)
        unary.with_terms({name: term}).costs_of(name, candidates, n_jobs)  # kept for every round
        return term

    # The first job runs on the caller's thread, the only one that knows of a cluster.
    jobs: list[Callable] = [links, *(partial(fit_term, name) for name in names)]
    seeded = map(partial, jobs, rng.spawn(len(jobs)), strict=True)
    potentials, *terms = thread_map(operator.call, seeded, n_jobs)
    return {
        "corpus": corpus,
        "constraints": constraints,
        "unary": unary.with_terms(dict(zip(names, terms, strict=True))),
        "candidates": candidates,
        "potentials": potentials,
        "seed": int(rng.integers(2**32)),
    }


def _linking_tags(constraints: Constraints) -> np.ndarray:
    """Return the tags by which images are linked: two images must share one."""
    tags = constraints.tags | ~constraints.complete[:, None]
    if constraints.background >= 0:  # every image has it, so it counts only where nothing else does
        tags[:, constraints.background] = tags.sum(axis=1) == 1
    return tags
