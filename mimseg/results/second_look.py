"""A second look, pixel by pixel, at each small thing that was found in a background.

A pore or a crack is thinner than a superpixel, and the vote that smooths larger outlines erases it.
So each is redrawn from a colour model of its own, as in GrabCut. Only a window round it is read,
and so the cost follows what was found.
"""

import cv2
import numpy as np

from ..io.masks import fill_from_nearest

_LARGEST = 5  # the area of a small thing at most, in average superpixels
_MARGIN = 1.5  # of its window, in sides of an average superpixel
_N_ROUNDS, _FEWEST_PIXELS = 2, 6
_NOISE = 2.0  # the least variance of a colour channel
# In log-odds: the most that colour can say, and what it must say for a pixel to leave the thing or
# to join it. The last rises with the distance, in sides of a superpixel.
_SUREST, _TO_LEAVE, _TO_JOIN, _PER_SIDE = 4.0, 0.0, 2.0, 3.0


def redraw_small_things(
    photo: np.ndarray, cut: np.ndarray, refined: np.ndarray, labels: np.ndarray, background: int
) -> np.ndarray:
    """Redraw the outlines between the background and each connected region of few superpixels.

    Parameters
    ----------
    photo : (h, w, 3) uint8
    cut, refined : (h, w) int32
        The superpixels as they were labelled, and after `mimseg.superpixels.refine`.
    labels : (n,) int
        The class of each superpixel.
    background : int

    Returns
    -------
    (h, w) int32
        A copy of `refined` in which pixels have moved between superpixels. Every small thing that
        `cut` has is still there.
    """
    mask, moved, side = labels.take(cut), refined.copy(), np.sqrt(cut.size / len(labels))
    margin = int(_MARGIN * side) + 2
    for label in np.setdiff1d(labels, background):
        _, regions, stats, _ = cv2.connectedComponentsWithStats((mask == label).view(np.uint8))
        for number, (x, y, width, height, area) in enumerate(stats[1:], 1):
            if area > _LARGEST * side**2:
                continue
            window = np.s_[
                max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin
            ]
            inside, around = regions[window] == number, mask[window] == background
            if not around.any():
                continue
            thing, now = _outline(photo[window], inside, around, side), moved[window]
            lost = (inside | around) & ~thing & (labels.take(now) == label)
            for pixels, source in ((thing, inside), (lost, around)):
                np.copyto(now, fill_from_nearest(cut[window], source), where=pixels)
    return moved


def _outline(photo: np.ndarray, inside: np.ndarray, around: np.ndarray, side: float) -> np.ndarray:
    """Return which pixels of a window belong to the thing that is roughly `inside`."""
    colours, free = _colours(photo, side), inside | around
    distances = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3) / side
    prior, thing = np.where(inside, _TO_LEAVE, -_TO_JOIN - _PER_SIDE * distances), inside
    for _ in range(_N_ROUNDS):
        if min(thing.sum(), (free & ~thing).sum()) < _FEWEST_PIXELS:
            break
        odds = _log_density(colours, thing) - _log_density(colours, free & ~thing)
        chosen = free & (cv2.GaussianBlur(odds.clip(-_SUREST, _SUREST), (0, 0), 0.5) + prior > 0)
        pieces = cv2.connectedComponents(chosen.view(np.uint8))[1]
        chosen &= np.isin(pieces, pieces[chosen & inside])  # nothing new starts elsewhere
        if chosen.sum() < _FEWEST_PIXELS:
            break
        thing = chosen
    return thing


def _colours(photo: np.ndarray, side: float) -> np.ndarray:
    """Return (4, h * w): Lab, and the lightness less its local median, which ignores shading."""
    lab = cv2.split(cv2.cvtColor(photo, cv2.COLOR_RGB2Lab))
    colours = np.array([*lab, cv2.medianBlur(lab[0], min(int(side) | 1, 255))], np.float32)
    colours[3] = colours[0] - colours[3]
    return colours.reshape(4, -1)


def _log_density(colours: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Score every pixel under a Gaussian of the colours `where`, (h, w), up to a constant."""
    weights, n = where.ravel().astype(np.float32), int(np.count_nonzero(where))
    offsets = colours - (colours @ weights / n)[:, None]
    covariance = (offsets * weights) @ offsets.T / (n - 1) + _NOISE * np.eye(len(colours))
    squares = (np.linalg.inv(covariance).astype(np.float32) @ offsets * offsets).sum(axis=0)
    return (squares + float(np.linalg.slogdet(covariance)[1])).reshape(where.shape) / -2
