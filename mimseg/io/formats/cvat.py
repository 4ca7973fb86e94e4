"""CVAT's own XML ("CVAT for images 1.1"), in and out. `cvat_masks` writes its mask format."""

import re
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ..limits import check_classes
from ..masks import palette
from ..numbering import Numbering
from ..run_lengths import check_runs, expand_runs, run_lengths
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
    line,
    rotated,
)
from ..tags import BACKGROUND
from ..text import child_text, reading
from .base import Context, Format, LabelFile
from .photo_copies import photo_copies
from .writers import FolderWriter, Job, Prediction

_LINE_WIDTH = 3  # the file gives a line no width


def recognises(file: LabelFile) -> bool:
    """Tell whether an XML file has CVAT's root, and its version, settings or pictures."""
    return bool(re.search(rb"<annotations[^>]*>\s*<(version|meta|image|track)\b", file.head))


def read(file: LabelFile, context: Context) -> list[Annotation]:
    """Read the tags and shapes of every photo in a task or a project."""
    if file.xml.find("track") is not None:
        raise ValueError('tracks are not read. Export the task as "CVAT for images 1.1"')
    labels = [label for label in file.xml.iterfind("meta//labels/label") if not _is_part(label)]
    classes = [class_name(child_text(label, "name")) for label in labels]
    check_classes(len(classes))
    annotations = []
    for image in file.xml.iterfind("image"):
        name, size = image.attrib["name"], as_size(image.get("height"), image.get("width"))
        # In a project's export, the photos of each subset have a folder of their own.
        reference = "/".join(filter(None, [image.get("subset"), name]))
        annotation = Annotation(FORMAT.name, file.path, reference, size, classes=classes)
        with reading(f"image {name!r}"):
            _add_shapes(annotation, image)
        annotations.append(annotation)
    return annotations


def _is_part(label: Element) -> bool:
    return bool(child_text(label, "parent"))  # a point of a skeleton


def _add_shapes(annotation: Annotation, image: Element) -> None:
    flags = []
    for element in sorted(image, key=lambda element: float(element.get("z_order") or 0)):
        name = class_name(element.attrib["label"])
        shapes = _shapes(name, element)
        for shape in shapes:
            shape.group = int(element.get("group_id") or 0) or None
        annotation.shapes += shapes
        flags += [] if shapes else [name]
    annotation.settle(flags)


def _shapes(name: str, element: Element) -> list[Shape]:
    """Return an element's shapes. A tag, cuboid or skeleton has none, and only names a class."""

    def numbers(*keys: str) -> np.ndarray:
        return as_points([element.attrib[key] for key in keys], len(keys) // 2)

    angle = float(element.get("rotation") or 0)
    match element.tag:
        case "box":
            points = corners(numbers("xtl", "ytl", "xbr", "ybr"))
            return [box(name, rotated(points, points.mean(axis=0), angle))]
        case "ellipse":
            centre, radii = numbers("cx", "cy", "rx", "ry")
            outline = rotated(ellipse(centre, radii), centre, angle)
            return [Shape(name, "region", exact_polygon([outline]))]
        case "mask":
            x, y = numbers("left", "top")[0].astype(int).tolist()
            if (size := as_size(element.attrib["height"], element.attrib["width"])) is None:
                return []
            lengths = np.array(element.attrib["rle"].split(","), np.int64)
            check_runs(lengths, size)
            return [Shape(name, "region", bitmap(partial(expand_runs, lengths, size), (x, y)))]
        case "polygon" | "polyline" | "points":
            points = as_points(re.split("[,;]", element.attrib["points"].strip("; ")), 1)
            if element.tag == "points":
                return [Shape(name, "point", points=point[None]) for point in points]
            if element.tag == "polygon" and len(points) > 2:
                return [Shape(name, "region", exact_polygon([points]))]
            return [Shape(name, "scribble", line(points, _LINE_WIDTH))]
    return []


class Writer(FolderWriter):
    """Writes a tag for each class in a photo, and a mask shape for each object."""

    kind, names = "cvat", ("cvat/annotations.xml",)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if job.photos is not None:  # without them, Datumaro does not open the data set
            self.per_photo = [photo_copies([job.folder / "cvat/images" / n for n in job.names])]

    def summarise(self, prediction: Prediction) -> Element:
        """Return a photo's element."""
        height, width = map(str, prediction.mask.shape)
        image = Element("image", id="", name=_text(prediction.name), width=width, height=height)
        for name in sorted({each.name for each in prediction.objects}) or [BACKGROUND]:
            SubElement(image, "tag", label=name, source="auto")
        for each in prediction.objects:
            rle = ", ".join(map(str, run_lengths(each.crop, (0, 0), each.crop.shape)))
            place = zip(
                ("left", "top", "width", "height"),
                map(str, (*each.corner, *each.crop.shape[::-1])),
                strict=True,
            )
            common = {"label": each.name, "source": "auto", "occluded": "0", "z_order": "0"}
            SubElement(image, "mask", common | {"rle": rle} | dict(place))
        return image

    def encode(
        self, summaries: dict[str, Element], numbering: Numbering, earlier: Path | None
    ) -> list[bytes]:
        """Return the file."""
        kept = LabelFile(earlier).xml.findall("image") if earlier else []
        images = {image.attrib["name"]: image for image in (*kept, *summaries.values())}
        used = sorted({shape.attrib["label"] for image in images.values() for shape in image})
        names = list(dict.fromkeys([*numbering.values, *used]))

        root = Element("annotations")
        SubElement(root, "version").text = "1.1"
        task = SubElement(SubElement(root, "meta"), "task")
        _add_texts(task, name="mimseg", size=str(len(images)), mode="annotation")
        labels = SubElement(task, "labels")
        for name, colour in zip(names, palette(len(names)), strict=True):
            if name is not None:
                texts = {"name": name, "color": f"#{colour.tobytes().hex()}", "type": "any"}
                _add_texts(SubElement(labels, "label"), **texts, attributes="")
        # CVAT numbers a task's frames in the order of their names.
        for number, name in enumerate(sorted(images)):
            images[name].set("id", str(number))
            root.append(images[name])
        ElementTree.indent(root)
        return [ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"]


def _add_texts(parent: Element, /, **texts: str) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = text


def _text(name: str) -> str:
    """Replace the characters that a file name may have, but XML may not."""
    return re.sub("[\\x00-\\x1f\\ud800-\\udfff\\ufffe\\uffff]", "\ufffd", name)


FORMAT: Format = Format("CVAT XML", {".xml"}, recognises, read)
