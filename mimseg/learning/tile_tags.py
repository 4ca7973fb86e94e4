"""Which tiles of a large picture show its tags.

A tag says that a class is somewhere in a picture. If every tile inherits it, most are tagged
wrongly, and the class spreads over them. But a tile that lacks the class looks like tiles of the
pictures that lack the tag. So each tile is scored by a regression on the tiles of other pictures,
and keeps a tag if it scores above most of the tiles that surely lack it.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from ..features.projection import unit
from ..runtime.threads import serial_blas

_N_FOLDS, _N_ROUNDS = 5, 2
_MAX_LANDMARKS, _RIDGE = 1000, 3.0
_QUANTILE = 0.9  # of the scores of the tiles that lack a class
_SIGNIFICANCE = 0.06  # three pictures against three can reach 0.05


@serial_blas()
def likely_tags(
    descriptors: np.ndarray,
    pictures: np.ndarray,
    shown: np.ndarray,
    unsettled: np.ndarray,
    complete: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the tags that each tile surely or probably has, (n_tiles, C) bool.

    Parameters
    ----------
    descriptors : (n_tiles, G) float32
    pictures : (n_tiles,) int
        The picture of each tile.
    shown, unsettled : (n_tiles, C) bool
        The classes that are known to be in a tile, and the others that its picture has.
    complete : (n_tiles,) bool
        Whether a tile lacks all the remaining classes.
    rng : numpy.random.Generator

    Returns
    -------
    (n_tiles, C) bool
        Every tag of a picture stays on at least one of its tiles. It stays on all unless the scores
        tell the pictures with the class from those without it, which takes three of each.
    """
    from scipy.stats import mannwhitneyu

    tags = possible = shown | unsettled
    absent = ~possible & complete[:, None]
    judged = np.flatnonzero(unsettled.any(axis=0) & absent.any(axis=0))
    if not len(judged) or not pictures.any():
        return tags
    estimate = _held_out_regression(descriptors, pictures, rng)

    def tells_apart(label: int, score: np.ndarray) -> bool:
        sides = (_best(score, pictures, side[:, label]) for side in (possible, absent))
        test = mannwhitneyu(*(best[np.isfinite(best)] for best in sides), alternative="greater")
        return test.pvalue < _SIGNIFICANCE

    scores = estimate(tags[:, judged])
    judged = judged[list(map(tells_apart, judged.tolist(), scores.T, strict=True))]
    for _ in range(_N_ROUNDS if len(judged) else 0):
        scores, tags = estimate(tags[:, judged]), possible.copy()
        for label, score in zip(judged, scores.T, strict=True):
            limit = np.quantile(score[absent[:, label]], _QUANTILE)
            best = _best(score, pictures, possible[:, label])
            tags[:, label] &= shown[:, label] | (score >= np.minimum(limit, best[pictures]))
    return tags


def _best(scores: np.ndarray, pictures: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the highest score among each picture's chosen tiles; minus infinity for none."""
    best = np.full(pictures.max() + 1, -np.inf)
    np.maximum.at(best, pictures[chosen], scores[chosen])
    return best


def _held_out_regression(
    descriptors: np.ndarray, pictures: np.ndarray, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a kernel ridge regression from (n, C) tags to scores, which other pictures give."""
    directions = unit(descriptors - descriptors.mean(axis=0))
    landmarks = rng.permutation(len(directions))[:_MAX_LANDMARKS]
    kernel = np.exp(directions @ directions[landmarks].T - 1).astype(np.float64)
    system = kernel.T @ kernel + _RIDGE * kernel[landmarks] + 1e-3 * np.eye(len(landmarks))
    folds = rng.permutation(pictures.max() + 1)[pictures] % _N_FOLDS
    held = [folds == fold for fold in np.unique(folds)]
    factors = [linalg.lu_factor(system - kernel[own].T @ kernel[own]) for own in held]

    def estimate(tags: np.ndarray) -> np.ndarray:
        scores = np.empty(tags.shape)
        for own, factor in zip(held, factors, strict=True):
            targets = (tags - tags[~own].mean(axis=0)) * ~own[:, None]
            scores[own] = kernel[own] @ linalg.lu_solve(factor, kernel.T @ targets)
        return scores

    return estimate
