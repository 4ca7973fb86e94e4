"""The hashing forest with naive Bayes, against `RandomTreesEmbedding` with `MultinomialNB`.

Each grows a forest on the superpixels of MSRC-21, then ten times fits naive Bayes to their true
classes, weighted by area, and scores every class of every superpixel. Both may use all cores.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomTreesEmbedding
from sklearn.naive_bayes import MultinomialNB

from mimseg import datasets, superpixels
from mimseg.appearance.bayes import fit_bayes, score_classes
from mimseg.appearance.forest import HashingForest

from ._timing import Row, data_folder, print_table, timed

N_REFITS, N_CLASSES = 10, 21
FULL_SIZE = 100, 10  # trees, depth
# On the validation images, ours is as accurate at this size as the peer is at the full size.
SMALL_SIZE = 50, 8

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
    return Superpixels(*map(np.vstack, zip(*map(describe, data.images, data.masks), strict=True)))


def ours(X: np.ndarray, labels: np.ndarray, areas: np.ndarray, size: tuple[int, int]) -> Scorer:
    """Build, refit, and return the function that scores new descriptors."""
    forest = HashingForest(*size, random_state=0).fit(X)
    leaves = forest.apply(X)
    for _ in range(N_REFITS):
        weights = sparse.csr_array((areas, labels, np.arange(len(X) + 1)), (len(X), N_CLASSES))
        table = fit_bayes(leaves, weights, forest.n_leaves)
        score_classes(table, leaves)
    return lambda new: score_classes(table, forest.apply(new))


def theirs(X: np.ndarray, labels: np.ndarray, areas: np.ndarray, size: tuple[int, int]) -> Scorer:
    """Do the same with scikit-learn."""
    forest = RandomTreesEmbedding(size[0], max_depth=size[1], n_jobs=-1, random_state=0)
    leaves = forest.fit_transform(X)
    for _ in range(N_REFITS):
        bayes = MultinomialNB(alpha=0.1, fit_prior=False).fit(leaves, labels, areas / areas.mean())
        bayes.predict_joint_log_proba(leaves)
    return lambda new: bayes.predict_joint_log_proba(forest.transform(new))


def accuracy(scorer: Scorer, test: Superpixels) -> str:
    """Return per-class and pixel accuracy, in per cent."""
    is_predicted = np.eye(N_CLASSES)[scorer(test.X).argmax(axis=1)]
    right, total = (is_predicted * test.pixels).sum(axis=0), test.pixels.sum(axis=0)
    return f"{100 * np.mean(right / total):.1f} / {100 * right.sum() / total.sum():.1f}"


def rows() -> Iterator[Row]:
    """Yield a row at equal accuracy, and one at equal size."""
    train, test = load("trainval"), load("test")
    problem = train.X, train.pixels.argmax(axis=1), train.pixels.sum(axis=1)
    their_time, scorer = timed(partial(theirs, *problem, FULL_SIZE))
    their_accuracy = accuracy(scorer, test)
    for size in (SMALL_SIZE, FULL_SIZE):
        our_time, scorer = timed(partial(ours, *problem, size))
        yield Row(
            "ERHF, {} trees of depth {}: build, then ten refits".format(*size),
            "RandomTreesEmbedding, {} of depth {}, with MultinomialNB".format(*FULL_SIZE),
            our_time,
            their_time,
            f"per-class / pixel accuracy {accuracy(scorer, test)} against {their_accuracy}",
        )


if __name__ == "__main__":
    print_table(rows())
