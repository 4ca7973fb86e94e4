"""Masks as tiled TIFFs, written some rows at a time and placed on the map like their picture."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags

from ..runtime.threads import blocks
from .deep_colour import NO_DATA_TAG, open_tiff
from .guard import Guard
from .images import named_errors
from .masks import palette, stored_values
from .origin import classes_id
from .windows import is_tiff

TILE = 256
# Pixel scale, tie points, transformation, the three tables of keys, and a satellite's camera model.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_CLASSIC_BYTES = 2**31  # a file that might pass 4 GB must be a BigTIFF, which fewer programs open


@dataclass
class MaskRows:
    """A mask that is made while it is read, and so need not fit in memory. It can be read once.

    Attributes
    ----------
    shape : (H, W)
    rows : iterable of (h, W) int16
        From the top. Each but the last has a multiple of 256 rows.
    """

    shape: tuple[int, ...]
    rows: Iterable[np.ndarray]

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> MaskRows:
        """Apply a function to the rows as they are read."""
        return MaskRows(self.shape, map(function, self.rows))


def write_tiff_mask(
    guard: Guard, path: Path, mask: np.ndarray | MaskRows, classes: Sequence[str | None], photo: Any
) -> None:
    """Write a reserved file, with the georeferencing and resolution of `photo` if that is a TIFF.

    Its values and colours are those of `mimseg.io.write_mask`, and void is marked as no data.
    """
    import tifffile

    rows = mask.rows if isinstance(mask, MaskRows) else [mask]
    dtype = stored_values(np.full((1, 1), -1), len(classes)).dtype
    options = _placement(photo) if is_tiff(photo) else {"extratags": []}
    options["extratags"].append((NO_DATA_TAG, "s", 0, str(np.iinfo(dtype).max), True))
    if dtype == np.uint8:
        colours = np.pad(palette(255), [(0, 1), (0, 0)]).T * np.uint16(257)
        options |= {"photometric": "palette", "colormap": colours}

    def tiles() -> Iterator[np.ndarray]:
        for some in rows:
            values = stored_values(some, len(classes))
            for down in blocks(len(values), TILE):
                yield from (values[down, across] for across in blocks(values.shape[1], TILE))

    with guard.write(path, classes=classes_id(classes)) as temporary:
        tifffile.imwrite(
            temporary,
            tiles(),
            shape=mask.shape,
            dtype=dtype,
            tile=(TILE, TILE),
            compression="zlib",
            compressionargs={"level": 1},
            maxworkers=1,
            bigtiff=mask.shape[0] * mask.shape[1] * dtype.itemsize > _CLASSIC_BYTES,
            description=json.dumps({"classes": list(classes)}),
            metadata=None,
            software="mimseg",
            **options,
        )


def _placement(photo: Any) -> dict[str, Any]:
    """Return the arguments of ``tifffile.imwrite`` that say where a TIFF's pixels lie."""
    with named_errors(photo), open_tiff(photo) as page:
        if page.tags.valueof(ExifTags.Base.Orientation, 1) != 1:
            return {"extratags": []}  # the tags describe the stored pixels, and a mask is upright
        # These hold the tags' bytes, so the mask must have the same byte order.
        tags = [page.tags[code].astuple() for code in _GEO_TAGS if code in page.tags]
        options = {"extratags": tags, "byteorder": page.parent.byteorder}
        resolution = [page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution")]
        if np.all(resolution):
            options |= {"resolution": resolution, "resolutionunit": page.resolutionunit}
        return options
