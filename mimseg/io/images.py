"""Pictures of any common kind, as upright 8-bit RGB."""

import io
import logging
import os
import struct
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, UnidentifiedImageError

from ..runtime.extras import require
from ..runtime.files import PathLike
from .bands import Raster, Scale
from .deep_colour import (
    NEWER_COMPRESSIONS,
    NO_DATA_TAG,
    decode_tiff,
    decode_with_opencv,
    has_deep_colour,
    open_tiff,
    stores_intensities,
)
from .lazy import LazySequence
from .limits import MAX_PIXELS, TooLargeError, check_size
from .reading import Reading
from .tones import to_bytes, to_srgb

# A file, or the contents of one that an annotation embeds.
Source = PathLike | bytes

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Pillow would otherwise try every format it knows, and hand PostScript to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF", "HEIF")
# What Pillow's and tifffile's decoders raise for a damaged file.
_DAMAGE = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    RuntimeError,
    struct.error,
    zlib.error,
)
_LARGER = (
    "A larger picture can only be predicted, by a model with tiled=True (--tiled), through "
    "predict_file or 'mimseg predict'. It must be a grey, RGB or many-band TIFF in tiles or strips."
)
_PNG_TAIL = 1 << 16
_RASTER = "mimseg.raster"  # the key in a Pillow image's info for the numbers that it was made from

# Pillow logs an error for each TIFF of many bands, which tifffile then reads.
logging.getLogger("PIL.TiffImagePlugin").addFilter(lambda log: "More samples" not in log.msg)


class ImageFiles(LazySequence[np.ndarray]):
    """A sequence of photos, each read by `read_image` when it is asked for.

    Parameters
    ----------
    paths : sequence of paths
    """

    def __init__(self, paths: Sequence[Source]) -> None:
        self._paths = paths = list(paths)
        super().__init__(len(paths), partial(_read_item, paths))

    @property
    def paths(self) -> list[Source]:
        """The file of each picture."""
        return [self._paths[i] for i in self._indices]


def read_image(path: Source, max_side: int | None = None) -> np.ndarray:
    """Read a picture as a viewer shows it: upright, in sRGB, with white behind transparency.

    Parameters
    ----------
    path : path
        A picture of more than 8 bits is put on the scale of `intensity_range`.
    max_side : int, optional
        Reduce the picture until its longer side is no more than this.

    Returns
    -------
    ndarray of shape (H, W, 3), uint8

    Examples
    --------
    >>> from PIL import Image
    >>> from mimseg.io import read_image
    >>> Image.new("L", (640, 480)).save("grey.jpg")
    >>> read_image("grey.jpg", max_side=64).shape
    (48, 64, 3)
    """
    return read_reduced(path, max_side)[0]


def image_size(path: Source) -> tuple[int, int]:
    """Return the height and width of a picture once it is upright, without decoding it.

    Examples
    --------
    >>> from PIL import Image
    >>> from mimseg.io import image_size
    >>> Image.new("RGB", (640, 480)).save("photo.jpg")
    >>> image_size("photo.jpg")
    (480, 640)
    """
    with open_image(path) as image:
        return upright_size(image)


def orientation(image: Image.Image) -> int:
    """Return the EXIF orientation that is still to be applied, from 1 (none) to 8."""
    if image.format == "TIFF":
        return 1  # Pillow turns a TIFF itself
    if image.format == "PNG" and (file := image.fp):  # type: ignore[attr-defined]
        # Metadata may follow the pixels, where Pillow finds it only by decoding them all.
        file.seek(max(0, file.seek(0, os.SEEK_END) - _PNG_TAIL))
        if any(map(file.read().__contains__, (b"eXIf", b"Raw profile type", b"XML:com.adobe"))):
            image.load()
        if raw := image.info.get("Raw profile type APP1"):  # an older name, which Pillow lacks
            image.info.setdefault("Raw profile type exif", raw)
    value = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)  # decodes nothing
    return value if value in _TURNS else 1


def turn(image: Image.Image, exif_orientation: int) -> Image.Image:
    """Apply an EXIF orientation."""
    return image.transpose(_TURNS[exif_orientation]) if exif_orientation in _TURNS else image


@contextmanager
def open_image(path: Source) -> Iterator[Image.Image]:
    """Open a picture, refusing one that is too large. Any error in the block names the file."""
    with named_errors(path), _open(path) as image:
        check_size(image.height, image.width)
        if image.format == "TIFF" and image.is_animated:  # type: ignore[attr-defined]
            with open_tiff(path):
                pass  # it refuses a stack
        yield image


@contextmanager
def named_errors(path: Source) -> Iterator[None]:
    """Turn whatever a decoder raises in the block into an error that names the file."""
    name = _name(path)
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(f"{name}: no such file") from None
    except UnidentifiedImageError:
        raise ValueError(f"{name}: not a picture in a known format") from None
    except Image.DecompressionBombError:
        raise ValueError(f"{name}: over the limit of {MAX_PIXELS:,} pixels. {_LARGER}") from None
    except TooLargeError as error:
        raise ValueError(f"{name}: {error}. {_LARGER}") from None
    except _DAMAGE as error:
        raise ValueError(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def read_reduced(
    path: Source, max_side: int | None, reading: Reading | None = None
) -> tuple[np.ndarray, tuple[int, int]]:
    """Return the upright RGB picture at a bounded size, and its full height and width."""
    with open_image(path) as image:
        kind = image.format
        if kind in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
            warnings.warn(f"{_name(path)} is an animation: its first frame is used.", stacklevel=2)
        if (raster := raster_of(image, path, reading)) is not None:
            return reduce_image(reading.image(raster) if reading else _shown(raster), max_side)
        full, exif_orientation = upright_size(image), orientation(image)
        size = _reduced_size(image.size, max_side)
        # A JPEG decodes several times faster at a half, a quarter or an eighth of its size.
        draft = image.draft(None, size) if size != image.size else None
        small = _to_rgb(image, size, draft[1] if draft else None)
        return np.array(turn(small, exif_orientation)), full


def raster_of(image: Image.Image, path: Source | None, reading: Reading | None) -> Raster | None:
    """Return the upright numbers of an open picture, unless Pillow's own colours will do."""
    if _RASTER in image.info:
        return image.info[_RASTER]
    chosen = reading is not None and reading.bands is not None
    if path is not None and image.format == "TIFF":
        tags, names = image.getexif(), ExifTags.Base
        layout = tags.get(names.PhotometricInterpretation, 1), tags.get(names.Compression, 1)
        special = has_deep_colour(image) or NO_DATA_TAG in tags or layout[1] in NEWER_COMPRESSIONS
        if (chosen or special) and stores_intensities(*layout):
            return decode_tiff(path)
    if path is not None and image.format != "TIFF" and has_deep_colour(image):
        values = decode_with_opencv(path)
    elif image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)
    elif chosen:
        values = np.asarray(image if image.mode in ("L", "LA", "RGBA") else image.convert("RGB"))
    else:
        return None
    raster = replace(Raster.of(values), profile=image.info.get("icc_profile"))
    return raster.turned(orientation(image))


def raster_photo(raster: Raster, reading: Reading, scale: Scale) -> np.ndarray:
    """Return a window of a picture as (h, w, 3) uint8, given the scale of the whole."""
    colours = reading.colours(raster)
    if colours.shape[2] == 3 and not (raster.has_alpha or raster.inverted or raster.profile):
        return np.ascontiguousarray(to_bytes(colours, scale))
    return reduce_image(raster.image(colours, scale, reading.bands), None)[0]


def reduce_image(image: Image.Image, max_side: int | None) -> tuple[np.ndarray, tuple[int, int]]:
    """Return what `read_reduced` does, for an upright picture that is already in memory."""
    return np.array(_to_rgb(image, _reduced_size(image.size, max_side))), image.size[::-1]


def as_rgb(
    array: ArrayLike, max_side: int | None = None, scale: tuple[float, float] | None = None
) -> np.ndarray:
    """Convert an array to a photo, as `read_image` would a file with the same values.

    Parameters
    ----------
    array : array of shape (H, W) or (H, W, C)
        Grey or RGB, with or without an alpha channel, of any number type.
    max_side : int, optional
        As for `read_image`.
    scale : (float, float), optional
        The values that become black and white. By default, the array's `intensity_range`.

    Returns
    -------
    ndarray of shape (H, W, 3), uint8

    Examples
    --------
    >>> from mimseg.io import as_rgb
    >>> as_rgb([[0.0, 1.0]]).tolist()
    [[[0, 0, 0], [255, 255, 255]]]
    """
    raster = Raster.of(array)
    height, width, channels = raster.values.shape
    check_size(height, width)
    if channels == 3 and _reduced_size((width, height), max_side) == (width, height):
        return np.ascontiguousarray(to_bytes(raster.values, scale))
    return reduce_image(raster.image(raster.colours(), scale), max_side)[0]


def _open(path: Source) -> Image.Image:
    suffix = "" if isinstance(path, bytes) else Path(path).suffix.lower()
    if suffix in (".heic", ".heif", ".hif"):
        require("pillow_heif", "heic").register_heif_opener()
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        return Image.open(io.BytesIO(path) if isinstance(path, bytes) else path, formats=formats)
    except UnidentifiedImageError:
        if isinstance(path, bytes) or suffix not in (".tif", ".tiff"):
            raise
    image = _shown(raster := decode_tiff(path))  # Pillow has no mode for these numbers
    image.info[_RASTER] = raster
    return image


def _shown(raster: Raster) -> Image.Image:
    """Return what a viewer shows: the first three bands, on the picture's own scale."""
    return raster.image(raster.colours(), None)


def _name(path: Source) -> object:
    return "an embedded image" if isinstance(path, bytes) else path


def _read_item(paths: Sequence[Source], i: int) -> np.ndarray:
    return read_image(paths[i])


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Return the height and width of an open picture, once it is turned."""
    return (image.width, image.height) if orientation(image) >= 5 else (image.height, image.width)


def _reduced_size(size: tuple[int, int], max_side: int | None) -> tuple[int, int]:
    scale = 1 if max_side is None else min(1, max_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _to_rgb(
    image: Image.Image, size: tuple[int, int], box: tuple[float, float, float, float] | None = None
) -> Image.Image:
    """Convert to sRGB, resizing `box` to `size` first so that a profile costs little."""
    profile = image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        image = Image.fromarray(to_bytes(np.asarray(image)))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    elif image.mode == "CMYK":  # inks do not mix linearly
        image, profile = to_srgb(image, profile), None
    if image.size != size:
        image = image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=2)
    return to_srgb(image, profile)
