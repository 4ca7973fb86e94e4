"""TIFFs of any size, read window by window.

A TIFF is stored in *segments*, which are tiles or strips of rows, each compressed on its own. Only
those that a window touches are decoded, and the latest are kept for the windows that overlap it.
"""

import math
import os
import threading
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags

from ..runtime.files import PathLike
from .bands import Raster, Scale
from .deep_colour import open_tiff, stores_intensities, tiff_raster
from .images import named_errors, raster_photo
from .limits import MAX_SEGMENT_VALUES, MAX_WINDOWED_SIDE
from .reading import Reading
from .tiles import Window

_SAMPLED_SEGMENTS, _SAMPLED_PIXELS = 400, 1_000_000  # to find the intensity scale from


def is_tiff(source: Any) -> bool:
    """Tell whether a picture is given as a file with the extension of a TIFF."""
    is_file = isinstance(source, str | os.PathLike)
    return is_file and Path(source).suffix.lower() in (".tif", ".tiff")


def windowed_size(source: Any) -> tuple[int, int] | None:
    """Return the height and width of a picture if `TiffWindows` can read it, and otherwise None."""
    if not is_tiff(source):
        return None
    with named_errors(source), open_tiff(source) as page:
        upright = page.tags.valueof(ExifTags.Base.Orientation, 1) == 1
        plain = stores_intensities(page.photometric, page.compression)
        divided = math.prod(_segment_shape(page)) * page.samplesperpixel <= MAX_SEGMENT_VALUES
        return (page.imagelength, page.imagewidth) if upright and plain and divided else None


@dataclass
class _Slot:
    """A segment's place in the cache. One thread fills it while any others wait."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    pixels: np.ndarray | None = None


class TiffWindows:
    """A TIFF whose windows, ``picture[rows, columns]``, are (h, w, 3) uint8 on one intensity scale.

    Parameters
    ----------
    path : path
        One that has a `windowed_size`.
    reading : Reading
    n_rows : int
        The height of the windows. Read from the top, they then decode each segment only once.
    """

    def __init__(self, path: PathLike, reading: Reading, n_rows: int) -> None:
        self._path, self._reading = path, reading
        with named_errors(path), open_tiff(path) as page:
            self.size = page.imagelength, page.imagewidth
            if max(self.size) > MAX_WINDOWED_SIDE:
                raise ValueError(f"has a side over the limit of {MAX_WINDOWED_SIDE:,} pixels")
            self._page, self._decode, self._shape = page, page.decode, _segment_shape(page)
            self._counts = [-(-n // side) for n, side in zip(self.size, self._shape, strict=True)]
            if len(page.dataoffsets) < page.shaped[0] * math.prod(self._counts):
                raise ValueError("is damaged: it lists too few tiles or strips for its size")
            if np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
                raise ValueError("is cut short")
            empty = np.empty((0, 0, page.samplesperpixel), page.dtype)
            self._like = tiff_raster(page, empty)
            self._scale = self._sampled_scale()
        n_kept = (n_rows // self._shape[0] + 2) * self._counts[1]
        self._slot, self._lock = lru_cache(n_kept)(lambda *place: _Slot()), threading.Lock()

    def __getitem__(self, window: Window) -> np.ndarray:
        pixels = np.empty([span.stop - span.start for span in window] + [3], np.uint8)
        for (row, to_rows, rows), (column, to_columns, columns) in self._parts(window):
            pixels[to_rows, to_columns] = self._pixels(row, column)[rows, columns]
        return pixels

    def missing(self, rows: slice) -> np.ndarray:
        """Return which pixels of some rows have no data, or are transparent, as (h, W) bool."""
        missing, like = np.zeros((rows.stop - rows.start, self.size[1]), bool), self._like
        if like.has_alpha or like.values.dtype.kind == "f" or not math.isnan(like.no_data):
            with named_errors(self._path):
                for down, across in self._parts((rows, slice(0, self.size[1]))):
                    place, here, there = zip(down, across, strict=True)
                    missing[here] = self._raster(*place).missing()[there]
        return missing

    def _parts(self, window: Window) -> Any:
        """Yield, for each segment of a window, the result of `_overlaps` for both axes."""
        return product(*map(_overlaps, window, self._shape, strict=True))

    def _pixels(self, row: int, column: int) -> np.ndarray:
        with self._lock:
            slot = self._slot(row, column)
        with slot.lock:
            if slot.pixels is None:
                with named_errors(self._path):
                    slot.pixels = raster_photo(
                        self._raster(row, column), self._reading, self._scale
                    )
            return slot.pixels

    def _raster(self, row: int, column: int) -> Raster:
        """Decode one segment, with all of its bands."""
        page, planes = self._page, []
        height, width = np.minimum(self._shape, self.size - np.multiply([row, column], self._shape))
        with Path(self._path).open("rb") as file:
            for plane in range(page.shaped[0]):
                index = (plane * self._counts[0] + row) * self._counts[1] + column
                file.seek(page.dataoffsets[index])
                data = file.read(min(page.databytecounts[index], 16 * MAX_SEGMENT_VALUES)) or None
                values, _, shape = self._decode(data, index, jpegtables=page.jpegtables)
                if values is None:  # a sparse file leaves out the segments that have no data
                    values = np.full(shape, page.nodata, page.dtype)
                planes.append(values[0, :height, :width])
        return replace(self._like, values=planes[0] if len(planes) == 1 else np.dstack(planes))

    def _sampled_scale(self) -> Scale:
        """Find the intensity scale from segments all over the picture."""
        order = np.random.default_rng(0).permutation(math.prod(self._counts))
        n_pixels = math.prod(self._shape) * min(len(order), _SAMPLED_SEGMENTS)
        step, sample = n_pixels // _SAMPLED_PIXELS + 1, []
        for index in order.tolist():
            raster = self._raster(*divmod(index, self._counts[1]))
            colours = self._reading.colours(raster)
            if colours.dtype == np.uint8:
                return 0, 255
            if (present := colours[~raster.missing()]).any():  # a scene may be mostly margin
                sample.append(present[::step].copy())
            if len(sample) == _SAMPLED_SEGMENTS:
                break
        return self._reading.scale(np.concatenate(sample)[None]) if sample else (0, 1)


def _segment_shape(page: Any) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip, page.imagelength), page.imagewidth


def _overlaps(span: slice, side: int) -> list[tuple[int, slice, slice]]:
    """Return each segment along one axis of a window, with what they share in the terms of each."""
    found = []
    for first in range(span.start // side * side, span.stop, side):
        low, high = max(span.start, first), min(span.stop, first + side)
        in_window = slice(low - span.start, high - span.start)
        found.append((first // side, in_window, slice(low - first, high - first)))
    return found
