"""The Multi-Image Model put together from scikit-image, scikit-learn and pygco.

It has as many superpixels, words, metrics, neighbours and rounds as mimseg's default. Every step
is vectorised, and photos, blocks of neighbours and trees are spread over the cores. It does less
than mimseg's fit: it has no Fisher vectors, prior, tag model or refinement.
"""

from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy import ndimage, sparse
from skimage import color, feature, io, measure, segmentation
from sklearn.cluster import MiniBatchKMeans
from sklearn.ensemble import RandomTreesEmbedding
from sklearn.metrics import pairwise_distances_argmin
from sklearn.naive_bayes import MultinomialNB
from threadpoolctl import threadpool_limits

from .expansion import pygco

N_SUPERPIXELS, N_WORDS, K, SHORTLIST, N_ROUNDS = 100, (64, 64, 128, 128), 3, 24, 5
METRICS = (0, 1, 2, 4, 5, 6)  # colour, texture and fine gradients; own and dilated


def local_descriptors(photo: np.ndarray) -> list[np.ndarray]:
    """Return grids of colour, texture and, at two scales, DAISY: scikit-image's dense SIFT."""
    lab = color.rgb2lab(photo.astype(np.float32) / 255)
    grey = lab[..., 0] / 100
    orders = ((0, 1), (1, 0), (0, 2), (2, 0), (1, 1))
    texture = [ndimage.gaussian_filter(grey, s, o)[::4, ::4] * s for s in (1, 2, 4) for o in orders]
    padded = (np.pad(level, 8, mode="reflect") for level in (grey, grey[::2, ::2]))
    daisies = [feature.daisy(level, step=4, radius=8, rings=2, histograms=7) for level in padded]
    return [lab[::2, ::2], np.dstack(texture), *daisies]


def describe(path: Path, vocabularies: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Return a photo's superpixels, their edges, histograms and other descriptors."""
    photo = io.imread(path)
    # It returns about two thirds of the superpixels that it is asked for.
    labels = segmentation.slic(photo, int(1.5 * N_SUPERPIXELS), max_num_iter=5, start_label=0)
    n = labels.max() + 1
    touching = np.eye(n, dtype=np.float32)
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        touching[first, second] = touching[second, first] = 1
    counts, moments = [], []
    for grid, centres in zip(local_descriptors(photo), vocabularies, strict=True):
        ys, xs = (
            np.arange(m) * side // m for m, side in zip(grid.shape, labels.shape, strict=False)
        )
        owner, points = labels[np.ix_(ys, xs)].ravel(), grid.reshape(-1, grid.shape[2]).astype("f")
        words = pairwise_distances_argmin(points, centres)
        counts.append(
            np.bincount(owner * len(centres) + words, minlength=n * len(centres)).reshape(n, -1)
        )
        members = sparse.coo_array(
            (np.ones(len(owner)), (owner, np.arange(len(owner)))), (n, len(owner))
        )
        moments.append(members @ points / np.maximum(members.sum(axis=1), 1)[:, None])
    counts += [touching @ part for part in counts]
    histograms = [part / np.maximum(part.sum(axis=1, keepdims=True), 1) for part in counts]
    shape = measure.regionprops_table(labels + 1, properties=("bbox", "centroid", "area"))
    descriptors = np.column_stack([*histograms, *moments, *shape.values()]).astype(np.float32)
    return labels, np.argwhere(np.triu(touching, 1)), descriptors


def chi_square(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return half the chi-square sum along the last axis."""
    return ((first - second) ** 2 / (first + second + 1e-12)).sum(axis=-1) / 2


def neighbours(histograms: np.ndarray, offsets: np.ndarray, tags: np.ndarray) -> tuple:
    """Shortlist by a product of square roots among images that share a tag, and re-rank."""
    roots, image_of = np.sqrt(histograms), np.repeat(np.arange(len(tags)), np.diff(offsets))

    def search(image: int) -> tuple[np.ndarray, np.ndarray]:
        own = np.arange(offsets[image], offsets[image + 1])
        pool = np.flatnonzero((tags @ tags[image])[image_of] & (image_of != image))
        short = pool[np.argpartition(roots[own] @ roots[pool].T, -SHORTLIST)[:, -SHORTLIST:]]
        distances = chi_square(histograms[own, None], histograms[short])
        order = np.argsort(distances)
        short, distances = (np.take_along_axis(a, order, 1) for a in (short, distances))
        repeated = np.tril(image_of[short][:, :, None] == image_of[short][:, None], -1).any(axis=2)
        kept = ~repeated & (np.cumsum(~repeated, axis=1) <= K)
        return np.column_stack([own[np.nonzero(kept)[0]], short[kept]]), 1 - distances[kept]

    with threadpool_limits(1):
        found = Parallel(-1, prefer="threads")(map(delayed(search), range(len(tags))))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def fit(paths: list[Path], tags: np.ndarray) -> tuple[list[np.ndarray], str]:
    """Return a mask for each photo from (n_images, C) tags, and the size of the problem."""
    rng, parallel = np.random.default_rng(0), Parallel(-1)
    sample = parallel(
        delayed(local_descriptors)(io.imread(p)) for p in rng.choice(np.array(paths), 32)
    )
    vocabularies = []
    for grids, n_words in zip(zip(*sample, strict=True), N_WORDS, strict=True):
        points = np.vstack([rng.choice(g.reshape(-1, g.shape[2]), 500) for g in grids]).astype("f")
        vocabularies.append(MiniBatchKMeans(n_words, random_state=0).fit(points).cluster_centers_)
    maps, touching, parts = zip(
        *parallel(delayed(describe)(p, vocabularies) for p in paths), strict=True
    )
    offsets, descriptors = np.cumsum([0, *map(len, parts)]), np.vstack(parts)

    within = np.vstack([pairs + first for pairs, first in zip(touching, offsets, strict=False)])
    edges, weights, bounds = [within], [np.zeros(len(within))], np.cumsum([0, *N_WORDS, *N_WORDS])
    for metric in METRICS:
        histograms = np.ascontiguousarray(descriptors[:, bounds[metric] : bounds[metric + 1]])
        weights[0] += 1 - chi_square(*histograms[within.T])
        pairs, similarities = neighbours(histograms, offsets, tags)
        edges.append(pairs)
        weights.append(similarities)
    all_edges, all_weights = np.sort(np.vstack(edges)), np.concatenate(weights).clip(0) / 36

    leaves = RandomTreesEmbedding(100, max_depth=10, n_jobs=-1, random_state=0).fit_transform(
        descriptors
    )
    allowed = np.repeat(tags, np.diff(offsets), axis=0)
    labels = (rng.random(allowed.shape) * allowed).argmax(axis=1)
    for _ in range(N_ROUNDS):
        bayes = MultinomialNB(alpha=0.1, fit_prior=False)
        bayes.partial_fit(
            leaves, labels, range(tags.shape[1]), descriptors[:, -1] / descriptors[:, -1].mean()
        )
        unary = np.where(allowed, -bayes.predict_joint_log_proba(leaves) / 25, np.inf)
        labels = pygco(unary - unary.min(axis=1, keepdims=True), all_edges, all_weights)()
    masks = [labels[first:][superpixels] for superpixels, first in zip(maps, offsets, strict=False)]
    return masks, "{:,} x {:,} descriptors, ".format(
        *descriptors.shape
    ) + f"{len(all_edges):,} edges"
