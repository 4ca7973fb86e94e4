"""What the photos themselves say about their tags: an unnamed background, and forgotten tags."""

from typing import cast

import numpy as np

from ..appearance import TagPrior
from ..appearance.linear import Linear
from ..appearance.terms import PriorTerm
from ..features import Corpus
from ..features.projection import Projection
from ..graph import nearest_in_other_images
from ..runtime.threads import serial_blas
from ..supervision import Supervision
from ..supervision.background import SAMPLED_PHOTOS
from .problem import Problem

_SAMPLED_ROWS = 6000
_COMPONENTS, _BASIS_ROWS = 48, 2000
_N_MATCHES = 6
_MOST, _USEFUL_CHANCE = 2 / 3, 0.05
_LEAST_CHANCE = 0.05  # if a tag is on every photo, it explains everything, and the share is 0
# Classical features that suit a collection explain about this share of its tags' entropy, or half
# of it with so many photos. MSRC-21 reaches 0.61 with 276; PASCAL VOC, 0.22 with 553.
_GOOD_SHARE, _HALF_AT_PHOTOS, _FEWEST_PHOTOS = 0.45, 60, 20


def unexplained_share(
    corpus: Corpus, tags: np.ndarray, rng: np.random.Generator, n_jobs: int | None = -1
) -> float:
    """Measure how much of the photos no tag accounts for.

    Each region is matched with the regions most like it in several other photos. If it shows a
    tagged class, those photos all have that tag. If it shows scenery that nobody tags, then for
    each tag of its photo, some of them lack it. Regions near the border count most, as do those
    with close matches, since a poor match says nothing.

    Returns
    -------
    float
        The share of matches that lack a region's best tag, relative to photos picked at random:
        0 if the tags explain every region, and 1 if they explain none.
    """
    images = np.sort(rng.permutation(np.flatnonzero(tags.any(axis=1)))[:SAMPLED_PHOTOS])
    if len(images) < 2:
        return 0.0
    rows = np.sort(rng.permutation(corpus.rows(images))[:_SAMPLED_ROWS])
    own, table = np.searchsorted(images, corpus.image_of[rows]), tags[images]
    offsets = np.searchsorted(own, np.arange(len(images) + 1))
    k = min(_N_MATCHES, max(1, len(images) // 5))
    with serial_blas():
        points = _components(corpus, rows)
    nearest, distances = nearest_in_other_images(
        points, offsets, None, k, 1, "cosine", rng, n_jobs, recall=0.9
    )
    closeness = 1 - distances.mean(axis=1).argsort(kind="stable").argsort() / len(rows)
    weights = corpus.areas[rows] * (corpus.column("radius")[rows] ** 2 + 1e-6) * closeness**3

    at_random = (own[:, None] + rng.integers(1, len(images), nearest.shape)) % len(images)
    found, chance = (table[matches].mean(axis=1) for matches in (own[nearest], at_random))

    def lacking(shares: np.ndarray, enough: float) -> float:
        return float(np.average(np.maximum(1 - shares.max(axis=1) / enough, 0), weights=weights))

    # People who give several tags forget some, so a tag on most of the matches is enough, even if
    # the region's own photo lacks it. That test has no power where random photos pass it too.
    if np.median(table.sum(axis=1)) > 1 and lacking(chance, _MOST) > _USEFUL_CHANCE:
        return lacking(found, _MOST) / (lacking(chance, _MOST) + _LEAST_CHANCE)
    return lacking(found * table[own], 1) / (lacking(chance * table[own], 1) + _LEAST_CHANCE)


def _components(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """Return the principal components of these superpixels' local descriptors, less position."""
    n_local = corpus.layout.n_local
    standard = Linear.zeros(corpus, n_local, 1)
    standard.scale[slice(*corpus.layout.blocks["shape"])] = 0
    points = corpus.descriptors[rows, :n_local] * standard.scale
    return Projection.fit(points[:: len(rows) // _BASIS_ROWS + 1], _COMPONENTS, whiten=0.25)(points)


def forgotten_tags(
    corpus: Corpus,
    given: Supervision,
    background: bool,
    rng: np.random.Generator,
    n_jobs: int | None = -1,
) -> np.ndarray:
    """Return the (n_images, C) tags that the other photos make more likely than not."""
    known = given.complete & (given.tags.any(axis=1) | background)
    _, held_out = TagPrior.fit(corpus.image_descriptors, given.tags, known, rng, n_jobs)
    return held_out > 0.5


def weak_features(problem: Problem) -> str | None:
    """Return advice if classical features predict little of the tags of held-out photos."""
    known = problem.constraints.complete
    held_out = cast(PriorTerm, problem.unary.terms["prior"]).held_out
    tags = problem.constraints.tags[known]
    varies = tags.any(axis=0) & ~tags.all(axis=0)
    if held_out is None or len(tags) < _FEWEST_PHOTOS or not varies.any():
        return None
    surprise, by_chance = (
        -np.log(np.where(tags, likely, 1 - likely)[:, varies] + 1e-6).mean()
        for likely in (held_out[known], tags.mean(axis=0))
    )
    share = max(1 - surprise / by_chance, 0)
    if share >= _GOOD_SHARE * len(tags) / (len(tags) + _HALF_AT_PHOTOS):
        return None
    return (
        f"Classical features learned little: they explain {share:.0%} of the variation in the tags "
        'of held-out photos, so expect poor masks. features="dinov2" (--features dinov2) is far '
        "more accurate on real photos."
    )
