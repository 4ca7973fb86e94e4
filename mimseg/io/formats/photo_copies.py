"""Copies of the photos, for the formats whose data sets hold their own."""

import io
import os
from pathlib import Path

from PIL import Image

from ..deep_colour import has_deep_colour
from ..guard import Guard
from ..images import open_image, orientation
from ..origin import PHOTO_COPY
from ..photos import read_photo
from .writers import PhotoFiles, Prediction

_KINDS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


def photo_copies(paths: list[Path]) -> PhotoFiles:
    """Return the files that copy each photo of a job to its path."""
    return PhotoFiles(PHOTO_COPY, paths, _copy, needs_photos=True)


def _copy(guard: Guard, path: Path, prediction: Prediction) -> None:
    """Copy a photo's file. A JPEG or PNG that programs read differently is saved upright as RGB."""
    photo, kind = prediction.photo, _KINDS.get(path.suffix.lower())
    if isinstance(photo, str | os.PathLike):
        with open_image(photo) as image:
            plain = image.format == kind and image.mode in ("L", "RGB") and orientation(image) == 1
            if kind is None or (plain and not has_deep_colour(image)):
                return guard.write_bytes(path, Path(photo).read_bytes())
    picture = Image.fromarray(read_photo(photo, None)[0])
    picture.save(buffer := io.BytesIO(), kind or "PNG", quality=95)
    return guard.write_bytes(path, buffer.getvalue())
