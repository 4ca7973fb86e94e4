"""The JSON files of the labelme drawing program, in and out."""

import base64
import io
import json
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ..deep_colour import has_deep_colour
from ..guard import Guard
from ..images import Source, open_image, orientation
from ..instances import connected_instances
from ..masks import VOID, read_bitmap
from ..photos import read_photo
from ..polygons import polygons
from ..shapes import (
    IGNORE,
    Annotation,
    Shape,
    as_points,
    as_size,
    bitmap,
    box,
    class_name,
    corners,
    disc,
    line,
    polygon,
)
from ..tags import is_background
from .base import Context, Format, LabelFile
from .writers import PhotoWriter, Prediction

_LINE_WIDTH, _POINT_RADIUS = 10, 5  # as labelme exports them
# `load_dataset` takes a little undrawn area for slivers between polygons, so less background than
# this share of a photo is drawn too.
_LITTLE_BACKGROUND = 0.1


def recognises(file: LabelFile) -> bool:
    """Tell whether a JSON file has labelme's list of shapes, and names or holds a photo."""
    content = file.json if re.search(rb'"(shapes|imagePath|imageData)"', file.head) else None
    keys = set(content) if isinstance(content, dict) else set()
    return "shapes" in keys and bool(keys & {"imagePath", "imageData"})


def read(file: LabelFile, context: Context) -> list[Annotation]:
    """Read a labelme file, which describes one photo.

    A file with a polygon, circle or mask is a drawing of the whole photo, and all its shapes are
    painted as labelme exports them. In any other, rectangles are boxes, lines are scribbles and
    points are points.
    """
    content = file.json
    records = content["shapes"] or []
    outlined = any(
        _kind(record) not in ("rectangle", "line", "linestrip", "point", "points")
        and record["label"] != IGNORE
        for record in records
    )
    flags = content.get("flags") or {}
    data = content.get("imageData")
    annotation = Annotation(
        format=FORMAT.name,
        source=file.path,
        reference=str(content.get("imagePath") or file.path.name),
        size=as_size(content.get("imageHeight"), content.get("imageWidth")),
        shapes=[
            replace(
                shape, group=str(group) if (group := record.get("group_id")) is not None else None
            )
            for record in records
            for shape in _shapes(record, outlined)
        ],
        flags=[class_name(n) for n, on in flags.items() if on and n != IGNORE] if flags else None,
        unknown=bool(flags.get(IGNORE)),
        embedded=base64.b64decode(data) if data else None,
        sidecar=True,
    )
    # If the stated path leads to a photo of this file's own name, there is no need to search.
    photo = Path(os.path.normpath(file.path.parent / annotation.reference))
    root, names = context.photos.root, context.photos.exact
    listed = photo.is_relative_to(root) and photo.relative_to(root).as_posix() in names
    if listed and (file.path.stem == photo.stem or file.path.stem.startswith(photo.name)):
        annotation.reference, annotation.sidecar = str(photo), False
    return [annotation]


def _write(guard: Guard, path: Path, prediction: Prediction) -> None:
    content = _drawing(prediction)
    content |= _photo_fields(prediction.photo, prediction.name, path.parent.resolve())
    guard.write_bytes(path, json.dumps(content).encode())


def _drawing(prediction: Prediction) -> dict[str, Any]:
    """Describe the objects as polygons, for `json.dump`. The pieces of one share a group."""
    mask, rest = prediction.mask, np.full(prediction.mask.shape, VOID, np.int8)
    background = np.isin(mask, [i for i, n in enumerate(prediction.classes) if is_background(n)])
    if background.mean() < _LITTLE_BACKGROUND:
        rest[background] = 0
    rest[mask == VOID] = 1
    # These come first, so that an object whose pinholes were filled lies in front of them.
    drawn = [*connected_instances(rest, ["_background_", IGNORE]), *prediction.objects]
    shapes = [
        {
            "label": each.name,
            "points": piece.astype(float).tolist(),
            "group_id": number if len(pieces) > 1 else None,
            "shape_type": "polygon",
            "flags": {},
        }
        for number, (each, pieces) in enumerate(zip(drawn, polygons(drawn), strict=True), 1)
        for piece in pieces
    ]
    size = {"imageHeight": mask.shape[0], "imageWidth": mask.shape[1]}
    return {"version": "5.4.1", "flags": {}, "shapes": shapes, **size}


def _photo_fields(photo: Any, name: str, folder: Path) -> dict[str, str | None]:
    """Say where the photo is from `folder`, and embed it unless labelme can open that file."""
    data = photo if isinstance(photo, bytes) else None
    on_disk = isinstance(photo, str | os.PathLike)
    if on_disk:
        path = Path(photo).parent.resolve() / Path(photo).name
        same_drive = path.anchor == folder.anchor
        name = Path(os.path.relpath(path, folder) if same_drive else path).as_posix()
    # labelme takes a backslash for a separator on every system.
    if not ((on_disk or data) and _labelme_shows(photo)) or (on_disk and "\\" in name):
        # A photo with no file of its own is kept without loss.
        kind = "JPEG" if on_disk else "PNG"
        Image.fromarray(read_photo(photo, None)[0]).save(buffer := io.BytesIO(), kind, quality=95)
        data = buffer.getvalue()
    return {"imagePath": name, "imageData": base64.b64encode(data).decode() if data else None}


def _labelme_shows(photo: Source) -> bool:
    """Tell whether labelme opens a picture, and turns and scales it as we do."""
    with open_image(photo) as image:
        if image.format in ("JPEG", "MPO"):
            # It applies the orientation in a JPEG file's EXIF block, but none from elsewhere.
            turns = "exif" in image.info and not isinstance(photo, bytes)
            return image.mode != "CMYK" and (turns or orientation(image) == 1)
        png = image.format == "PNG" and (
            isinstance(photo, bytes) or Path(photo).suffix.lower() == ".png"
        )
        if has_deep_colour(image) or not (png or image.format in ("BMP", "TIFF", "WEBP")):
            return False
        tag = image.getexif().get(ExifTags.Base.Orientation, 1) if image.format == "TIFF" else 1
        modes = ("L", "RGB", "1", "P", "LA", "RGBA") if png else ("L", "RGB")
        return image.mode in modes and tag == orientation(image) == 1


def _kind(record: dict[str, Any]) -> str:
    return record.get("shape_type") or "polygon"


def _shapes(record: dict[str, Any], outlined: bool) -> list[Shape]:
    name, kind = class_name(record["label"]), _kind(record)
    points = as_points(record["points"], 2 if kind in ("rectangle", "circle", "line") else 1)
    painted = outlined or name == IGNORE
    match kind:
        case "polygon" | "oriented_rectangle" | "rotation":
            return [Shape(name, "region", polygon(points))]
        case "circle":
            return [Shape(name, "region", disc(points[0], np.hypot(*(points[1] - points[0]))))]
        case "mask":
            data = base64.b64decode(record["mask"])
            read_bitmap(data)  # a damaged or oversized one is refused now
            x, y = points.min(axis=0).astype(int).tolist()
            paint = bitmap(partial(read_bitmap, data), (x, y))
            return [Shape(name, "region", paint)]
        case "rectangle" if painted:
            return [Shape(name, "region", polygon(corners(points)))]
        case "rectangle":
            return [box(name, points)]
        case "line" | "linestrip":
            return [Shape(name, "scribble", line(points, _LINE_WIDTH))]
        case "point" | "points" if painted:
            return [Shape(name, "scribble", disc(point, _POINT_RADIUS)) for point in points]
        case "point" | "points":
            return [Shape(name, "point", points=point[None]) for point in points]
    raise ValueError(f"the shape type {kind!r} is not known")


FORMAT: Format = Format("labelme JSON", {".json"}, recognises, read)
WRITER: PhotoWriter = PhotoWriter("labelme", "labelme/{}.json", _write)
