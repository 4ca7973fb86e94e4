"""Pictures cut into overlapping tiles, each of which is then treated as a photo."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.ragged import starts
from .images import as_rgb
from .lazy import LazySequence
from .photos import Photos

_TOLERANCE = 1.25  # sides within this factor of each other count as the same scale

Size = tuple[int, int]
Window = tuple[slice, slice]


@dataclass(frozen=True)
class Grid:
    """The tiles of one picture, numbered row by row.

    Attributes
    ----------
    size : (H, W)
        Of the picture.
    tile : (h, w)
        Of each tile. Where it is larger than the picture, a mirror image fills the rest.
    tops, lefts : arrays of int
        Where the rows and the columns of tiles start.

    Examples
    --------
    >>> grid = Grid.of((100, 250), tile=(100, 100), overlap=0.25)
    >>> len(grid), grid.lefts.tolist()
    (3, [0, 75, 150])
    """

    size: Size
    tile: Size
    tops: np.ndarray
    lefts: np.ndarray

    @classmethod
    def of(cls, size: Sequence[int], tile: Sequence[int], overlap: float) -> Grid:
        """Spread tiles evenly, so that neighbours share at least `overlap` of their side.

        A picture of about a tile's size is a single tile.
        """
        if similar(size, tile):
            tile = size
        height, width = map(int, size)
        (h, tops), (w, lefts) = map(
            _spread, (height, width), map(int, tile), [overlap] * 2, strict=True
        )
        return cls((height, width), (h, w), tops, lefts)

    def __len__(self) -> int:
        return len(self.tops) * len(self.lefts)

    @property
    def whole(self) -> bool:
        """Whether the only tile is the picture itself."""
        return self.tile == self.size

    def window(self, k: int) -> Window:
        """Return the rows and columns of the picture that tile `k` covers."""
        row, column = divmod(k, len(self.lefts))
        top, left = int(self.tops[row]), int(self.lefts[column])
        height, width = map(min, self.tile, self.size, strict=True)
        return np.s_[top : top + height, left : left + width]

    def cut(self, pixels: Any, k: int) -> np.ndarray:
        """Return tile `k` of an (H, W, ...) picture or mask."""
        part = np.asarray(pixels[self.window(k)])
        lacking = [(0, n) for n in np.subtract(self.tile, part.shape[:2])]
        return np.pad(part, lacking + [(0, 0)] * (part.ndim - 2), "symmetric")

    def positions(self, k: int) -> list[np.ndarray]:
        """Return the picture's row for each row of tile `k`, and likewise the columns."""
        return [
            np.pad(np.arange(span.start, span.stop), (0, n - span.stop + span.start), "symmetric")
            for span, n in zip(self.window(k), self.tile, strict=True)
        ]

    def touching(self, window: Window) -> list[np.ndarray]:
        """Return the rows of tiles, and the columns of tiles, that have pixels in a window."""
        return [
            np.flatnonzero((firsts < span.stop) & (firsts + side > span.start))
            for firsts, side, span in zip((self.tops, self.lefts), self.tile, window, strict=True)
        ]


def similar(size: Sequence[int], other: Sequence[int]) -> bool:
    """Tell whether two sizes are about the same, perhaps after a quarter turn."""
    return all(map(_close, sorted(size), sorted(other), strict=True))


def first_tiles(grids: Sequence[Grid]) -> np.ndarray:
    """Number all pictures' tiles in turn: picture i has those from entry i up to entry i + 1."""
    return starts([len(grid) for grid in grids])


def cut_maps(maps: Sequence[Any], grids: Sequence[Grid]) -> LazySequence[np.ndarray]:
    """Return the tiles of an (H, W) array for each grid, in one sequence."""
    return LazySequence(sum(map(len, grids)), _Cutter(maps, grids, None))


def cut_photos(pictures: Sequence[Any], grids: Sequence[Grid], max_side: int) -> Photos:
    """Return the tiles of (H, W, 3) uint8 pictures, as `load_photos` would return them."""
    sizes = np.repeat([grid.tile for grid in grids], [len(grid) for grid in grids], axis=0)
    return Photos(sizes, _Cutter(pictures, grids, max_side))


class _Cutter:
    """Returns tile after tile. It keeps the latest pictures, since reading one decodes a file."""

    _lock = threading.Lock()

    def __init__(
        self, pictures: Sequence[Any], grids: Sequence[Grid], max_side: int | None
    ) -> None:
        self.pictures, self.grids, self.max_side = pictures, grids, max_side
        self.firsts, self.latest = first_tiles(grids), dict[int, Any]()

    def __call__(self, k: int) -> np.ndarray:
        i = int(np.searchsorted(self.firsts, k, "right")) - 1
        grid = self.grids[i]
        tile = grid.cut(self._kept(i) if len(grid) > 1 else self.pictures[i], k - self.firsts[i])
        return tile if self.max_side is None else as_rgb(tile, self.max_side)

    def _kept(self, i: int) -> Any:
        with self._lock:
            if i not in self.latest:
                self.latest = dict([*self.latest.items()][-1:]) | {i: self.pictures[i]}
            return self.latest[i]


def _close(first: int, second: int) -> bool:
    return max(first, second) <= _TOLERANCE * min(first, second)


def _spread(length: int, side: int, overlap: float) -> tuple[int, np.ndarray]:
    """Return the side of the tiles along one axis, and where they start."""
    if _close(length, side):
        side = length
    rest = max(length - side, 0)
    n_steps = math.ceil(rest / (side * (1 - overlap)))
    return side, np.linspace(0, rest, n_steps + 1).round().astype(np.int64)
