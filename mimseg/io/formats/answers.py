"""The answers about looks that the report page saves.

The file is ``{"mimseg_answers": 1, "answers": [{"name": ..., "points": [[photo, x, y], ...]}]}``.
A point is in shares of the upright photo's width and height. Nothing refers to the model that
asked, so the answers serve any later one, and copies of the photos at another size.
"""

from pathlib import Path
from typing import NamedTuple

from ..shapes import class_name
from ..text import read_json, reading
from .base import Format, LabelFile

KEY, VERSION = "mimseg_answers", 1


class Answer(NamedTuple):
    """A class, and the (photo, x, y) of the places that were given it."""

    name: str
    points: list[tuple[str, float, float]]


def recognises(file: LabelFile) -> bool:
    """Tell whether a JSON file holds answers."""
    marked = KEY.encode() in file.head or b'"answers"' in file.head[:64]  # the keys may be sorted
    return marked and isinstance(file.json, dict) and KEY in file.json


def is_answers(path: Path) -> bool:
    """Tell whether any file holds answers."""
    with reading(path):
        return path.suffix.lower() in FORMAT.suffixes and recognises(LabelFile(path))


def read_answers(path: Path) -> list[Answer]:
    """Read and check a file of answers."""
    with reading(path):
        contents = read_json(path)
        if contents[KEY] != VERSION:
            raise ValueError(f"its version is {contents[KEY]!r}, not {VERSION}. Upgrade mimseg.")
        return [
            Answer(class_name(answer["name"]), [_point(point) for point in answer["points"]])
            for answer in contents["answers"]
        ]


def _point(point: object) -> tuple[str, float, float]:
    match point:
        case [str() as photo, int() | float() as x, int() | float() as y] if (
            0 <= x <= 1 and 0 <= y <= 1
        ):
            return photo, x, y
    raise ValueError(f"a point must be [photo, x, y], with x and y from 0 to 1, not {point!r}")


FORMAT: Format = Format(
    "answers", {".json"}, recognises, advice="give it as annotations= (--annotations)"
)
