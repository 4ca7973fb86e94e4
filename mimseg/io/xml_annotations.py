"""The XML files of the LabelMe web tool and of PASCAL VOC, which share their outer form."""

from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from .masks import read_bitmap
from .shapes import Annotation, Shape, as_points, as_size, bitmap, box, class_name, polygon

LABELME_XML = "LabelMe XML"


def read_xml_annotation(root: Element, path: Path, find_mask: Callable[[str], Path]) -> Annotation:
    """Read an ``<annotation>``. `find_mask` gives the file that a ``<segm>`` names.

    LabelMe records no depth, so smaller objects are taken to lie in front of larger ones.
    """
    layers = []
    for element in root.findall("object"):
        if _text(element, "deleted") in ("", "0") and _text(element, "name"):
            name = class_name(_text(element, "name"))
            layers += _layers(element, name, _text(root, "folder"), find_mask)
    is_voc = root.find("size") is not None or root.find("object/bndbox") is not None
    fields = ("size/height", "size/width") if is_voc else ("imagesize/nrows", "imagesize/ncols")
    return Annotation(
        format="VOC XML" if is_voc else LABELME_XML,
        source=path,
        reference=f"{_text(root, 'folder')}/{_text(root, 'filename') or path.name}".lstrip("/"),
        size=as_size(*(_text(root, name) for name in fields)),
        shapes=[shape for _, shape in sorted(layers, key=lambda layer: -layer[0])],
    )


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _corners(element: Element) -> np.ndarray:
    return as_points([_text(element, name) for name in ("xmin", "ymin", "xmax", "ymax")], 2)


def _layers(
    element: Element, name: str, folder: str, find_mask: Callable[[str], Path]
) -> list[tuple[float, Shape]]:
    """Return the shapes of one object, each with its area."""
    layers: list[tuple[float, Shape]] = []
    for outline in element.findall("polygon"):
        corners = [(_text(point, "x"), _text(point, "y")) for point in outline.findall("pt")]
        points = as_points(corners, 0)
        if len(points) == 1:
            layers.append((0.0, Shape(name, "point", points=points)))
        elif len(points) > 1 and _text(element, "type") == "bounding_box":
            layers.append((0.0, box(name, points)))
        elif len(points) > 1:
            x, y = points.T
            area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
            layers.append((area, Shape(name, "region", polygon(points))))
    if mask := _text(element, "segm/mask"):
        file = find_mask(f"{folder}/{mask}")
        area = int(np.count_nonzero(read_bitmap(file)))
        layers.append((area, Shape(name, "region", bitmap(lambda: read_bitmap(file)))))
    if (bounds := element.find("bndbox")) is not None:  # VOC counts pixels from 1, ends included
        layers.append((0.0, box(name, _corners(bounds) - [(1, 1), (0, 0)])))
    return layers
