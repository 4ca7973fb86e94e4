"""What is known of whole pictures, turned into what is known of their tiles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..io import VOID
from ..io.tiles import Grid
from ..runtime.threads import thread_map
from ..superpixels.packing import PackedMap
from .annotations import MOSTLY_DRAWN, Supervision


def cut_supervision(
    given: Supervision, grids: Sequence[Grid], n_jobs: int | None = -1
) -> tuple[Supervision, np.ndarray]:
    """Give each tile its part of the masks, points and boxes, and the tags that those show.

    Returns
    -------
    tiles : Supervision
    unsettled : (n_tiles, C) bool
        The picture's other tags, which the tile may or may not have. There are none in a tile that
        is mostly drawn, and a class that is boxed in the picture is only where its boxes are.
    """

    def cut(i: int) -> list[tuple[np.ndarray, np.ndarray, bool, PackedMap | None, np.ndarray]]:
        grid, tags, packed = grids[i], given.tags[i], given.drawn[i]
        if grid.whole:
            return [(tags, np.zeros_like(tags), given.complete[i], packed, given.boxes[i])]
        drawing = None if packed is None else packed.unpack()
        unboxed = tags.copy()
        unboxed[given.boxes[i][:, 0].astype(int)] = False
        tiles = []
        for k in range(len(grid)):
            boxes = _cut_boxes(given.boxes[i], grid, k)
            counts: np.ndarray = np.zeros(len(tags))
            if drawing is not None:
                part = grid.cut(drawing, k)
                counts = np.bincount(part[part != VOID], minlength=len(tags))
            shown, full = counts > 0, counts.sum() > MOSTLY_DRAWN * np.prod(grid.tile)
            shown[boxes[:, 0].astype(int)] = True
            if len(grid) == 1:
                shown = tags
            drawn = PackedMap.of(part) if counts.any() else None
            tiles.append((shown, unboxed & ~shown & ~full, given.complete[i] | full, drawn, boxes))
        return tiles

    tiles = [tile for picture in thread_map(cut, range(len(grids)), n_jobs) for tile in picture]
    tags, unsettled, complete, drawn, boxes = map(list, zip(*tiles, strict=True))
    cut_up = replace(
        given, tags=np.array(tags), complete=np.array(complete), drawn=drawn, boxes=boxes
    )
    if given.doubted is not None:
        cut_up.doubted = given.doubted.repeat(list(map(len, grids)), axis=0)
    return cut_up, np.array(unsettled)


def _cut_boxes(boxes: np.ndarray, grid: Grid, k: int) -> np.ndarray:
    """Return the parts of a picture's boxes that tile `k` shows, mirror images included."""
    rows, columns = grid.positions(k)
    corners = boxes[:, 1:] * np.tile(grid.size[::-1], 2)
    low = np.minimum(corners[:, :2], np.subtract(grid.size[::-1], 1)).astype(int)
    high = np.maximum(np.ceil(corners[:, 2:]), low + 1)
    near = (low <= [columns.max(), rows.max()]) & (high > [columns.min(), rows.min()])
    parts = [
        [boxes[b, 0], left, top, right, bottom]
        for b in np.flatnonzero(near.all(axis=1))
        for left, right in _stretches((low[b, 0] <= columns) & (columns < high[b, 0]))
        for top, bottom in _stretches((low[b, 1] <= rows) & (rows < high[b, 1]))
    ]
    return np.array(parts).reshape(-1, 5)


def _stretches(inside: np.ndarray) -> np.ndarray:
    """Return where each run of True starts and ends, as shares of the length, (n, 2)."""
    return np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2) / len(inside)
