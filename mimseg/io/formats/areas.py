"""A spreadsheet of how much of each photo each class covers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ..class_lists import read_class_list
from ..files import find_files
from ..masks import VOID, read_mask, runs
from ..numbering import Numbering
from ..origin import read_origin
from ..tags import is_background
from ..text import as_cell
from .writers import CLASS_LIST, FolderWriter, Prediction

Row = tuple[str, ...]
_HEADER = ("image", "class", "pixels", "share", "regions")


class Writer(FolderWriter):
    """Writes a row for each class in each photo."""

    kind, names = "areas", ("areas.csv",)

    def summarise(self, prediction: Prediction) -> list[Row]:
        """Return one photo's rows. The pixels are the mask's, and the regions are the objects."""
        counts = Counter(each.name for each in prediction.objects)
        return [
            (
                *row,
                str(_n_regions(prediction.mask == label) if is_background(name) else counts[name]),
            )
            for label, name, row in _areas(prediction.name, prediction.mask, prediction.classes)
        ]

    def encode(
        self, summaries: dict[str, list[Row]], numbering: Numbering, earlier: Path | None
    ) -> list[bytes]:
        """Return the table."""
        renewed = set(map(_cell, summaries))
        rows = [row for row in _read(earlier)[1:] if row[0] not in renewed] if earlier else []
        rows += [row for rows in summaries.values() for row in rows]
        csv.writer(text := io.StringIO()).writerows([_HEADER, *rows])
        return [text.getvalue().encode("utf-8-sig")]  # Excel needs the byte-order mark

    def recognise(self, path: Path) -> bool:
        """Tell whether the table holds nothing but what the masks beside it give."""
        classes = read_class_list(path.with_name(CLASS_LIST)).names
        unexplained = {row[:-1] for row in _read(path) if row != _HEADER}  # masks show no objects
        for file in find_files(path.parent, {".png"}):
            if (origin := read_origin(file)) and origin.kind == "mask" and origin.state == "intact":
                unexplained -= {row for *_, row in _areas(origin.photo, read_mask(file), classes)}
        return not unexplained


def is_table(path: Path) -> bool:
    """Recognise a table of areas by its header, since it has no room for a stamp."""
    if path.suffix.lower() != ".csv":
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return tuple(re.findall(r"\w+", file.readline(100))) == _HEADER


def _areas(
    photo: str, mask: np.ndarray, classes: Sequence[str | None]
) -> Iterator[tuple[int, str, Row]]:
    """Yield the value and name of each class in a mask, and its row without the last cell."""
    starts, lengths = runs(flat := mask.ravel())
    labels, inverse = np.unique(flat[starts], return_inverse=True)
    for label, pixels in zip(labels.tolist(), np.bincount(inverse, lengths), strict=True):
        if label != VOID:
            name = str(classes[label])
            yield (
                label,
                name,
                (_cell(photo), _cell(name), f"{pixels:.0f}", f"{pixels / mask.size:.6f}"),
            )


def _n_regions(inside: np.ndarray) -> int:
    import cv2

    return cv2.connectedComponents(np.ascontiguousarray(inside).view(np.uint8))[0] - 1


def _cell(text: str) -> str:
    return as_cell(text).encode(errors="backslashreplace").decode()  # a name may not be Unicode


def _read(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(map(tuple, csv.reader(file)))
