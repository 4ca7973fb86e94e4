"""PASCAL VOC: an XML file of boxes for each photo, and the classes that its masks index."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..class_lists import VOC_PALETTE
from ..masks import pack_colours, read_values
from ..shapes import Annotation, as_points, as_size, box, class_name
from ..tags import BACKGROUND
from ..text import child_text
from . import labelme_xml
from .base import Context, Format, LabelFile

VOC_CLASSES = (
    BACKGROUND, "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair",
    "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip


def read(file: LabelFile, context: Context) -> list[Annotation]:
    """Read a VOC file: LabelMe's form, to which it adds ``<size>`` and ``<bndbox>``."""
    (annotation,) = labelme_xml.read(file, context)
    annotation.format, annotation.incomplete = FORMAT.name, False
    annotation.size = as_size(*(child_text(file.xml, f"size/{n}") for n in ("height", "width")))
    for element in file.xml.findall("object[bndbox]"):
        if child_text(element, "deleted") in ("", "0") and (name := child_text(element, "name")):
            edges = [child_text(element, f"bndbox/{n}") for n in ("xmin", "ymin", "xmax", "ymax")]
            # VOC counts pixels from 1, and includes both ends.
            annotation.shapes.append(box(class_name(name), as_points(edges, 2) - [(1, 1), (0, 0)]))
    return [annotation]


def match_mask(path: Path) -> tuple[str, Sequence[str]] | None:
    """Return the name of the photo and the classes, if a picture is one of VOC's masks."""
    is_mask = path.parent.name in ("SegmentationClass", "SegmentationClassAug")
    return (
        (path.stem, VOC_CLASSES) if is_mask and (path.parents[1] / "ImageSets").is_dir() else None
    )


def objects_file(mask: Path) -> Path | None:
    """Return the picture that tells apart the objects in a mask, if there is one."""
    before, found, after = mask.as_posix().rpartition("/SegmentationClass/")
    path = Path(before, "SegmentationObject", after)
    return path if found and path.is_file() else None


def read_objects(path: Path) -> np.ndarray:
    """Read such a picture as (H, W) numbers, with 0 where there is no object."""
    values = read_values(path)
    numbers = values if values.ndim == 2 else pack_colours(values)
    void = 255 if values.ndim == 2 else pack_colours(VOC_PALETTE[255])
    _, inverse = np.unique(np.insert(numbers * (numbers != void), 0, 0), return_inverse=True)
    return inverse[1:].reshape(numbers.shape).astype(np.int32)


FORMAT: Format = Format(
    "VOC XML",
    {".xml"},
    labelme_xml.is_annotation,
    read,
    match_mask=match_mask,
    extras=re.compile("(?i)(^|/)Segmentation(Object[^/]*|ClassVisuali[sz]ation)/"),
)
