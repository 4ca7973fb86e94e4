"""Writing CVAT's "Segmentation mask 1.1": a picture of the classes, and one of the objects.

It is laid out as PASCAL VOC is, so `voc` and `mask_pictures` read it.
"""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...runtime.stages import digest
from ..class_lists import VOC_PALETTE
from ..guard import Guard
from ..masks import palette
from ..numbering import Numbering
from ..origin import COLOUR_MASK
from ..text import read_text
from .writers import FolderWriter, Job, PhotoWriter, Prediction, check_extends

_MAX_OBJECTS = 254  # the colours of VOC's palette, without those of background and void


class Writer(FolderWriter):
    """Writes the list of photos, the colour of each class, and two pictures for each photo."""

    kind = "cvat-masks"
    names = ("cvat-masks/ImageSets/Segmentation/default.txt", "cvat-masks/labelmap.txt")

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        writers = (
            PhotoWriter(COLOUR_MASK, "cvat-masks/SegmentationClass/{}.png", _write_classes, False),
            PhotoWriter("objects", "cvat-masks/SegmentationObject/{}.png", _write_objects, False),
        )
        self.per_photo = [writer.files(job) for writer in writers]

    def check(self, numbering: Numbering) -> None:
        """Refuse to give new names to the colours in the pictures of other photos."""
        if (path := self.job.folder / self.names[1]).is_file():
            old, folder = read_text(path).splitlines(), path.with_name("SegmentationClass")
            check_extends(old, _label_map(numbering), folder, self.per_photo[0])

    def encode(
        self, summaries: dict[str, Any], numbering: Numbering, earlier: Path | None
    ) -> list[bytes]:
        """Return both text files."""
        if odd := [name for name in numbering.things if _writable(name) != name]:
            warnings.warn(
                f"CVAT's labelmap.txt cannot hold the name {odd[0]!r}, which is written as "
                f"{_writable(odd[0])!r}. The format cvat has no such limit.",
                stacklevel=2,
            )
        kept = earlier.read_text("utf-8", "surrogateescape").splitlines() if earlier else []
        files = dict.fromkeys([*kept, *self.job.stems]), _label_map(numbering)
        return [
            "".join(f"{n}\n" for n in lines).encode(errors="surrogateescape") for lines in files
        ]


def _colours(numbering: Numbering) -> dict[str, np.ndarray]:
    """Return the colour of each class but the background, as in mimseg's own masks."""
    colours = dict(zip(numbering.values, palette(len(numbering.values)), strict=True))
    return {name: colours[name] for name in numbering.things}


def _label_map(numbering: Numbering) -> list[str]:
    lines = (f"{_writable(n)}:{r},{g},{b}::" for n, (r, g, b) in _colours(numbering).items())
    return ["# label:color_rgb:parts:actions", "background:0,0,0::", *lines]


def _writable(name: str) -> str:
    return re.sub("^#|:", "_", name)


def _write_classes(guard: Guard, path: Path, prediction: Prediction) -> None:
    colours = _colours(prediction.numbering)
    _write(guard, path, prediction, [colours[each.name] for each in prediction.objects])


def _write_objects(guard: Guard, path: Path, prediction: Prediction) -> None:
    if len(prediction.objects) > _MAX_OBJECTS:
        warnings.warn(
            f"CVAT's masks have colours for {_MAX_OBJECTS} objects in a photo, so some share one. "
            "The format cvat has no such limit.",
            stacklevel=1,
        )
    numbers = 1 + np.arange(len(prediction.objects)) % _MAX_OBJECTS
    _write(guard, path, prediction, list(VOC_PALETTE[numbers]))


def _write(guard: Guard, path: Path, prediction: Prediction, colours: list[np.ndarray]) -> None:
    """Paint each object in its colour, on black."""
    picture = np.zeros((*prediction.mask.shape, 3), np.uint8)
    for each, colour in zip(prediction.objects, colours, strict=True):
        picture[each.window][each.crop] = colour
    Image.fromarray(picture).save(buffer := io.BytesIO(), "PNG")
    guard.write_bytes(path, buffer.getvalue(), pixels=digest(picture))
