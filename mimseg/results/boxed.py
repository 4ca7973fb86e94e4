"""Exactly one object for each box that the user gave."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..io import Instance
from .cells import Cells

_DEVIATION = 0.25  # of an object's pixels, as a share of its box's side
_SMALLEST_PIECE = 0.02  # of an object's largest piece
_USUAL_FILL = 0.5  # the share of its box that an object covers


def boxed_masks(
    cells: Cells,
    labels: np.ndarray,
    places: np.ndarray,
    probabilities: np.ndarray,
    boxes: np.ndarray,
    classes: Sequence[str],
) -> list[Instance]:
    """Share out the pixels of each boxed class among its boxes.

    Where boxes overlap, a cell goes to the one in which it lies nearest to its predicted place. A
    box that is left without a pixel takes its likeliest ones, which other objects may have too.

    Parameters
    ----------
    cells : Cells
    labels : (n,) int
        The class of each cell that a box may take, and -1 for the others.
    places : (n, 2) float
        Where each cell should lie in its object; 0 where that is unknown.
    probabilities : (n_superpixels, C) float
    boxes : (n_boxes, 5) float
        The class, then left, top, right and bottom as shares of the photo.
    classes : sequence of C str
    """
    cell_map, centres = cells.runs.unpack(), cells.runs.geometry().centroids + 0.5
    size, kinds = np.array(cell_map.shape), boxes[:, 0].astype(int)
    lows = np.minimum(np.rint(boxes[:, [2, 1]] * size).astype(int), size - 1)
    highs = np.maximum(np.rint(boxes[:, [4, 3]] * size).astype(int), lows + 1)
    windows = [
        tuple(map(slice, low, high, strict=True)) for low, high in zip(lows, highs, strict=True)
    ]
    owners, least = np.full(size, -1, np.int32), np.full(size, np.inf, np.float32)
    for k, window in enumerate(windows):
        inside, sides = cell_map[window], highs[k] - lows[k]
        offsets = (centres - (lows[k] + highs[k]) / 2) / (_DEVIATION * sides)
        costs = np.square(offsets - places).sum(axis=1) + np.log(sides.prod())
        costs = np.where(labels == kinds[k], costs, np.inf).astype(np.float32)[inside]
        owners[window][costs < least[window]] = k
        np.minimum(least[window], costs, out=least[window])

    found = []
    for k, window in enumerate(windows):
        beliefs = probabilities[cells.superpixels, kinds[k]][cell_map[window]]
        if not (pixels := owners[window] == k).any():
            pixels = beliefs >= beliefs.max() / 2
        _, pieces, stats, _ = cv2.connectedComponentsWithStats(pixels.view(np.uint8))
        areas = stats[:, cv2.CC_STAT_AREA]
        pixels &= (areas >= _SMALLEST_PIECE * areas[1:].max())[pieces]
        score = beliefs[pixels].mean() * min(1, pixels.mean() / _USUAL_FILL)
        within = Instance.of(classes[kinds[k]], pixels, score)
        x, y = np.add(within.corner, lows[k, ::-1]).tolist()
        found.append(Instance(within.name, within.score, within.crop, (x, y), cell_map.shape))
    return found
