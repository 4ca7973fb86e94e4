"""The tag model: a classifier of superpixels learned from tags, which starts the alternation.

Its loss has two terms. Each superpixel should put its probability on the labels that it may take.
And each tag should have superpixels that want it, as measured by a power mean over the image. The
first term alone would call a cow grass; with a plain mean, the second would call grass a cow.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ..features import Corpus
from ..runtime.ragged import owners, starts
from ..runtime.stages import Stage
from ..supervision import Constraints
from ._losses import Coverage
from .linear import Batches, Linear

_BATCH_IMAGES = 4
_ENOUGH_ROWS = 48  # a step sees at least this many superpixels of an image, if it has them
_BACKGROUND_PULL = 4.0  # the weight of background's coverage, against that of a tag
_DRAWN_WEIGHT = 0.3  # what an image's drawn superpixels weigh together, beyond their area
# The power rises from 0.5 to its final value between these shares of the steps. With a low power at
# first, tags that nearly always occur together are separated by the few images that tell them
# apart, and not by the noise of the first batches.
_RAMP = (0.12, 0.28)


@dataclass(frozen=True)
class TagLoss(Stage, kind="tag_loss"):
    """How the tag model is learned.

    Parameters
    ----------
    power : float, default 1.75
        The exponent of the mean that measures how much of an image a tag has: 1 is its area, and
        infinity its peak. Raise it where tagged things are small.
    coverage : float, default 0.7
        The weight of the term that makes each tag claim some superpixels. Lower it if classes
        spread too far.
    rarity : float, default 0.0
        Each tag's coverage term is weighted by its frequency to the power ``-rarity``. Raise it if
        rare classes vanish.
    oversampling : float, default 0.3
        How strongly to favour the few images that tell two tags apart; 0 draws images evenly.
    centring : float, default 0.3
        The share of an image's mean score that is subtracted from its superpixels' scores. It
        keeps the model from recognising the photo in place of the region.
    decay : float, default 2.0
        AdamW's weight decay.
    effort : float, default 20.0
        AdamW takes this many steps times the square root of the number of images.
    n_runs : int, default 2
        The number of runs that are averaged. One alone may swap two tags that nearly always occur
        together.

    Examples
    --------
    >>> from dataclasses import replace
    >>> from mimseg import MIM, presets
    >>> model = MIM(preset=replace(presets.CLASSICAL, tag_loss=TagLoss(power=3)))
    """

    power: float = 1.75
    coverage: float = 0.7
    rarity: float = 0.0
    oversampling: float = 0.3
    centring: float = 0.3
    decay: float = 2.0
    effort: float = 20.0
    n_runs: int = 2

    def fit(
        self,
        corpus: Corpus,
        constraints: Constraints,
        rng: np.random.Generator,
        n_jobs: int | None = -1,
    ) -> TagModel:
        """Learn from the constraints on a corpus."""
        tags, sizes = constraints.tags, np.diff(corpus.offsets)
        informative = np.flatnonzero(tags.any(axis=1))
        chances = _rarest_contrasts(tags[informative]) ** -self.oversampling
        n_steps = max(200, round(self.effort * len(informative) ** 0.5))

        def draw(rng: np.random.Generator) -> Batches:
            images = rng.choice(informative, n_steps * _BATCH_IMAGES, p=chances / chances.sum())
            return _thinned(corpus.offsets[images], sizes[images], rng)

        start = Linear.zeros(corpus, corpus.layout.n_local, tags.shape[1])
        loss = self._loss(corpus, constraints)
        linear = start.descend(
            corpus.descriptors, loss, draw, n_steps, self.decay, rng, n_jobs, self.n_runs
        )
        return TagModel(linear, self.centring)

    def _loss(self, corpus: Corpus, constraints: Constraints) -> Coverage:
        tags = constraints.tags
        rarities = (tags[tags.any(axis=1)].mean(axis=0) + 1e-3) ** -self.rarity
        rarities /= np.average(rarities, weights=tags.sum(axis=0))
        if constraints.background >= 0:
            rarities[constraints.background] *= _BACKGROUND_PULL
        pulls = self.coverage * tags * rarities / np.maximum(tags.sum(axis=1, keepdims=True), 1)
        pulls = pulls[corpus.image_of[constraints.rows], constraints.allowed.indices]
        # A few drawn points would be lost among the other superpixels.
        drawn_share = (corpus.pooling @ constraints.drawn)[corpus.image_of]
        boost = constraints.drawn * _DRAWN_WEIGHT / (drawn_share + 1e-9)
        weights = corpus.areas * (1 + boost).astype(np.float32)
        powers = _RAMP, (0.5, self.power)
        return Coverage(constraints.matrix(pulls), corpus.areas, weights, self.centring, *powers)


@dataclass
class TagModel(Stage, kind="tag_model"):
    """A softmax over the local descriptors of superpixels, from `TagLoss.fit`."""

    linear: Linear
    centring: float

    def scores(self, corpus: Corpus, images: slice) -> np.ndarray:
        """Return (n, C) log-probabilities, up to a constant, for a run of images."""
        bounds = corpus.offsets[images.start : images.stop + 1]
        rows = slice(bounds[0], bounds[-1])
        scores = self.linear(corpus.descriptors[rows])
        scores -= self.centring * _image_sums(scores * corpus.areas[rows], bounds - bounds[0])
        return scores.T

    def frequencies(self, corpus: Corpus) -> np.ndarray:
        """Return the mean probability of each class over a sample of images, (C,)."""
        sample = range(0, len(corpus), len(corpus) // 256 + 1)
        means = [softmax(self.scores(corpus, slice(j, j + 1)), 1).mean(axis=0) for j in sample]
        return np.mean(means, axis=0)


def _thinned(firsts: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> Batches:
    """Take evenly spaced rows of each image, since many small steps learn faster than few large."""
    strides = np.maximum(sizes // _ENOUGH_ROWS, 1)
    skipped = rng.integers(strides)
    bounds = starts(-(-(sizes - skipped) // strides))
    image = owners(bounds)
    return (firsts + skipped)[image] + strides[image] * (
        np.arange(bounds[-1]) - bounds[image]
    ), bounds


def _rarest_contrasts(tags: np.ndarray) -> np.ndarray:
    """Return how many images make each image's rarest distinction between two tags.

    An image that has tag a and lacks tag b tells a from b. Few images may do so.
    """
    table = tags.astype(np.float32)
    apart = table.T @ (1 - table)
    return np.array([apart[row][:, ~row].min(initial=len(tags)) + 1 for row in tags], float)


def _image_sums(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Replace each column of (C, n) values with the sum over its image."""
    return np.repeat(np.add.reduceat(values, bounds[:-1], axis=1), np.diff(bounds), axis=1)
