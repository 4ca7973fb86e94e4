"""The pairwise terms of the energy: one set of weighted edges for each similarity metric."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..features import Corpus
from ..features.projection import unit
from ..runtime.cache import Arrays, Folder, cached
from ..runtime.clusters import share, spread
from ..runtime.stages import Stage
from ..runtime.threads import blocks, thread_map
from .neighbours import Distance, nearest_in_other_images

MAX_NEIGHBOURS = 100
_BLOCK_EDGES = 1024  # so that their descriptors stay in the cache
_FULL_RECALL_ROWS = 300_000
_SIDE_BY_SIDE_ROWS = 300_000  # beyond this, memory holds the index of one metric at a time


@dataclass(frozen=True)
class Linking(Stage, kind="linking"):
    """How superpixels are linked.

    Parameters
    ----------
    k : int, default 3
        Each superpixel is linked to its `k` nearest in other images that share a tag, under each
        metric. 0 leaves out the links between images.
    p : int, default 1
        The most of those that may lie in one image. A low value spreads them over more images.
    recall : float, default 0.9
        The share of the true nearest that the search aims to find; lower is faster. It is lowered
        beyond 300,000 superpixels, where near misses are as good, to keep the time linear.
    within : float, default 3.0
        The average total weight of a superpixel's edges within its image. Raise it for smoother
        masks. Every metric is scaled to it, so that one alpha means the same in all collections.
    between : float, default 1.0
        The same, for its links to other images.
    sharpened : bool, default True
        Whether an edge within an image weighs ``length * (1 - D) ** 3``, for a shared boundary of
        that length and a distance D, in place of the papers' ``1 - D``.
    n_retrieved : int, default 8
        A new image is linked to this many of the training images that are most like it.
    """

    k: int = 3
    p: int = 1
    recall: float = 0.9
    within: float = 3.0
    between: float = 1.0
    sharpened: bool = True
    n_retrieved: int = 8

    def __post_init__(self) -> None:
        if not 0 <= self.k <= MAX_NEIGHBOURS:
            raise ValueError(f"k must be from 0 to {MAX_NEIGHBOURS}, not {self.k}.")


@dataclass
class Potentials:
    """The edges of a corpus, each weighing ``1 - D`` before it is scaled.

    Attributes
    ----------
    edges : (E, 2) int32
        Those within images, then those between images, metric after metric.
    within : (K, E_within) float32
    between : list of K float32 arrays
    scales : (K, 2) float32
        What each metric's weights are multiplied by, within and between images.
    """

    edges: np.ndarray
    within: np.ndarray
    between: list[np.ndarray]
    scales: np.ndarray

    def weights(self, mixture: np.ndarray) -> np.ndarray:
        """Return the (E,) weights of the edges when the K metrics are mixed in these amounts."""
        within, between = (mixture[:, None] * self.scales).astype(np.float32).T
        parts = [amount * weights for amount, weights in zip(between, self.between, strict=True)]
        return np.concatenate([np.einsum("k,ke->e", within, self.within), *parts])

    def take(self, rows: np.ndarray, n_rows: int) -> Potentials:
        """Keep the edges among some images' superpixels, out of `n_rows` in all.

        Links to the other images are lost, so those that remain are scaled up to make up for them.
        """
        renumbered = np.full(n_rows, -1, np.int32)
        renumbered[rows] = np.arange(len(rows))
        edges = renumbered[self.edges]
        kept = (edges[:, 0] >= 0) & (edges[:, 1] >= 0)
        sizes = [self.within.shape[1], *map(len, self.between)]
        within, *between = np.split(kept, np.cumsum(sizes)[:-1])
        gain = n_rows / len(rows)
        return replace(
            self,
            edges=edges[kept],
            within=self.within[:, within],
            between=[gain * weights[k] for weights, k in zip(self.between, between, strict=True)],
        )


def link(
    corpus: Corpus,
    tags: np.ndarray,
    linking: Linking,
    rng: np.random.Generator,
    n_jobs: int | None = -1,
    cache_dir: Folder = None,
) -> Potentials:
    """Link each superpixel to those it touches, and to its nearest in images that share a tag.

    Parameters
    ----------
    corpus : Corpus
    tags : (n_images, C) bool
    linking : Linking
    rng : Generator
    n_jobs : int or None, default -1
        The number of threads; -1 uses every core. It does not affect the result.
    cache_dir : path, optional
        Where to keep each metric's links.

    Returns
    -------
    Potentials

    References
    ----------
    .. [1] A. Vezhnevets, V. Ferrari and J. M. Buhmann, "Weakly Supervised Semantic Segmentation
       with a Multi-Image Model", ICCV 2011.

    Examples
    --------
    >>> from mimseg import datasets, features
    >>> rng, photos = np.random.default_rng(0), list(datasets.make_scenes(4, 0).images)
    >>> corpus = features.describe(photos, features.ClassicalFeatures.fit(photos, rng))
    >>> potentials = link(corpus, np.ones((4, 1), bool), Linking(), rng)
    >>> len(potentials.weights(np.full(6, 1 / 6))) == len(potentials.edges)
    True
    """
    edges, between, layout = [corpus.edges], [], corpus.layout
    recall = linking.recall * min(1, _FULL_RECALL_ROWS / len(corpus.areas)) ** 0.2
    seeds = rng.integers(2**32, size=len(layout.distances)).tolist()
    searches = (
        _Search(corpus.block(name), distance, linking.k, linking.p, recall, seed)
        for (name, distance), seed in zip(layout.distances.items(), seeds, strict=True)
    )
    if linking.k and linking.between:
        at_once = n_jobs if len(corpus.areas) <= _SIDE_BY_SIDE_ROWS else 1
        collection = share((corpus.offsets, tags, cache_dir, n_jobs))
        for found in spread(_links, collection, searches, at_once):
            edges.append(found["edges"])
            between.append(found["weights"])
    else:
        between = [np.zeros(0, np.float32)] * len(layout.distances)
    within = within_weights(corpus, linking, n_jobs)
    totals = 2 * np.array([(w.sum(), b.sum()) for w, b in zip(within, between, strict=True)])
    wanted = len(corpus.areas) * np.array([linking.within, linking.between])
    scales = np.divide(wanted, totals, out=np.zeros(totals.shape), where=totals > 0)
    return Potentials(np.concatenate(edges), within, between, scales.astype(np.float32))


class _Search(NamedTuple):
    """The search for neighbours under one metric, whose columns of the descriptors are `block`."""

    block: np.ndarray
    distance: Distance
    k: int
    p: int
    recall: float
    seed: int


def _links(collection: tuple, search: _Search) -> Arrays:
    """Find the edges between images under one metric."""
    offsets, tags, cache_dir, n_jobs = collection
    block, distance, k, p, recall, seed = search

    def find() -> Arrays:
        vectors = np.square(block) if distance == "chi2" else block
        nearest, distances = nearest_in_other_images(
            vectors, offsets, tags, k, p, distance, seed, n_jobs, recall=recall
        )
        found = nearest >= 0
        edges = np.column_stack([np.nonzero(found)[0].astype(np.int32), nearest[found]])
        return {"edges": edges, "weights": 1 - distances[found]}

    return cached(cache_dir, "neighbours", (offsets, tags, search), find)


def within_weights(corpus: Corpus, linking: Linking, n_jobs: int | None = -1) -> np.ndarray:
    """Return the weight of each edge within an image under each metric, (K, E)."""
    layout, pairs, n = corpus.layout, np.asarray(corpus.edges), len(corpus.descriptors)
    if pairs.shape[1:] != (2,) or ((pairs < 0) | (pairs >= n)).any():
        raise ValueError(f"edges must be pairs of superpixels, from 0 to {n - 1}.")
    weights = np.empty((len(layout.distances), len(corpus.edges)), np.float32)

    def weigh(edges: slice) -> None:
        for row, (metric, distance) in zip(weights, layout.distances.items(), strict=True):
            first, second = corpus.block(metric)[pairs[edges].T]
            row[edges] = _similarity(first, second, distance)

    thread_map(weigh, blocks(len(corpus.edges), _BLOCK_EDGES), n_jobs)
    return weights * weights * weights * corpus.lengths if linking.sharpened else weights


def _similarity(first: np.ndarray, second: np.ndarray, distance: Distance) -> np.ndarray:
    """Return ``1 - D`` for each pair of rows, which may be overwritten."""
    if distance == "cosine":
        return np.maximum(0.5 + 0.5 * np.einsum("ed,ed->e", unit(first), unit(second)), 0)
    # The rows are square roots of histograms. For those, 1 - D is the sum of 2ab / (a + b).
    first *= first
    second *= second
    return 2 * np.einsum("ed,ed->e", first, second / (first + second + 1e-12))
