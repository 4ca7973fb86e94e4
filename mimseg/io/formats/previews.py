"""Pictures to look at: each photo tinted by its mask, as a JPEG."""

import io
from pathlib import Path

from PIL import Image

from ..guard import Guard
from ..overlays import overlay
from ..photos import read_photo
from .writers import PhotoWriter, Prediction

MAX_SIDE = 1600


def _write(guard: Guard, path: Path, prediction: Prediction) -> None:
    photo = read_photo(prediction.photo, MAX_SIDE)[0]
    picture = overlay(photo, prediction.mask, classes=prediction.classes)
    Image.fromarray(picture).save(buffer := io.BytesIO(), "JPEG", quality=90)
    guard.write_bytes(path, buffer.getvalue())


WRITER: PhotoWriter = PhotoWriter("overlay", "overlays/{}.jpg", _write)
