"""Outlines at the level of pixels.

Both functions move pixels from one superpixel to another, so whatever is known per superpixel,
labels and probabilities alike, follows the new outline.
"""

from collections.abc import Sequence

import numpy as np

from ..io.masks import resize_mask
from ._vote import vote

_MAX_SMOOTHED_SIDE = 1280
_MAX_LABELS = 2**16


def refine(
    photo: np.ndarray, superpixels: np.ndarray, labels: np.ndarray, steps: Sequence[int] = (5, 3, 1)
) -> np.ndarray:
    """Move the outlines between labels onto the edges of a photo.

    Parameters
    ----------
    photo : (H, W, 3) uint8
    superpixels : (H, W) integers in 0..n-1
    labels : (n,) integers
    steps : sequence of int
        In each pass, a pixel near an outline polls 5 x 5 pixels that are this far apart.

    Returns
    -------
    (H, W) int32
        The superpixel of each pixel.
    """
    if photo.shape != (*superpixels.shape, 3):
        raise ValueError(f"photo has shape {photo.shape}, but superpixels {superpixels.shape}.")
    if any(step < 1 for step in steps):
        raise ValueError(f"steps must be positive, not {steps!r}.")
    return (
        _poll(np.ascontiguousarray(photo), superpixels, labels, steps)
        if len(steps)
        else superpixels
    )


def enlarge(superpixels: np.ndarray, labels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Enlarge an (h, w) label map towards `size`, rounding the steps off the labels' outlines.

    The result is no larger than 1,280 pixels a side; `resize_mask` does the rest.
    """
    gain = min(max(size), _MAX_SMOOTHED_SIDE) / max(superpixels.shape)
    if gain < 1.5:
        return superpixels
    larger = resize_mask(
        superpixels, [min(round(n * gain), m) for n, m in zip(superpixels.shape, size, strict=True)]
    )
    return _poll(None, larger, labels, [max(1, round(gain / 2))])


def _poll(
    photo: np.ndarray | None, superpixels: np.ndarray, labels: np.ndarray, steps: Sequence[int]
) -> np.ndarray:
    distinct = np.unique(labels)
    if len(distinct) > _MAX_LABELS:
        raise ValueError(f"labels may take at most {_MAX_LABELS:,} values, not {len(distinct):,}.")
    moved = np.array(superpixels, np.int32, order="C")
    vote(photo, moved, distinct.searchsorted(labels).astype(np.uint16), steps)
    return moved
