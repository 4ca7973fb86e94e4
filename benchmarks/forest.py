"""The hashing forest with naive Bayes, against scikit-learn's `RandomTreesEmbedding`.

Each grows a forest on the superpixels of MSRC-21, then ten times fits naive Bayes to their true
classes, weighted by area, and scores every class of every superpixel. Both may use all cores.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomTreesEmbedding

from mimseg import datasets, superpixels
from mimseg.appearance.bayes import fit_bayes, score_classes
from mimseg.appearance.forest import ROWS_PER_LEAF, HashingForest
from mimseg.runtime.threads import blocks, thread_map

from ._timing import Row, data_folder, print_table, timed

N_REFITS, N_CLASSES, N_TREES, DEPTH, BLOCK_ROWS = 10, 21, 100, 10, 2048

Scorer = Callable[[np.ndarray], np.ndarray]


class Superpixels(NamedTuple):
    """Descriptors (N, 944), and the number of pixels of each class, (N, 21)."""

    X: np.ndarray
    pixels: np.ndarray


def describe(image: np.ndarray, mask: np.ndarray) -> Superpixels:
    """Count colours and local binary patterns in each superpixel, and with its neighbours."""
    regions = superpixels.slic(image)
    colours = (image // 43) @ np.array([36, 6, 1])
    grey = image[..., 1]
    shifts = [(y, x) for y in (-2, 0, 2) for x in (-2, 0, 2) if y or x]
    patterns = np.packbits([np.roll(grey, shift, (0, 1)) > grey for shift in shifts], axis=0)[0]
    own = np.hstack(
        [superpixels.count(regions, *words) for words in [(colours, 216), (patterns, 256)]]
    )
    near = np.eye(len(own))
    i, j = superpixels.adjacency(regions)[0].T
    near[i, j] = near[j, i] = 1
    X = np.hstack([counts / counts.sum(axis=1, keepdims=True) for counts in (own, near @ own)])
    classes = np.where((mask >= 0) & (mask < N_CLASSES), mask, N_CLASSES)
    pixels = superpixels.count(regions, classes, N_CLASSES + 1)[:, :-1]
    return Superpixels(X[pixels.any(axis=1)].astype(np.float32), pixels[pixels.any(axis=1)])


def load(split: str) -> Superpixels:
    """Describe the superpixels of one split that are not void."""
    data = datasets.load_msrc21(data_folder("msrc21"), split=split)
    return Superpixels(
        *map(np.vstack, zip(*map(describe, data.images, data.masks, strict=True), strict=True))
    )


def ours(X: np.ndarray, labels: np.ndarray, areas: np.ndarray) -> Scorer:
    """Build, refit, and return the function that scores new descriptors."""
    forest = HashingForest(N_TREES, DEPTH, random_state=0).fit(X)
    leaves = forest.apply(X)
    for _ in range(N_REFITS):
        weights = sparse.csr_array((areas, labels, np.arange(len(X) + 1)), (len(X), N_CLASSES))
        table = fit_bayes(leaves, weights, forest.n_leaves)
        score_classes(table, leaves)
    return lambda new: score_classes(table, forest.apply(new))


class PeerForest:
    """`RandomTreesEmbedding` grown on as many rows as each of our trees, with naive Bayes.

    Leaves are encoded and counted directly, in float32 and on two threads, which is faster than
    the embedding's `transform` followed by `MultinomialNB`.
    """

    def __init__(self, X: np.ndarray) -> None:
        sample = np.random.default_rng(0).choice(X, ROWS_PER_LEAF * 2**DEPTH, replace=False)
        self.trees = RandomTreesEmbedding(N_TREES, max_depth=DEPTH, n_jobs=-1, random_state=0)
        self.trees.fit(sample)
        self.first = np.cumsum([0, *(tree.tree_.node_count for tree in self.trees)], dtype="i4")

    def encode(self, X: np.ndarray) -> list[sparse.csr_array]:
        """Return the leaf indicators of consecutive blocks of rows, which fit in the cache."""

        def block(rows: slice) -> sparse.csr_array:
            leaves = np.array([tree.tree_.apply(X[rows]) for tree in self.trees], "i4").T
            indptr = np.arange(len(leaves) + 1, dtype="i4") * N_TREES
            entries = np.ones(leaves.size, "f4"), (leaves + self.first[:-1]).ravel(), indptr
            return sparse.csr_array(entries, (len(leaves), self.first[-1]))

        return thread_map(block, blocks(len(X), BLOCK_ROWS))

    def fit(self, leaves: list, labels: np.ndarray, areas: np.ndarray) -> np.ndarray:
        """Return the log-probability of each leaf under each class, (n_leaves, N_CLASSES)."""
        weights, n_leaves = (areas / areas.mean()).astype("f4"), self.first[-1]
        parts = list(zip(leaves, blocks(len(labels), BLOCK_ROWS), strict=True))

        def count(half: int) -> np.ndarray:
            counts = np.zeros(n_leaves * N_CLASSES, "f4")
            for part, rows in parts[half::2]:
                cells = part.indices.reshape(-1, N_TREES) * N_CLASSES + labels[rows, None]
                np.add.at(counts, cells.ravel(), np.repeat(weights[rows], N_TREES))
            return counts.reshape(n_leaves, N_CLASSES)

        # About half of the columns are inner nodes, which are never counted or read.
        totals = np.bincount(labels, weights, N_CLASSES) + 0.05 * n_leaves / N_TREES
        return np.log((sum(thread_map(count, range(2))) + 0.1) / totals.astype("f4"))

    def score(self, leaves: list, table: np.ndarray) -> np.ndarray:
        """Return the log-likelihood of each row under each class."""
        return np.vstack(thread_map(lambda part: part @ table, leaves))


def theirs(X: np.ndarray, labels: np.ndarray, areas: np.ndarray) -> Scorer:
    """Do the same as `ours` with the peer."""
    forest = PeerForest(X)
    leaves = forest.encode(X)
    for _ in range(N_REFITS):
        table = forest.fit(leaves, labels, areas)
        forest.score(leaves, table)
    return lambda new: forest.score(forest.encode(new), table)


def accuracy(scorer: Scorer, test: Superpixels) -> str:
    """Return per-class and pixel accuracy, in per cent."""
    is_predicted = np.eye(N_CLASSES)[scorer(test.X).argmax(axis=1)]
    right, total = (is_predicted * test.pixels).sum(axis=0), test.pixels.sum(axis=0)
    return f"{100 * np.mean(right / total):.1f} / {100 * right.sum() / total.sum():.1f}"


def rows() -> Iterator[Row]:
    """Yield the row, with the accuracy of each on the validation images."""
    train, val = load("train"), load("val")
    problem = train.X, train.pixels.argmax(axis=1), train.pixels.sum(axis=1)
    (our_time, mine), (their_time, other) = (timed(partial(f, *problem)) for f in (ours, theirs))
    yield Row(
        f"ERHF of {N_TREES} trees of depth {DEPTH}, and {N_REFITS} refits",
        "RandomTreesEmbedding",
        our_time,
        their_time,
        f"per-class / pixel accuracy {accuracy(mine, val)} against {accuracy(other, val)}",
    )


if __name__ == "__main__":
    print_table(rows())
