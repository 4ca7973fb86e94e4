"""The formats that other programs store labels in, one module each.

To add one, write a module that defines ``FORMAT`` (see `Format`), and list it in `FORMATS`.
A format that can also be written has a writer (see `writers`), which is listed in `WRITERS`.
"""

from ..text import reading
from . import (
    answers,
    areas,
    cityscapes,
    class_folders,
    coco,
    coco_writer,
    cvat,
    cvat_masks,
    data_files,
    fiftyone,
    hugging_face,
    json_tags,
    keywords,
    label_studio,
    labelme,
    labelme_xml,
    mask_pictures,
    previews,
    roboflow,
    spreadsheets,
    supervisely,
    voc,
    voc_lists,
    writers,
    yolo,
    yolo_writer,
)
from .base import Context, Format, LabelFile, PhotoTags

# The order settles two things. A file belongs to the first format that recognises it. Where
# several formats outline one photo, the first is used, as the likeliest to be corrected by hand.
FORMATS: tuple[Format, ...] = (
    # Drawings
    labelme.FORMAT,
    mask_pictures.FORMAT,
    labelme_xml.FORMAT,
    voc.FORMAT,
    cvat.FORMAT,
    label_studio.FORMAT,
    coco.FORMAT,
    supervisely.FORMAT,
    yolo.FORMAT,
    cityscapes.FORMAT,
    # Recognised, so that a refusal can name them
    data_files.FORMAT,
    # Points that add to any of the others
    answers.FORMAT,
    # Tags alone
    roboflow.FORMAT,
    hugging_face.FORMAT,
    fiftyone.FORMAT,
    voc_lists.FORMAT,
    json_tags.FORMAT,
    spreadsheets.FORMAT,
    keywords.FORMAT,
    class_folders.FORMAT,
)
#: The extensions of all files that may hold labels.
SUFFIXES = frozenset(suffix for kind in FORMATS for suffix in kind.suffixes)

#: The formats that are written, by their names in `mimseg.io.export`.
WRITERS: dict[str, writers.PhotoWriter | type[writers.FolderWriter]] = {
    "masks": writers.MASKS,
    "overlays": previews.WRITER,
    "areas": areas.Writer,
    "coco": coco_writer.Writer,
    "labelme": labelme.WRITER,
    "yolo": yolo_writer.Writer,
    "yolo-boxes": yolo_writer.BoxWriter,
    "cvat": cvat.Writer,
    "cvat-masks": cvat_masks.Writer,
    "label-studio": label_studio.Writer,
}

__all__ = [
    "FORMATS",
    "SUFFIXES",
    "WRITERS",
    "Context",
    "Format",
    "LabelFile",
    "PhotoTags",
    "identify",
    "read_tags",
]


def identify(file: LabelFile) -> Format | None:
    """Return the format whose marks a file has, or None."""
    suffix = file.path.suffix.lower()
    return next((f for f in FORMATS if suffix in f.suffixes and f.recognises(file)), None)


def read_tags(file: LabelFile, context: Context) -> PhotoTags:
    """Read a file that is said to hold tags. One without a format's marks is a plain table."""
    is_json = file.path.suffix.lower() in json_tags.FORMAT.suffixes
    with reading(file.path):
        kind = identify(file) or (json_tags if is_json else spreadsheets).FORMAT
        if kind.read_tags:
            return kind.read_tags(file, context)
    if kind.read:
        raise ValueError(f"{file.path} ({kind.name}): give it as annotations= (--annotations)")
    raise ValueError(kind.refusal(file.path))
