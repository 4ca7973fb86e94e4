"""Telling a thing from its surroundings.

Tags alone cannot separate a boat from its water, since both predict the tag equally well. Two
contrasts can, and each is a linear discriminant that is refitted to the current labels:

- each class against the rest of the *same* photos. Whatever says "this is a photo of a boat" is on
  both sides, so it cancels, and what is left says where the boat is;
- all objects against all background, if there is such a class. Water resembles the background of
  other photos more than it resembles their objects.

Both are scaled so that background averages 0 and the object 1, and a class's score is their
weighted sum. A superpixel that scores under about half of the object's peak goes to the
background, which sharpens the next round's contrasts.
"""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.special import logit

from ..features import Corpus
from ..runtime.stages import LOCAL
from ..runtime.threads import blocks, thread_map
from .candidates import Candidates
from .linear import Linear
from .unary import Term

_SAMPLED_ROWS = 20_000
_BLOCK_SUMS = 256
_LEAST_SIZE = 0.004  # about one superpixel, as a share of its photo
_SMALL = 0.02  # the size of a class that gets half of the tightening
_SUREST = 0.95  # the highest probability of a tag that is believed
_LEAST_PEAK = 0.05  # for a class that has no region, where an object would score about 1


@dataclass
class FigureTerm(Term, kind="figure_term"):
    """How far a superpixel falls short of the most telling ones of each class.

    Parameters
    ----------
    level : float, default 0.47
        The share of an object's peak score at which it meets the background. Raise it for tighter
        masks.
    tightening : float, default 0.14
        How much higher the level is for a class of tiny things, whose tokens reach far past them.
    leniency : float, default 0.15
        How much lower the level is in new photos, where the other terms favour the background.
    insistence : float, default 4.0
        The reward, for each unit of a tag's log-odds in a new photo, for giving it its best
        superpixel. Without it, smoothing erases things of one superpixel.
    objectness : float, default 0.7
        The weight of the contrast that all classes share, against each class's own.
    adaptation : float, default 0.5
        How far a tagged class is measured against its peak in that photo, from 0 to 1, in place of
        its typical peak. It lets a faint object be found where its tag says that there is one.
    shrinkage : float, default 3.0
        Added to the variance of the descriptors in every direction, in units of their mean one.
        With much less, the contrasts of a few dozen photos merely memorise the current labels.

    References
    ----------
    .. [1] A. Vezhnevets, V. Ferrari and J. M. Buhmann, "Weakly Supervised Semantic Segmentation
       with a Multi-Image Model", ICCV 2011, which has an objectness prior shared by all classes.

    Examples
    --------
    >>> from mimseg import MIM, presets
    >>> preset = presets.PRETRAINED
    >>> tighter = replace(preset, figure=replace(preset.figure, level=0.65))
    >>> model = MIM(background=True, preset=tighter)
    """

    level: float = 0.47
    tightening: float = 0.14
    leniency: float = 0.15
    insistence: float = 4.0
    objectness: float = 0.7
    adaptation: float = 0.5
    shrinkage: float = 3.0
    background: int = field(default=-1, repr=False)
    linear: Linear | None = field(default=None, repr=False)
    typical_peaks: np.ndarray | None = field(default=None, repr=False)
    sizes: np.ndarray | None = field(default=None, repr=False)
    whitening: np.ndarray | None = field(default=None, repr=False, metadata=LOCAL)

    follows_labels = True

    def prepare(self, corpus: Corpus, rng: np.random.Generator, n_jobs: int | None) -> Self:
        """Measure the covariance of the local descriptors."""
        linear = Linear.zeros(corpus, corpus.layout.n_local, 1)
        linear.scale[slice(*corpus.layout.blocks["shape"])] = 0  # judge by looks, not by position
        sample = corpus.descriptors[:: len(corpus.areas) // _SAMPLED_ROWS + 1, : len(linear.mean)]
        sample = (sample - linear.mean) * linear.scale
        covariance = (sample.T @ sample).astype(np.float64) / len(sample)
        floor = self.shrinkage * covariance.diagonal().mean() + 1e-6
        whitening = linalg.inv(covariance + floor * np.eye(len(covariance)))
        return replace(self, linear=linear, whitening=whitening)

    def refit(
        self,
        candidates: Candidates,
        targets: sparse.csr_array,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> Self:
        """Fit each contrast: the whitened difference between two mean descriptors."""
        corpus, constraints, linear = candidates.corpus, candidates.constraints, self.linear
        if constraints is None or linear is None or self.whitening is None:
            raise ValueError("Call prepare() before refit(), and give it the training images.")
        background = constraints.background
        # A class is contrasted only within the photos that are known to have it.
        images, labels = np.nonzero(candidates.tags)
        whole = candidates.once("whole", lambda: _sums(corpus, corpus.pooling, n_jobs))[images]
        inside = _sums_by_tag(candidates, targets.data, n_jobs)
        # The background's rows are turned round, to become the contrast that all objects share.
        shared = labels == background
        inside[shared] = whole[shared] - inside[shared]
        by_class = sparse.eye_array(targets.shape[1], format="csr")[labels].T
        # Otherwise one photo in which a speck has spread would outweigh a hundred others.
        sizes = _usual_sizes(inside[:, -1], labels, targets.shape[1])
        capped = inside / (1 + inside[:, -1] / (2 * sizes[labels] + _LEAST_SIZE))[:, None]
        figure, ground = (
            (sums[:, :-1] / np.maximum(sums[:, -1:], 1e-6) - linear.mean) * linear.scale
            for sums in (by_class @ capped, by_class @ (whole - inside))
        )
        weights = (figure - ground) @ self.whitening
        weights /= np.einsum("cd,cd->c", weights, figure - ground)[:, None] + 1e-9
        parameters = np.column_stack([weights, -np.einsum("cd,cd->c", weights, ground)])
        if background >= 0:
            parameters += self.objectness * parameters[background]
        linear = replace(linear, parameters=parameters.astype(np.float32))
        scores = linear.at(corpus.descriptors[:, : len(linear.mean)], constraints.allowed, n_jobs)
        peaks = _typical_peaks(candidates, scores)
        # A class with neither a region nor a peak, as when its masks are smaller than a superpixel,
        # has a contrast of mere noise. Measured against the least peak, it would win everywhere.
        linear.parameters[(sizes == 0) & (peaks < _LEAST_PEAK)] = 0
        return replace(self, background=background, linear=linear, typical_peaks=peaks, sizes=sizes)

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate; that of the background is zero."""
        corpus, linear, typical = candidates.corpus, self.linear, self.typical_peaks
        if linear is None or typical is None:
            return np.zeros(candidates.shape, np.float32)
        level, likely = self.level - self.leniency * (not candidates.training), candidates.likely
        if self.sizes is not None:
            level += self.tightening * _SMALL / (_SMALL + self.sizes)

        def of_images(images: slice) -> np.ndarray:
            bounds = corpus.offsets[images.start : images.stop + 1]
            scores = linear(corpus.descriptors[bounds[0] : bounds[-1]]).T
            own = np.maximum(np.maximum.reduceat(scores, bounds[:-1] - bounds[0]), 0)
            peaks = typical + self.adaptation * candidates.tags[images] * (own - typical)
            shares = scores / np.repeat(np.maximum(peaks, _LEAST_PEAK), np.diff(bounds), axis=0)
            costs = level - shares
            if likely is not None:
                best = [a + scores[a:b].argmax(axis=0) for a, b in pairwise(bounds - bounds[0])]
                odds = logit(likely[images].clip(0.5, _SUREST))
                costs[best, np.arange(costs.shape[1])] -= self.insistence * odds
            if self.background >= 0:
                costs[:, self.background] = 0
            return costs

        return candidates.per_pair(of_images, n_jobs)


def _sums_by_tag(candidates: Candidates, weights: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Sum the local descriptors of each photo by the weights of each of its tags' candidates.

    There is a row for each true entry of ``candidates.tags``.
    """
    corpus, tags = candidates.corpus, candidates.tags

    def pattern() -> sparse.csr_array:
        """Return the matrix from tags to superpixels, whose entries are candidates' indices."""
        chosen = np.flatnonzero(candidates.per_image(tags))
        rows = candidates.per_image(tags.cumsum().reshape(tags.shape) - 1)[chosen]
        columns = candidates.per_superpixel(np.arange(len(corpus.areas)))[chosen]
        return sparse.csr_array((chosen, (rows, columns)), (tags.sum(), len(corpus.areas)))

    matrix = candidates.once("pattern", pattern)
    matrix = sparse.csr_array((weights[matrix.data], matrix.indices, matrix.indptr), matrix.shape)
    return _sums(corpus, matrix, n_jobs)


def _sums(corpus: Corpus, weights: sparse.csr_array, n_jobs: int | None) -> np.ndarray:
    """Sum the local descriptors by each row of (n, N) weights, with the total weight last."""
    pieces = blocks(weights.shape[0], _BLOCK_SUMS)
    sums = np.concatenate(thread_map(lambda run: weights[run] @ corpus.descriptors, pieces, n_jobs))
    return np.column_stack([sums[:, : corpus.layout.n_local], weights.sum(axis=1)])


def _usual_sizes(areas: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the median share of a photo that each class covers where it is found, (C,)."""
    found = (areas[(labels == label) & (areas > 1e-5)] for label in range(n_classes))
    return np.array([np.median(each) if len(each) else 0 for each in found], np.float32)


def _typical_peaks(candidates: Candidates, scores: np.ndarray) -> np.ndarray:
    """Return each class's highest score in a photo, averaged over the photos that have it, (C,).

    Measuring against this keeps a class that has become faint from vanishing altogether.
    """
    tags = candidates.tags
    peaks = np.zeros(tags.size, np.float32)
    np.maximum.at(peaks, candidates.per_image(np.arange(tags.size).reshape(tags.shape)), scores)
    totals = (peaks.reshape(tags.shape) * tags).sum(axis=0)
    return totals / np.maximum(tags.sum(axis=0), 1).astype(np.float32)
