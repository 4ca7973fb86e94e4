"""Reading COCO JSON. `coco_writer` writes it."""

import re
from functools import partial
from typing import Any

import numpy as np

from ..limits import check_classes
from ..run_lengths import check_runs, decode_counts, expand_counts
from ..shapes import Annotation, Shape, as_points, as_size, bitmap, box, class_name, exact_polygon
from ..text import reading
from .base import Context, Format, LabelFile


def recognises(file: LabelFile) -> bool:
    """Tell whether a JSON file has COCO's three lists."""
    content = file.json if re.search(rb'"(images|annotations|categories)"', file.head) else None
    return isinstance(content, dict) and {"images", "annotations", "categories"} <= set(content)


def read(file: LabelFile, context: Context) -> list[Annotation]:
    """Read a COCO file. Smaller objects lie in front of larger ones and of crowds."""
    content = file.json
    names = {category["id"]: class_name(category["name"]) for category in content["categories"]}
    check_classes(len(names))
    roots = _unused_roots(content)
    classes, photos = [name for key, name in names.items() if key not in roots], {}
    for image in content["images"]:
        if image["id"] in photos:
            raise ValueError(f"two images have the id {image['id']!r}")
        reference = str(image.get("file_name") or image["coco_url"])
        size = as_size(image.get("height"), image.get("width"))
        photos[image["id"]] = Annotation(FORMAT.name, file.path, reference, size, classes=classes)

    def depth(record: dict[str, Any]) -> tuple[bool, float]:
        return not record.get("iscrowd"), -float(record.get("area") or 0)

    for record in sorted(content["annotations"], key=depth):
        with reading(f"annotation {record.get('id', '')}"):
            if "segments_info" in record:
                raise ValueError("panoptic files are not read; use the instances or stuff file")
            for key, known in (("image_id", photos), ("category_id", names)):
                if record[key] not in known:
                    raise ValueError(f"its {key}, {record[key]!r}, is not declared")
            _add(photos[record["image_id"]], names[record["category_id"]], record)
    return list(photos.values())


def _unused_roots(content: dict[str, Any]) -> set[Any]:
    """Return the id of the category that Roboflow adds as the parent of all the real ones."""
    categories = content["categories"]
    parents = {category.get("supercategory") for category in categories}
    roots = {
        c["id"]
        for c in categories
        if c.get("supercategory") == "none" and c["name"] in parents - {"none"}
    }
    return roots and roots - {record["category_id"] for record in content["annotations"]}


def _add(photo: Annotation, name: str, record: dict[str, Any]) -> None:
    outline = record.get("segmentation")
    if isinstance(outline, dict):
        size = as_size(*outline["size"])
        if size is None or size != (photo.size or size):
            raise ValueError(f"its mask has size {outline['size']}, but its image {photo.size}")
        photo.size, counts = size, outline["counts"]
        check_runs(decode_counts(counts), size)
        photo.shapes.append(Shape(name, "region", bitmap(partial(expand_counts, counts, size))))
    elif polygons := _polygons(outline or []):
        photo.shapes.append(Shape(name, "region", exact_polygon(polygons)))
    elif record.get("bbox"):
        photo.shapes.append(box(name, as_points(record["bbox"][:4], 2).cumsum(axis=0)))
    else:
        photo.flags = [*(photo.flags or ()), name]


def _polygons(outline: list[Any]) -> list[np.ndarray]:
    if outline and not isinstance(outline[0], list):  # one polygon, without the list around it
        outline = [outline]
    return [points for part in outline if len(points := as_points(part, 0)) >= 3]


FORMAT: Format = Format("COCO", {".json"}, recognises, read)
