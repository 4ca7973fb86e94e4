"""Reading YOLO data sets. `yolo_writer` writes them.

Each photo has a text file with a line for each object: the number of its class, then a box or a
polygon in shares of the photo's width and height. ``data.yaml`` names the classes.
"""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..class_lists import YAML_SUFFIXES, ClassList, read_class_list
from ..files import find_files
from ..origin import read_origin
from ..polygons import fill, unbridged
from ..shapes import IGNORE, Annotation, Shape, as_points, bitmap, box
from ..tags import BACKGROUND
from ..text import read_text, read_yaml, reading
from .base import Context, Format, LabelFile

_NUMBER = rb"[-+]?(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?"
_LINE = re.compile(rb"(?im)^\W*[0-9]+(?:\.0*)?(?:[ \t,;]+%s){4}" % _NUMBER)
_MARGIN = 0.5  # how far outside the photo a coordinate may lie, as a share of its side


def recognises(file: LabelFile) -> bool:
    """Tell whether a file describes a YOLO data set, or lists the objects in a photo."""
    if file.path.suffix.lower() != ".txt":
        return _has_names(file)
    in_place = any(part.lower() == "labels" for part in file.path.parent.parts[-3:])
    in_place |= bool(re.fullmatch("obj_.*_data", file.path.parent.name))  # as in CVAT's export
    if not file.head.strip(b" \t\r\n\xef\xbb\xbf\xfe\xff"):
        return in_place or file.path.with_name("classes.txt").is_file()
    line = _LINE.match(file.head[:2000]) or (in_place and _LINE.search(file.head[:2000]))
    return bool(line and (in_place or re.search(rb"\s0?[.,][0-9]", line[0])))


def read(file: LabelFile, context: Context) -> list[Annotation]:
    """Read one photo's objects, of which the smaller lie in front; or a ``data.yaml``."""
    if file.path.suffix.lower() != ".txt":
        return _read_data_set(file, context)
    reference, rows = _photo_name(file.path, context), []
    lines = [line.split() for line in read_text(file.path).splitlines()]
    if not any(lines) and context.photos.find_near(reference, file.path) is None:
        return []  # any program may leave an empty file
    listed, n_keypoint_values = _settings(file.path.parent, context)
    for number, words in enumerate(lines, 1):
        if words and not words[0].startswith("#"):
            with reading(f"line {number}"):
                rows.append(_shape(words, listed, n_keypoint_values))
    shapes = [shape for _, shape in sorted(rows, key=lambda row: -row[0])]
    annotation = Annotation(FORMAT.name, file.path, reference, shapes=shapes, in_shares=True)
    annotation.classes = [name for name in listed.names if name]
    annotation.incomplete = annotation.has_loose_box
    return [annotation]


def _has_names(file: LabelFile) -> bool:
    return bool(re.search(rb"(?m)(^|\r)\W*names\W*:", file.head)) and bool(
        re.search(rb"(?mi)(^|\r)\W*(train|val|validation|test|nc|path)\W*:", file.head)
        or file.path.stem.lower() in ("data", "dataset")
    )


def _read_data_set(file: LabelFile, context: Context) -> list[Annotation]:
    """Say that a photo has no objects if its split has labels, but none for it, as YOLO does."""
    photos, home, found = context.photos, file.path.parent, []
    labelled = {path.with_suffix("") for path in find_files(home, {".txt"})}
    folders = {path.parent for path in labelled}
    for name in photos.names:
        before, _, after = (photos.root / name).as_posix().rpartition("/images/")
        label = Path(before, "labels", after).with_suffix("")
        if label.parent in folders and label not in labelled:
            found.append(Annotation(FORMAT.name, file.path, str(photos.root / name)))
    if file.named:  # its labels were not listed, since it was given in place of its folder
        for label_file in (LabelFile(path) for path in find_files(home, {".txt"})):
            with reading(label_file.path):
                found += read(label_file, context) if recognises(label_file) else []
    return found


def _photo_name(path: Path, context: Context) -> str:
    """Return the photo that a file was exported for, or else the place that YOLO gives it."""
    before, found, after = path.with_suffix("").as_posix().rpartition("/labels/")
    reference = f"{before}/images/{after}" if found else after
    if len(context.photos.candidates(reference)[0]) != 1:
        origin = read_origin(path)
        if origin and origin.photo in context.photos.exact:
            return str(context.photos.root / origin.photo)
    return reference


def _settings(folder: Path, context: Context) -> tuple[ClassList, int]:
    """Return the classes of the labels in a folder, and how many values their keypoints have."""
    if (FORMAT.name, folder) not in context.memo:
        given = context.class_file
        description = given if given and _is_yaml(given) else _description(folder, context)
        listed = read_class_list(description) if description else _listed(folder, context)
        content = read_yaml(description) if description and _is_yaml(description) else {}
        n_values = math.prod(map(int, content.get("kpt_shape") or [0]))
        context.memo[FORMAT.name, folder] = listed, n_values
    return context.memo[FORMAT.name, folder]


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES


def _listed(folder: Path, context: Context) -> ClassList:
    """Return an ordinary class list, as labelImg and Label Studio write."""
    if not (listed := context.class_list_near and context.class_list_near(folder)):
        raise ValueError(
            "no file names the classes of these YOLO labels. Put their data.yaml beside them, or "
            "give it as classes= (--classes)"
        )
    if listed.names[0] == BACKGROUND:
        raise ValueError(
            "the class list starts with background, as a list for masks does, so it may not match "
            "the numbers in YOLO labels. Give their data.yaml as classes= (--classes)"
        )
    return listed


def _description(folder: Path, context: Context) -> Path | None:
    """Find the nearest ``data.yaml`` or ``obj.names``, up to two folders above the user's."""
    tops = [top for top in context.folders if folder.is_relative_to(top)]
    depth = max((len(folder.relative_to(top).parts) for top in tops), default=0)
    for place in (folder, *folder.parents)[: depth + 3]:
        files = find_files(place, {*YAML_SUFFIXES, ".names"}, recursive=False)
        files = [path for path in files if path.suffix == ".names" or _has_names(LabelFile(path))]
        if len({tuple(read_class_list(path).names) for path in files}) > 1:
            raise ValueError(
                f"{files[0]} and {files[1].name} name different classes: choose one with "
                "classes= (--classes)"
            )
        if files:
            return files[0]
        if (path := place / "classes.txt").is_file() and not recognises(LabelFile(path)):
            return None
    return None


def _shape(words: list[str], listed: ClassList, n_keypoints: int) -> tuple[float, Shape]:
    """Read one line. Return the area of the object's bounding box, and the object."""
    try:
        label, *values = map(float, words)
    except ValueError:
        raise ValueError(
            f"expected numbers with spaces between them, not {' '.join(words)[:60]!r}"
        ) from None
    if not (label.is_integer() and 0 <= label < len(listed.names)) or label in listed.skipped:
        n_named = len(listed.names) - len(listed.skipped)
        raise ValueError(
            f"class {words[0]} is not among the {n_named} that are named. YOLO counts them from 0"
        )
    if n_keypoints and len(values) >= 4 + n_keypoints:
        values = values[:4]
    points = as_points(values[: len(values) // 2 * 2], 2)  # an odd one out is a confidence
    if np.abs(points - 0.5).max() > 0.5 + _MARGIN:
        raise ValueError("coordinates must be shares of the photo's size, from 0 to 1")
    name = listed.names[int(label)] or IGNORE
    if len(points) == 2:
        return 0, box(name, points[0] + points[1] * [[-0.5], [0.5]])
    return np.ptp(points, axis=0).prod(), Shape(name, "region", partial(_paint, points))


def _paint(points: np.ndarray, draw: Any, value: int) -> None:
    corners = np.rint(points * draw.im.size).astype(np.int32)
    low, size = corners.min(axis=0), np.ptp(corners, axis=0)[::-1] + 1
    bitmap(partial(fill, unbridged(corners - low), size), tuple(low.tolist()))(draw, value)


FORMAT: Format = Format("YOLO", {*YAML_SUFFIXES, ".txt"}, recognises, read)
