"""Asking a promptable segmenter for segments, and letting them vote for classes.

A segment has an accurate outline but no class. It takes the model's mean probabilities over its
area, and passes them on to each of its pixels. So a halo is outvoted by the rest of the segment
that it lies in, and a missed limb by the rest of its body.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from ..io.masks import resize_mask

#: From (n, 2) points ``x, y`` or (n, 4) boxes ``x0, y0, x1, y1``, as shares of the photo's width
#: and height, to (n, 3, s, s) logits of three segments each, and their (n, 3) estimated IoU.
Prompter = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_GRID = 7  # points along each side of the photo
_REACH = 0.1  # as a share of the side; points further from all things are left out
_MAX_BOXES = 12
_MIN_BOXED = 0.002  # the share of the photo that a region needs, to get a box
_PURITY_POWER = 8
_ABSTENTION = 0.5  # the weight of the model's own probabilities as one more voter
_OWN_SHARE = 0.5  # and their weight beside the outcome of the vote, which has 1
_BLUR = 0.7  # in cells of a segment's map; SAM dithers where it is unsure


@dataclass
class Proposals:
    """The n segments that a photo's prompts gave.

    Attributes
    ----------
    segments : (n, s * s) float32
        0 or 1, on a square grid.
    qualities : (n,) float
        The segmenter's estimate of each one's IoU.
    from_box : (n,) bool
        Whether the prompt was a box, and not a point.
    """

    segments: np.ndarray
    qualities: np.ndarray
    from_box: np.ndarray

    @classmethod
    def of(cls, prompt: Prompter, mask: np.ndarray, background: int = -1) -> Self:
        """Prompt with a grid of points, and with boxes around the regions of an (h, w) mask."""
        points = grid_points(mask != background)
        answers = [prompt(each) for each in (points, boxes(mask)) if len(each)]
        logits, qualities = map(np.concatenate, zip(*answers, strict=True))
        segments = (logits > 0).reshape(qualities.size, -1).astype(np.float32)
        return cls(segments, qualities.ravel(), np.arange(qualities.size) >= answers[0][1].size)

    def reduced(self, planes: np.ndarray) -> np.ndarray:
        """Average (K, h, w) planes over the cells of the grid, giving (K, s * s)."""
        planes, shape = planes.astype(np.float32, copy=False), self._shape
        return np.array(
            [cv2.resize(p, shape, interpolation=cv2.INTER_AREA).ravel() for p in planes]
        )

    def enlarged(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Smooth (s * s,) values on the grid, and enlarge them to (h, w)."""
        return cv2.resize(cv2.GaussianBlur(values.reshape(self._shape), (0, 0), _BLUR), shape[::-1])

    @property
    def _shape(self) -> tuple[int, int]:
        return (side := math.isqrt(self.segments.shape[1])), side


def vote(proposals: Proposals, probabilities: np.ndarray) -> np.ndarray:
    """Return (K, h, w) scores: the (K, h, w) probabilities, plus the votes of the segments."""
    segments, small = proposals.segments, proposals.reduced(probabilities)

    # A segment weighs more if SAM trusts it and if it lies within one class. Small ones weigh more
    # too, or a segment of the whole scene would swallow the objects in it.
    areas = segments.sum(axis=1) + 1
    shares = segments @ small.T / areas[:, None]
    weights = proposals.qualities**2 * shares.max(axis=1) ** _PURITY_POWER
    weights *= np.sqrt(segments.shape[1] / areas)
    tallies = (shares * weights[:, None]).T @ segments

    votes = _ABSTENTION * probabilities
    for total, tally in zip(votes, tallies, strict=True):
        total += proposals.enlarged(tally, total.shape)
    return votes / votes.sum(axis=0).clip(1e-9) + _OWN_SHARE * probabilities


def grid_points(things: np.ndarray) -> np.ndarray:
    """Return the (n, 2) prompts of a grid that lie in or near the true pixels of an (h, w) array.

    Prompts take most of the time, and those deep in the background have no outline to move. The
    nearest is always kept.
    """
    points, side = (np.indices((_GRID, _GRID)).reshape(2, -1).T[:, ::-1] + 0.5) / _GRID, 128
    empty = resize_mask((~things).view(np.uint8), (side, side))
    x, y = (points * side).astype(int).T
    distances = cv2.distanceTransform(empty, cv2.DIST_L2, 3)[y, x] / side
    return points[distances <= max(_REACH, distances.min())]


def boxes(mask: np.ndarray) -> np.ndarray:
    """Return (n, 4) prompts around the largest connected regions of an (h, w) mask."""
    regions = np.concatenate(
        [
            cv2.connectedComponentsWithStats((mask == label).view(np.uint8))[2][1:]
            for label in np.unique(mask)
        ]
    )
    largest = regions[np.argsort(-regions[:, cv2.CC_STAT_AREA], kind="stable")[:_MAX_BOXES]]
    left, top, width, height, _ = largest[largest[:, cv2.CC_STAT_AREA] >= _MIN_BOXED * mask.size].T
    return np.column_stack([left, top, left + width, top + height]) / np.tile(mask.shape[::-1], 2)
