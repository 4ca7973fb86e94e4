"""Prediction: minimise the training energy over a new image, with the training labels fixed."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import sparse

from ..appearance import FigureTerm, Unary
from ..features import Corpus
from ..inference.field import Field, Labelling, plausible
from ..runtime.stages import Stage
from ..runtime.threads import thread_map
from .alternation import Learned
from .problem import Problem
from .reference import Evidence, Reference


@dataclass
class Predictor(Stage, kind="predictor"):
    """A learned model, which labels the superpixels of new images.

    Attributes
    ----------
    unary : Unary
    reference : Reference
    labels : (R,) int32
        The labels of the reference superpixels.
    alpha : (K + 1,) float64
    sharpness : float
        The factor that turns the costs of a labelling into calibrated log-probabilities.
    solver : {"native", "pygco"}

    Examples
    --------
    >>> import mimseg
    >>> data = mimseg.datasets.make_scenes(20, 0, size=(48, 64))
    >>> predictor = mimseg.MIM("classical", verbose=False).fit(data.images, data.tags).predictor_
    >>> list(predictor.unary.terms)
    ['prior', 'tags', 'size', 'appearance', 'figure', 'points']
    """

    unary: Unary
    reference: Reference
    labels: np.ndarray
    alpha: np.ndarray
    sharpness: float
    solver: str

    @classmethod
    def of(
        cls, problem: Problem, reference: Reference, learned: Learned, alpha: np.ndarray
    ) -> Predictor:
        """Keep what prediction needs of the alternation."""
        labels = learned.labelling.labels[reference.rows]
        sharpness = learned.calibration / alpha[0]
        return cls(learned.unary, reference, labels, alpha, sharpness, problem.solver)

    @property
    def ground(self) -> int:
        """The class against which the figure term finds things, or -1 if there is none."""
        return cast(FigureTerm, self.unary.terms.get("figure", FigureTerm())).background

    def energy(self, evidence: Evidence, n_jobs: int | None = -1) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N, C) unary costs of new images and the (E,) weights of their edges.

        A link to a training superpixel, whose label is fixed, lowers the cost of that label.
        """
        alpha = self.alpha.astype(np.float32)
        costs = self.unary.costs(evidence.candidates, "prediction", n_jobs)
        costs *= alpha[0]
        mixture = (1 - alpha[0]) * alpha[1:]
        cells = self.labels[evidence.nearest] + costs.shape[1] * np.arange(len(costs))[:, None]
        votes = mixture[:, None, None] * evidence.similarities
        costs -= np.bincount(cells.ravel(), votes.ravel(), costs.size).reshape(costs.shape)
        return costs, np.einsum("k,ke->e", mixture, evidence.within)

    def label(self, costs: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the (N,) labels that minimise the energy of (N, C) costs; inf forbids a label."""
        kept = plausible(costs, edges, weights)
        field = Field(sparse.csr_array(kept), edges, self.solver)
        return field.labels(costs[kept], weights)

    def predict(
        self, corpus: Corpus, possible: np.ndarray, known: np.ndarray, n_jobs: int | None = -1
    ) -> Labelling:
        """Label new images, each on its own.

        Parameters
        ----------
        corpus : Corpus
        possible : (n_images, C) bool
            The classes that each image may contain.
        known : (n_images,) bool
            Whether those are its tags, so that the prior has no say.
        n_jobs : int or None, default -1
        """
        evidence = self.reference.evidence(self.unary, corpus, possible & known[:, None], n_jobs)
        costs, weights = self.energy(evidence, n_jobs)
        allowed = possible[corpus.image_of]
        costs[~allowed] = np.inf
        first_edges = np.searchsorted(corpus.image_of[corpus.edges[:, 0]], range(len(corpus) + 1))

        def label_image(image: int) -> np.ndarray:
            rows = slice(*corpus.offsets[image : image + 2])
            edges = slice(*first_edges[image : image + 2])
            return self.label(costs[rows], corpus.edges[edges] - rows.start, weights[edges])

        labels = np.concatenate(thread_map(label_image, range(len(corpus)), n_jobs))
        # `label` drops the labels that cannot win, but they still need their probabilities.
        field = Field(sparse.csr_array(allowed), corpus.edges, self.solver)
        return field.assess(costs[allowed], weights, labels)
