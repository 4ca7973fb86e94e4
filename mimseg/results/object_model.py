"""What a fit learns about single objects, although none is labelled.

Most connected regions of the training masks are one object each. So they show how large a class's
objects are, and, with pretrained features, two cues that tell touching objects apart:

- Where a superpixel lies in its object, and how large that object is. A head is at the top of
  something, and a wheel at the bottom. One linear map predicts this for all classes.
- *Slow* features, which change little between neighbours in a region, and much across it. A jump
  in them suggests another object.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from ..features import Corpus
from ..runtime.stages import Stage
from ..superpixels.regions import Runs

#: The columns of the cues. The first two pairs are as `placement` returns them.
PLACE, EXTENT, SLOW = slice(0, 2), slice(2, 4), slice(4, 16)
STEPS = 16  # cues are kept in 8 bits, as multiples of one over this

_SAMPLED = 40_000  # superpixels
_FEWEST_REGIONS = 8
_RIDGE, _SLOW_RIDGE = 0.01, 0.1  # in units of a feature's mean variance
_GOOD_FIT = 0.4  # the explained variance of places, at which the cues have full trust


@dataclass
class ObjectModel(Stage, kind="object_model"):
    """The size of each class's objects, and a linear map from descriptors to cues.

    Attributes
    ----------
    classes : list of C str
    sizes : (C,) float
        The median, over the photos that have a class, of its largest region's share of the photo.
    trust : (C,) float
        From 0 to 1: how well places are predicted in photos that the map was not fitted to.
    matrix : (D + 1, 16) float32 or None
        Its last row is the intercept. None where there are no cues, as with classical features.

    References
    ----------
    .. [1] J. Ahn, S. Cho and S. Kwak, "Weakly Supervised Learning of Instance Segmentation with
       Inter-pixel Relations", CVPR 2019, which learns a displacement to each object's centre.
    .. [2] L. Wiskott and T. Sejnowski, "Slow Feature Analysis: Unsupervised Learning of
       Invariances", Neural Computation, 2002.
    """

    classes: list[str]
    sizes: np.ndarray
    trust: np.ndarray
    matrix: np.ndarray | None = None

    @classmethod
    def unlearned(cls, classes: Sequence[str]) -> Self:
        """Return a model that parts nothing, and takes objects for a hundredth of a photo."""
        return cls(list(classes), np.full(len(classes), 0.01), np.zeros(len(classes)))

    @classmethod
    def fit(
        cls, corpus: Corpus, labels: np.ndarray, classes: Sequence[str], background: int
    ) -> Self:
        """Learn from the (N,) labels of a corpus, in which `background` may be -1."""
        model = cls.unlearned(classes)
        inner = corpus.edges[labels[corpus.edges[:, 0]] == labels[corpus.edges[:, 1]]]
        graph = sparse.coo_array((np.ones(len(inner), bool), inner.T), (len(labels),) * 2)
        regions = connected_components(graph, directed=False)[1]
        # Each pair of a class and a photo that has it, and the largest of its regions.
        keys = labels.astype(np.int64) * len(corpus) + corpus.image_of
        firsts = np.unique(regions, return_index=True)[1]
        pairs, pair_of = np.unique(keys[firsts], return_inverse=True)
        largest, kinds = np.zeros(len(pairs)), pairs // len(corpus)
        np.maximum.at(largest, pair_of, np.bincount(regions, corpus.areas))
        for label in np.unique(kinds):
            model.sizes[label] = np.median(largest[kinds == label])

        usable = (labels != background) & (np.bincount(regions)[regions] > 1)
        stride = 1 + np.count_nonzero(usable) // _SAMPLED
        rows = np.flatnonzero(usable & (corpus.image_of % stride == 0))
        if "map" in corpus.layout.blocks and len(np.unique(regions[rows])) >= _FEWEST_REGIONS:
            edges = np.searchsorted(rows, inner[np.isin(inner[:, 0], rows)])
            groups = np.unique(regions[rows], return_inverse=True)[1]
            model._fit_cues(corpus, rows, labels[rows], groups, edges)
        return model

    def cues(self, corpus: Corpus) -> np.ndarray | None:
        """Return the cues of a corpus, (N, 16) int8; divide them by `STEPS`."""
        if self.matrix is None:
            return None
        cues = corpus.block("map") @ self.matrix[:-1] + self.matrix[-1]
        return np.rint(STEPS * cues).clip(-127, 127).astype(np.int8)

    def _fit_cues(
        self,
        corpus: Corpus,
        rows: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        edges: np.ndarray,
    ) -> None:
        """Learn from some `rows` of a corpus, which `groups` divides into regions."""
        values = np.array(corpus.block("map")[rows])
        values -= (mean := values.mean(axis=0))
        if (slow := _slow_features(values, groups, edges)) is None:
            return
        areas, centres, variances = _geometry(corpus, rows)
        targets = placement(areas, centres, variances, groups)
        weights = np.bincount(groups)[groups] ** -0.5  # or a few large objects would decide
        photos = np.unique(corpus.image_of[rows], return_inverse=True)[1]
        places, held_out = _regress(values, targets, weights, photos % 2)
        errors, totals = (
            np.bincount(labels, weights * np.square(each[:, PLACE]).sum(axis=1), len(self.classes))
            for each in (held_out - targets, targets)
        )
        # A rare class has too few regions to judge by, so each is pooled with an average class.
        errors, totals = (each + each.sum() / np.count_nonzero(totals) for each in (errors, totals))
        self.trust = np.clip((1 - errors / totals) / _GOOD_FIT, 0, 1)
        self.matrix = np.hstack([places, np.pad(slow, ((0, 1), (0, 0)))]).astype(np.float32)
        self.matrix[-1] -= mean @ self.matrix[:-1]


def placement(
    areas: np.ndarray, centres: np.ndarray, variances: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Say where each of n parts lies in its object, and how large that object is.

    Parameters
    ----------
    areas : (n,) float
    centres, variances : (n, 2) float
        Along y and x, where the photo has an area of 1.
    groups : (n,) int
        The object of each part.

    Returns
    -------
    (n, 4) float
        The offset from the object's centre in its standard deviations, and their logarithms.
    """
    shares = areas / np.bincount(groups, areas)[groups]

    def mean(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(groups, shares * v)[groups] for v in values.T])

    offsets = centres - mean(centres)
    deviations = np.sqrt(mean(offsets**2 + variances) + 1e-5)
    return np.hstack([offsets / deviations, np.log(deviations)])


def measure(runs: Runs, photo_area: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first three arguments of `placement` for the regions of a label map."""
    geometry = runs.geometry()
    variances = geometry.moments[:, [0, 2]] / photo_area
    return geometry.areas / photo_area, geometry.centroids / np.sqrt(photo_area), variances


def _geometry(corpus: Corpus, rows: np.ndarray) -> list[np.ndarray]:
    """Measure some superpixels, whose rows are in rising order."""
    images = np.unique(corpus.image_of[rows])
    maps = (corpus.superpixels[image].unpack() for image in images)
    measures = zip(*(measure(Runs.of(each), each.size) for each in maps), strict=True)
    chosen = np.searchsorted(corpus.rows(images), rows)
    return [np.concatenate(column)[chosen] for column in measures]


def _regress(
    values: np.ndarray, targets: np.ndarray, weights: np.ndarray, halves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return ridge regression's coefficients, and what each half of the rows says of the other."""
    roots = np.sqrt(weights, dtype=np.float32)[:, None]
    inputs, outputs = np.hstack([values * roots, roots]), targets.astype(np.float32) * roots
    parts = [(inputs[halves == k], outputs[halves == k]) for k in (0, 1)]
    grams, products = [x.T @ x for x, _ in parts], [x.T @ y for x, y in parts]
    penalty = _RIDGE * np.mean(sum(gram.diagonal()[:-1] for gram in grams))
    ridge = np.diag(np.append(np.full(values.shape[1], penalty, float), 1e-6))
    held_out = np.zeros_like(outputs)
    for k in (0, 1):
        held_out[halves == k] = parts[k][0] @ np.linalg.solve(grams[1 - k] + ridge, products[1 - k])
    return np.linalg.solve(sum(grams) + ridge, sum(products)), held_out / roots


def _slow_features(values: np.ndarray, groups: np.ndarray, edges: np.ndarray) -> np.ndarray | None:
    """Return a (D, 12) map that puts neighbours about 1 apart; None if they are all the same."""
    shares = (1 / np.bincount(groups)[groups]).astype(np.float32)
    means = sparse.csr_array((shares, (groups, np.arange(len(groups))))) @ values
    first, second = edges[:: 1 + 4 * len(edges) // _SAMPLED].T
    spread, steps = values[::3] - means[groups[::3]], values[first] - values[second]
    across, between = ((each.T @ each).astype(np.float64) for each in (spread, steps))
    if not between.any():
        return None
    between += _SLOW_RIDGE * between.diagonal().mean() * np.eye(len(between))
    n = SLOW.stop - SLOW.start
    slowest = [max(0, len(between) - n), len(between) - 1]
    vectors = linalg.eigh(across, between, subset_by_index=slowest)[1]
    lengths = np.linalg.norm(steps @ vectors, axis=1)
    return np.pad(vectors, ((0, 0), (0, n - vectors.shape[1]))) / np.median(lengths[lengths > 0])
