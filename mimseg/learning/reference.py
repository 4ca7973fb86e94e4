"""The training superpixels that a model keeps, and the links from new images to them."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np

from ..appearance import Candidates, PriorTerm, Unary
from ..features import Corpus
from ..features.projection import to_bytes
from ..graph import Linking, nearest_in_retrieved, within_weights
from ..runtime.ragged import starts
from ..runtime.stages import LOCAL, Stage
from ..runtime.threads import blocks, thread_map
from .problem import Problem

_MAX_BYTES = 24_000_000
_BLOCK_ROWS = 2048


@dataclass
class Evidence:
    """All about some new images that depends on neither the training labels nor alpha.

    Attributes
    ----------
    candidates : Candidates
    within : (K, E) float32
        The weights of the edges within images, under each of the K metrics.
    nearest : (K, N, k) int32
        The reference superpixels that each superpixel is linked to.
    similarities : (K, N, k) float32
        The weights of those links.
    """

    candidates: Candidates
    within: np.ndarray
    nearest: np.ndarray
    similarities: np.ndarray


@dataclass
class Reference(Stage, kind="reference"):
    """A sample of R training superpixels. Its size is bounded, however large the collection.

    They come from the M images that the prior keeps as landmarks, so that the prior's similarities
    also say which of these images a new one should be linked to.

    Attributes
    ----------
    linking : Linking
    offsets : (M + 1,) int
        Where each landmark's superpixels start.
    vectors : dict of (R, d) int8
        Their descriptors under each metric.
    scales : (K, 2) float32
        As in `mimseg.graph.Potentials`.
    rows : (R,) int
        Their rows in the training corpus.
    """

    linking: Linking
    offsets: np.ndarray
    vectors: dict[str, np.ndarray]
    scales: np.ndarray
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int), metadata=LOCAL)

    @classmethod
    def of(cls, problem: Problem, n_jobs: int | None = -1) -> Reference:
        """Sample the superpixels of a problem."""
        corpus, layout = problem.corpus, problem.corpus.layout
        landmarks = _prior(problem.unary).model.images
        bytes_each = sum(corpus.block(metric).shape[1] for metric in layout.distances)
        rows = np.random.default_rng(problem.seed).permutation(corpus.rows(landmarks))
        rows = np.sort(rows[: _MAX_BYTES // bytes_each])

        def keep(metric: str) -> np.ndarray:
            pieces = [rows[some] for some in blocks(len(rows), _BLOCK_ROWS)]
            return np.concatenate(
                [to_bytes(layout.vectors(corpus.descriptors, metric, piece)) for piece in pieces]
            )

        vectors = thread_map(keep, layout.distances, n_jobs)
        return cls(
            linking=problem.preset.linking,
            offsets=starts(np.bincount(corpus.image_of[rows], minlength=len(corpus))[landmarks]),
            vectors=dict(zip(layout.distances, vectors, strict=True)),
            scales=problem.potentials.scales,
            rows=rows,
        )

    def evidence(
        self, unary: Unary, corpus: Corpus, tags: np.ndarray, n_jobs: int | None = -1
    ) -> Evidence:
        """Compute the fixed unary costs and the links of new images.

        Parameters
        ----------
        unary : Unary
        corpus : Corpus
        tags : (n_images, C) bool
            The classes that are known to be in each image.
        n_jobs : int or None, default -1
        """
        linking, candidates = self.linking, Candidates(corpus, tags)
        candidates.likely = _prior(unary).probabilities(candidates.for_term("prior"), n_jobs)
        for name, term in unary.terms.items():
            if term.weights.get("prediction") and not term.follows_labels:
                unary.costs_of(name, candidates, n_jobs)  # kept for every alpha
        likeness = _prior(unary).similarities(candidates.for_term("prior"), n_jobs)
        retrieved = np.argsort(-likeness, axis=1, kind="stable")[:, : linking.n_retrieved]
        k = linking.k if linking.between else 0
        nearest = np.zeros((len(self.vectors), len(corpus.areas), k), np.int32)
        similarities = np.zeros(nearest.shape, np.float32)
        for m, (metric, distance) in enumerate(corpus.layout.distances.items() if k else ()):
            queries = corpus.layout.vectors(corpus.descriptors, metric), corpus.offsets
            kept = self.vectors[metric], self.offsets
            nearest[m], distances = nearest_in_retrieved(
                *queries, *kept, retrieved, k, linking.p, distance, n_jobs
            )
            # Doubled, since in training a superpixel also has as many links coming in.
            similarities[m] = 2 * self.scales[m, 1] * (1 - distances)
        within = self.scales[:, :1] * within_weights(corpus, linking, n_jobs)
        return Evidence(candidates, within, nearest, similarities)


def _prior(unary: Unary) -> PriorTerm:
    return cast(PriorTerm, unary.terms["prior"])
