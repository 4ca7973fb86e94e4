"""Whether the photos need a background class, for the parts that no tag names."""

from collections.abc import Callable

import numpy as np

from ..io import VOID
from .annotations import Supervision

_UNTAGGED_SHARE = 0.1  # fewer photos without a tag are more likely an oversight
SAMPLED_PHOTOS = 300  # the most that the measure of unexplained regions looks at
# How much goes unexplained in a large collection whose tags do name everything, since matches are
# imperfect; with a margin. Classical features match less well than pretrained ones.
_PRETRAINED_FLOOR, _CLASSICAL_FLOOR = 0.07, 0.54
_SINGLE_TAG_LIMIT = 0.1  # one class seldom fills a photo, so then little evidence is needed
_MOSTLY_SINGLE = (0.3, 0.7)  # the shares of photos with one tag between which that limit takes over
_NOISE = 0.6  # the measure's standard deviation, times the square root of the number of photos
# The standard deviations above the limit between which belief rises from 0 to 1. Missing a
# background costs more than doubting a needless one, so it starts below the limit.
_UNCLEAR = (-0.5, 2.5)


def background_belief(
    given: Supervision, pretrained: bool, unexplained: Callable[[np.ndarray], float]
) -> tuple[float, str]:
    """Weigh the evidence that the annotations leave much of the photos unnamed.

    Parameters
    ----------
    given : Supervision
    pretrained : bool
        Whether the features come from a pretrained network.
    unexplained : callable
        From (n_images, C) tags to how much of the photos they fail to explain, from 0 to 1. It is
        slow, so it is called only if the annotations do not settle the matter.

    Returns
    -------
    belief : float
        From 0, for no background class, to 1, for a certain one.
    reason : str
    """
    counts = given.tags[given.complete].sum(axis=1)
    if given.named_background >= 0:
        return 1, "the annotations name it"
    if (n_empty := (counts == 0).sum()) >= max(3, _UNTAGGED_SHARE * len(counts)):
        return 1, f"{n_empty} of the photos have none of the classes"
    if given.tags.any(axis=0).sum() == 1:
        return 1, "there is only one other class"
    if _masks_are_full(given):
        return 0, "the masks name most of their pixels"
    if _boxes_leave_gaps(given):
        return 1, "the boxes leave much of their photos uncovered"
    n_photos = min((counts > 0).sum(), SAMPLED_PHOTOS)
    floor = _PRETRAINED_FLOOR if pretrained else _CLASSICAL_FLOOR
    # In a small collection, a region often has no true match at all.
    usual = floor + (1 - floor) * min(13 / (n_photos + 10), 0.25)
    single = (counts <= 1).sum() / max(len(counts), 1)
    limit = np.interp(single, _MOSTLY_SINGLE, (usual, _SINGLE_TAG_LIMIT))
    excess = unexplained(given.tags & given.complete[:, None]) - limit
    belief = float(np.interp(excess * max(n_photos, 1) ** 0.5 / _NOISE, _UNCLEAR, (0, 1)))
    if belief == 0:
        return 0, "the tags seem to name most of each photo"
    if belief == 1:
        return 1, "the tags leave much of each photo unnamed"
    return belief, (
        "the tags may leave part of each photo unnamed. As that is unclear, it gets less room; "
        "background=True or False (--background yes or no) settles it"
    )


def _boxes_leave_gaps(given: Supervision) -> bool:
    """Return whether boxes cover under 70% of most of the photos whose tags are all boxed."""
    covered = [
        np.prod(boxes[:, 3:] - boxes[:, 1:3], axis=1).sum()
        for boxes, tags, complete in zip(given.boxes, given.tags, given.complete, strict=True)
        if complete and len(boxes) and len(np.unique(boxes[:, 0])) == tags.sum()
    ]
    return bool(covered) and bool(np.median(covered) < 0.7)


def _masks_are_full(given: Supervision) -> bool:
    """Return whether there are several masks, and the first few leave little void."""
    shares = [(drawn.unpack() != VOID).mean() for drawn in list(filter(None, given.drawn))[:20]]
    return len(shares) >= 3 and bool(np.median(shares) > 0.6)
