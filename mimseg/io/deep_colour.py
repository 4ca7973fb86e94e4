"""What Pillow cannot give: over 8 bits a channel, over four bands, and the layout of a TIFF."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..runtime.files import PathLike
from .bands import Raster
from .limits import check_size

_DEEP_PPM = ("PPM", ("RGB", 65535))
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _YCBCR = 0, 1, 2, 6  # TIFF's codes for kinds of colour
_NO_ALPHA, _JPEG = 0, 7  # and for an extra band that is not opacity, and for a compression
# Compressions that Pillow's own libtiff may lack: LERC, LZMA, Zstandard, WebP, JPEG XL and 2000.
NEWER_COMPRESSIONS = (34887, 34925, 50000, 50001, 50002, 52546, 33003, 33005, 34712)
NO_DATA_TAG = 42113  # GDAL's, which holds as text the value that stands for missing data


def has_deep_colour(image: Image.Image) -> bool:
    """Tell whether a file that Pillow has not yet decoded has more bits or bands than it shows."""
    if image.format == "TIFF":
        tags, names = image.getexif(), ExifTags.Base
        more_bands = tags.get(names.SamplesPerPixel, 1) > len(image.getbands())
        return more_bands or np.max(tags.get(names.BitsPerSample, 8)) > 8
    if image.mode not in ("RGB", "RGBA") or not (tiles := getattr(image, "tile", None)):
        return False
    layout = tiles[0][3]  # the arguments of the decoder
    return (image.format == "PNG" and ";16" in layout) or (image.format, layout) == _DEEP_PPM


def stores_intensities(photometric: int, compression: int) -> bool:
    """Tell whether a TIFF decodes to grey levels or RGB, and not to inks or a palette's indices."""
    plain = photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    return plain or (photometric, compression) == (_YCBCR, _JPEG)


def decode_with_opencv(source: PathLike | bytes) -> np.ndarray:
    """Return the RGB or RGBA values that a PNG or PPM file stores."""
    import cv2

    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels are damaged")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


@contextmanager
def open_tiff(source: PathLike | bytes) -> Iterator[Any]:
    """Yield the first page of a TIFF, unless the others are more than its smaller previews."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
        if not file.pages:
            raise UnidentifiedImageError
        first, *others = (page.aspage() for page in file.pages[:4])
        areas = [p.imagelength * p.imagewidth for p in others if not (p.is_mask or p.is_reduced)]
        if first.imagedepth > 1 or 2 * max(areas, default=0) > first.imagelength * first.imagewidth:
            raise ValueError("is a stack of several pictures: save each as a file of its own")
        yield first


def decode_tiff(source: PathLike | bytes) -> Raster:
    """Return all that a TIFF stores, turned upright."""
    with open_tiff(source) as page:
        check_size(page.imagelength, page.imagewidth, page.samplesperpixel)
        planes, _, height, width, _ = page.shaped
        values = page.asarray(squeeze=False, maxworkers=1).reshape(planes, height, width, -1)
        raster = tiff_raster(page, np.moveaxis(values, 0, 2).reshape(height, width, -1))
        return raster.turned(int(page.tags.valueof(ExifTags.Base.Orientation, 1)))


def tiff_raster(page: Any, values: np.ndarray) -> Raster:
    """Return (h, w, B) values of a TIFF's page, with what its tags say about them."""
    no_data = math.nan
    with suppress(ValueError):
        no_data = float(page.tags.valueof(NO_DATA_TAG, "nan"))
    return Raster(
        values,
        is_rgb=page.photometric == _RGB,
        has_alpha=any(kind != _NO_ALPHA for kind in page.extrasamples[-1:]),
        no_data=no_data,
        inverted=page.photometric == _WHITE_IS_ZERO,
        profile=page.tags.valueof(ExifTags.Base.InterColorProfile),
    )
