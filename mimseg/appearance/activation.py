"""Class activation maps: a linear classifier of whole photos, applied to their parts."""

from dataclasses import dataclass

import numpy as np

from ..features import Corpus
from ._losses import Logistic
from .constraints import Constraints
from .linear import Batches, Linear
from .tags import TagModel

_BATCH_IMAGES = 64


@dataclass(frozen=True)
class ActivationLoss:
    """Logistic regression from an image's mean descriptor to each of its tags.

    Attributes
    ----------
    decay : float
    n_steps : int
        Of AdamW.
    peak : float
        Each map is divided by its peak in the image to this power.
    gain : float
        Of the maps over the image-level prior.
    """

    decay: float = 3.0
    n_steps: int = 1500
    peak: float = 0.5
    gain: float = 3.0

    def fit(
        self,
        corpus: Corpus,
        constraints: Constraints,
        rng: np.random.Generator,
        n_jobs: int | None = -1,
    ) -> "ActivationMaps":
        """Learn from the tags of a corpus."""
        tags, n_local = constraints.tags, corpus.layout.n_local
        means = (corpus.pooling @ corpus.descriptors)[:, :n_local]
        tagged = np.flatnonzero(tags.any(axis=1))
        frequencies = tags[tagged].mean(axis=0).clip(1e-3, 1 - 1e-3)
        loss = Logistic(tags, np.where(tags, 1 - frequencies, frequencies))

        def draw(rng: np.random.Generator) -> Batches:
            bounds = np.arange(self.n_steps + 1) * _BATCH_IMAGES
            return rng.choice(tagged, bounds[-1]), bounds

        start = Linear.zeros(corpus, n_local, tags.shape[1])
        linear = start.descend(means, loss, draw, self.n_steps, self.decay, rng, n_jobs)
        return ActivationMaps(linear, 0.0, self, constraints.background)


@dataclass
class ActivationMaps(TagModel):
    """The result of `ActivationLoss.fit`. Background is where no map reaches 0.3 of its peak."""

    settings: ActivationLoss
    background: int

    def scores(self, corpus: Corpus, images: slice) -> np.ndarray:
        """Return the (n, C) activations of a run of images."""
        maps, bounds = (
            super().scores(corpus, images),
            corpus.offsets[images.start : images.stop + 1],
        )
        peaks = np.maximum(np.maximum.reduceat(maps, bounds[:-1] - bounds[0]), 1)
        maps /= np.repeat(peaks**self.settings.peak, np.diff(bounds), axis=0)
        if self.background >= 0:
            maps[:, self.background] = 0.3
        return self.settings.gain * maps

    def frequencies(self, corpus: Corpus) -> np.ndarray:
        """Return ones, since the classifier is balanced."""
        return np.ones(len(self.linear.parameters), np.float32)
