"""Class activation maps: a linear classifier of whole photos, applied to their parts."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ..features import Corpus
from ..runtime.checks import check_number
from ..runtime.ragged import starts
from ..runtime.stages import Stage
from ..supervision import Constraints
from ._activation import PooledLogistic
from ._losses import Logistic, Loss
from .linear import Batches, Linear
from .tags import TagModel


@dataclass(frozen=True)
class ActivationLoss(Stage, kind="activation_loss"):
    """Logistic regression from an image's pooled scores to each of its tags.

    Parameters
    ----------
    decay : float, default 3.0
        AdamW's weight decay.
    n_steps : int, default 1500
    peak : float, default 0.5
        Each map is divided by its peak in the image, raised to this power.
    gain : float, default 3.0
        The weight of the maps against the image-level prior.
    top : int or None, default None
        An image's score for a tag is the mean over this many of its best superpixels, or with None
        over all of it [1]_. A few suit small objects [2]_.
    centring : float, default 0.0
        With `top`, the share of an image's mean score that is subtracted from its superpixels'
        scores. It keeps an object's surroundings from counting as the object.
    threshold : float, default 0.3
        Background is where no map reaches this value, after the division by its peak.
    balance : float, default 1.0
        At 1, the images that have a tag weigh as much as those that lack it; at 0, all images
        weigh the same.
    batch_images : int, default 64
    with_background : ActivationLoss, optional
        Used in place of this one when there is a background class.

    References
    ----------
    .. [1] B. Zhou, A. Khosla, A. Lapedriza, A. Oliva and A. Torralba, "Learning Deep Features for
       Discriminative Localization", CVPR 2016.
    .. [2] M. Oquab, L. Bottou, I. Laptev and J. Sivic, "Is Object Localization for Free?
       Weakly-Supervised Learning with Convolutional Neural Networks", CVPR 2015.
    """

    decay: float = 3.0
    n_steps: int = 1500
    peak: float = 0.5
    gain: float = 3.0
    top: int | None = None
    centring: float = 0.0
    threshold: float = 0.3
    balance: float = 1.0
    batch_images: int = 64
    with_background: ActivationLoss | None = None

    def __post_init__(self) -> None:
        for name in ("n_steps", "batch_images", "top"):
            if getattr(self, name) is not None or name != "top":
                check_number(name, getattr(self, name), Integral, 1)

    def fit(
        self,
        corpus: Corpus,
        constraints: Constraints,
        rng: np.random.Generator,
        n_jobs: int | None = -1,
    ) -> ActivationMaps:
        """Learn from the tags of a corpus."""
        if self.with_background and constraints.background >= 0:
            return self.with_background.fit(corpus, constraints, rng, n_jobs)
        tags, n_local = constraints.tags, corpus.layout.n_local
        tagged = np.flatnonzero(tags.any(axis=1))
        frequencies = tags[tagged].mean(axis=0).clip(1e-3, 1 - 1e-3)
        weights = np.where(tags, 1 - frequencies, frequencies) ** self.balance
        loss: Loss
        if self.top is None:  # the mean of linear scores is the score of the mean descriptor
            inputs, centring = (corpus.pooling @ corpus.descriptors)[:, :n_local], 0.0
            loss = Logistic(tags, weights)
        else:
            inputs, centring = corpus.descriptors, self.centring
            loss = PooledLogistic(tags, weights, corpus.image_of, corpus.areas, self.top, centring)

        def draw(rng: np.random.Generator) -> Batches:
            images = rng.choice(tagged, self.n_steps * self.batch_images)
            if self.top is None:
                return images, np.arange(self.n_steps + 1) * self.batch_images
            return corpus.rows(images), starts(np.diff(corpus.offsets)[images])

        start = Linear.zeros(corpus, n_local, tags.shape[1])
        linear = start.descend(inputs, loss, draw, self.n_steps, self.decay, rng, n_jobs)
        return ActivationMaps(linear, centring, self, constraints.background)


@dataclass
class ActivationMaps(TagModel, kind="activation_maps"):
    """The result of `ActivationLoss.fit`."""

    loss: ActivationLoss
    background: int

    def scores(self, corpus: Corpus, images: slice) -> np.ndarray:
        """Return the (n, C) activations of a run of images."""
        maps, bounds = (
            super().scores(corpus, images),
            corpus.offsets[images.start : images.stop + 1],
        )
        peaks = np.maximum(np.maximum.reduceat(maps, bounds[:-1] - bounds[0]), 1)
        maps /= np.repeat(peaks**self.loss.peak, np.diff(bounds), axis=0)
        if self.background >= 0:
            maps[:, self.background] = self.loss.threshold
        return self.loss.gain * maps

    def frequencies(self, corpus: Corpus) -> np.ndarray:
        """Return ones, since the classifier is balanced."""
        return np.ones(len(self.linear.parameters), np.float32)
