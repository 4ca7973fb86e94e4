"""Masks in PASCAL VOC's own numbering and colours, as other people's code reads them."""

import io
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from ..io import Guard, ImageFiles
from ..io.class_lists import VOC_PALETTE
from ..io.formats.voc import VOC_CLASSES
from ..io.mask_folder import MaskFolder
from ..io.origin import classes_id
from ..runtime.stages import digest
from ..runtime.threads import thread_map
from .protocol import Benchmark, Row


class VocMasks:
    """Reserves a PNG for each photo of a VOC benchmark now, and writes them after the fit.

    Parameters
    ----------
    folder : Path
        Gets ``classes.txt``, and the folders ``train`` and ``val`` for the photos that were
        learned from and those that were scored.
    benchmark : Benchmark
    guard : mimseg.io.Guard
    """

    def __init__(self, folder: Path, benchmark: Benchmark, guard: Guard) -> None:
        splits = {"train": benchmark.train, "val": benchmark.test}
        self.paths = [
            folder / split / Path(name).with_suffix(".png")
            for split, data in splits.items()
            for name in data.names
        ]
        photos = [path for data in splits.values() for path in cast(ImageFiles, data.images).paths]
        guard.protect(benchmark.train.files | benchmark.test.files)
        guard.reserve(self.paths, "mask", photos=photos)
        self.guard, self.folder = guard, MaskFolder(folder, self.paths, guard, VOC_CLASSES)

    def write(self, row: Row, n_jobs: int | None = -1) -> None:
        """Write the masks of a row's first seed."""
        numbers = np.array([VOC_CLASSES.index(name) for name in row.classes], np.uint8)
        sources = [(masks, i) for masks in row.masks or () for i in range(len(masks))]

        def write_one(k: int) -> None:
            masks, i = sources[k]
            image = Image.fromarray(values := numbers[masks[i]])
            image.putpalette(VOC_PALETTE.tobytes())
            image.save(buffer := io.BytesIO(), "PNG")
            origin = {"pixels": digest(values), "classes": classes_id(VOC_CLASSES)}
            self.guard.write_bytes(self.paths[k], buffer.getvalue(), **origin)

        with self.guard.lock(self.folder.folder), self.folder.writing(VOC_CLASSES):
            thread_map(write_one, range(len(self.paths)), n_jobs)
