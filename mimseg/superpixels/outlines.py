"""Outlines at the level of pixels.

Both functions move pixels from one superpixel to another, so whatever is known per superpixel,
labels and probabilities alike, follows the new outline.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ..io.masks import resize_mask
from ._vote import vote

_COLOUR_SCALE = 35.0
_AFFINITY = np.exp(-np.arange(3 * 255 + 1, dtype=np.float32) / _COLOUR_SCALE)
_MAX_SMOOTHED_SIDE = 1280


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
    for step in steps:
        superpixels = _poll(np.ascontiguousarray(photo), superpixels, labels, step)
    return superpixels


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
    return _poll(np.zeros((*larger.shape, 3), np.uint8), larger, labels, max(1, round(gain / 2)))


def _poll(photo: np.ndarray, superpixels: np.ndarray, labels: np.ndarray, step: int) -> np.ndarray:
    if superpixels.min() < 0:
        raise ValueError("superpixels must be numbered from 0.")
    superpixels, labels = np.ascontiguousarray(superpixels, np.int32), labels.astype(np.int32)
    mask = labels.astype(np.uint16).take(superpixels)
    window = np.ones((2 * step + 3,) * 2, np.uint8)
    band = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, window) > 0
    out = superpixels.copy()
    vote(photo, superpixels, labels, band.view(np.uint8), step, _AFFINITY, out)
    return out
