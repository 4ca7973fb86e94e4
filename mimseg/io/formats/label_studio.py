"""Label Studio's list of tasks, in and out.

Its exports as CSV, and as JSON-MIN with only choices, are ordinary tables. Coordinates are
percentages of the photo's width and height.
"""

import json
import os
import re
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ..index import from_url, looks_like_photo
from ..instances import Instance
from ..masks import palette
from ..numbering import Numbering
from ..origin import read_origin
from ..run_lengths import expand_runs, run_lengths
from ..shapes import (
    Annotation,
    Shape,
    as_points,
    as_size,
    bitmap,
    box,
    class_name,
    corners,
    ellipse,
    exact_polygon,
    rotated,
)
from ..stamps import KEY
from ..text import read_json, reading
from . import brushes
from .base import Context, Format, LabelFile
from .writers import FolderWriter, Job, Prediction

_SHAPE_LABELS = ("brushlabels", "polygonlabels", "rectanglelabels", "ellipselabels")
_LABELS = (*_SHAPE_LABELS, "keypointlabels", "bitmasklabels", "labels")
_MARKS = re.compile(rb'"(result|predictions|annotations|%s)"' % "|".join(_LABELS[:-1]).encode())

Record = dict[str, Any]


def recognises(file: LabelFile) -> bool:
    """Tell whether a JSON file holds tasks, in full or as JSON-MIN with shapes."""
    content = file.json if _MARKS.search(file.head) else None
    records = [content] if isinstance(content, dict) else content
    return isinstance(records, list) and any(
        isinstance(record, dict) and (_is_task(record) or _flat_regions(record))
        for record in records
    )


def read(file: LabelFile, context: Context) -> list[Annotation]:
    """Read each task's ground truth, or else its latest annotation. Later regions lie in front.

    Predictions are no labels. They are read only from a file that has yet to be imported, if it
    was asked for.
    """
    records = [file.json] if isinstance(file.json, dict) else file.json
    asked_for = file.named or read_origin(file.path) is not None
    found: dict[str, Annotation] = {}
    for number, record in enumerate(records, 1):
        with reading(f"task {record.get('id', number)}"):
            if _is_task(record):
                data, regions = record["data"], _regions(record, asked_for)
            else:
                data, regions = record, _flat_regions(record) + _flat_choices(record)
            annotation = Annotation(FORMAT.name, file.path, _photo(data), in_shares=True)
            if regions is None:  # nobody has looked at it, so it need not be in the folder
                continue
            _add_regions(annotation, regions)
            found[annotation.reference] = annotation  # JSON-MIN has a record for each annotator
    return list(found.values())


def _is_task(record: Record) -> bool:
    answered = record.keys() & {"annotations", "completions", "predictions"}
    return isinstance(record.get("data"), dict) and bool(answered)


def _photo(data: Record) -> str:
    """Return the path of a task's photo, whatever its key."""
    paths = [from_url(value) for value in (data.get("image"), *data.values()) if type(value) is str]
    if not (photos := list(filter(looks_like_photo, paths))):
        raise ValueError("its data names no photo")
    return photos[0]


def _regions(task: Record, asked_for: bool) -> list[Record] | None:
    """Return the regions of the answer that counts, each in one dict; None if there is none."""
    answers = task.get("annotations", task.get("completions"))
    if answers is None and asked_for:
        answers = task["predictions"]
    answers = [answer for answer in answers or () if not answer.get("was_cancelled")]
    if not answers:
        return None
    best = max(
        answers[::-1], key=lambda a: (bool(a.get("ground_truth")), a.get("updated_at") or "")
    )
    regions: dict[Any, Record] = {}
    for number, result in enumerate(best["result"]):
        if "value" in result:  # a relation has none
            # A shape and its labels may be two results with one id.
            regions.setdefault(result.get("id") or number, {}).update(result, **result["value"])
    return list(regions.values())


def _flat_regions(record: Record) -> list[Record]:
    items = (item for value in record.values() if isinstance(value, list) for item in value)
    return [item for item in items if isinstance(item, dict) and "original_width" in item]


def _flat_choices(record: Record) -> list[Record]:
    """Return the choices in a JSON-MIN record. One choice alone is stored as a bare name."""
    chosen = [value for value in record.values() if isinstance(value, dict) and "choices" in value]
    return chosen + [{"choices": [record[key]]} for key in ("choice", "tags") if _bare(record, key)]


def _bare(record: Record, key: str) -> bool:
    return isinstance(record.get(key), str)


def _add_regions(annotation: Annotation, regions: list[Record]) -> None:
    flags = []
    for region in regions:
        names = [class_name(name) for key in _LABELS for name in region.get(key) or ()]
        size = as_size(region.get("original_height"), region.get("original_width"))
        if shape := _shape(names[0], region, size) if names else None:
            annotation.shapes.append(shape)
            annotation.size = size or annotation.size
        elif names or not region.keys() & {"x", "points", "rle"}:  # not the attributes of a shape
            paths = region.get("taxonomy") or ()
            flags += [
                *names,
                *map(class_name, [*region.get("choices", ()), *(p[-1] for p in paths)]),
            ]
        else:
            raise ValueError("a region has no label")
    annotation.settle(flags, reviewed=True)


def _shape(name: str, region: Record, size: tuple[int, int] | None) -> Shape | None:
    """Return a region's shape, or None if it has one that is not read."""

    def shares(*keys: str) -> np.ndarray:
        return as_points([region[key] for key in keys], 1)[0] / 100

    def turned(points: np.ndarray) -> np.ndarray:
        """Turn about the region's x and y. Angles hold in pixels, and not in shares."""
        scale, angle = (size or (1, 1))[::-1], float(region.get("rotation") or 0)
        return rotated(points * scale, shares("x", "y") * scale, angle) / scale

    if "rle" in region:
        if size is None:
            raise ValueError("a brush mask has no original_width and original_height")
        if not (mask := brushes.decode(region["rle"], size)).any():
            return None
        crop, corner = (found := Instance.of(name, mask)).crop, found.corner
        expand = partial(expand_runs, run_lengths(crop, (0, 0), crop.shape), crop.shape)
        return Shape(name, "region", bitmap(expand, corner))
    if "points" in region:
        return Shape(name, "region", exact_polygon([as_points(region["points"], 1) / 100], True))
    if "radiusX" in region:
        outline = turned(ellipse(shares("x", "y"), shares("radiusX", "radiusY")))
        return Shape(name, "region", exact_polygon([outline], True))
    if "height" in region:
        start = shares("x", "y")
        return box(name, turned(corners(np.array([start, start + shares("width", "height")]))))
    return Shape(name, "point", points=shares("x", "y")[None]) if "x" in region else None


class Writer(FolderWriter):
    """Writes tasks with a brush mask for each object, and the configuration that shows them."""

    kind, names = "label-studio", ("label-studio/tasks.json", "label-studio/config.xml")

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        # Label Studio serves a folder within its document root, and never that root itself.
        self._prefix = ""
        if job.photos is not None and len(job.photos):
            photo, depth = job.photos[0], len(PurePosixPath(job.names[0]).parts)
            if isinstance(photo, str | os.PathLike):
                self._prefix = "".join(
                    f"{p}/" for p in Path(photo).absolute().parts[-depth - 1 :][:1]
                )

    def summarise(self, prediction: Prediction) -> Record:
        """Return a photo's task."""
        height, width = prediction.mask.shape
        common = {"from_name": "objects", "to_name": "image", "type": "brushlabels"}
        size = {"original_width": width, "original_height": height, "image_rotation": 0}
        scores, results = [round(each.score, 4) for each in prediction.objects], []
        for i, each in enumerate(prediction.objects):
            # As bytes until `encode`, since a list of numbers takes eight times the memory.
            rle = bytes(brushes.encode(run_lengths(each.crop, each.corner, each.size)))
            value = {"format": "rle", "rle": rle, "brushlabels": [each.name]}
            results.append(
                {"id": f"object{i}", **common, **size, "score": scores[i], "value": value}
            )
        path = quote(os.fsencode(self._prefix + prediction.name))
        score = round(float(np.mean(scores or [1])), 4)
        return {
            "data": {"image": f"/data/local-files/?d={path}"},
            "predictions": [{"model_version": "mimseg", "score": score, "result": results}],
        }

    def encode(
        self, summaries: dict[str, Record], numbering: Numbering, earlier: Path | None
    ) -> list[bytes]:
        """Return both files."""
        kept = read_json(earlier) if earlier else []
        tasks = {task["data"]["image"]: task for task in (*kept, *summaries.values())}
        used = set()
        for task in tasks.values():
            task.pop(KEY, None)  # the earlier file's origin
            used |= {item["value"]["brushlabels"][0] for item in task["predictions"][0]["result"]}

        view = Element("View")
        SubElement(view, "Image", name="image", value="$image", zoom="true")
        labels = SubElement(view, "BrushLabels", name="objects", toName="image")
        names = list(dict.fromkeys([*numbering.values, *sorted(used)]))
        for name, colour in zip(names, palette(len(names)), strict=True):
            if name is not None and (name in used or name in numbering.things):
                SubElement(labels, "Label", value=name, background=f"#{colour.tobytes().hex()}")
        ElementTree.indent(view)
        text = json.dumps(list(tasks.values()), separators=(",", ":"), default=list)
        return [text.encode(), ElementTree.tostring(view, "utf-8") + b"\n"]


FORMAT: Format = Format("Label Studio JSON", {".json"}, recognises, read)
