"""Files to arrays and back, and all checking of outside input.

In memory a mask is an (H, W) array of signed class indices, in which `VOID` marks pixels that
have no label.
"""

from .class_lists import ClassList, class_list_text, find_class_list, read_class_list
from .exporting import Exporter, export
from .files import find_images
from .guard import Guard
from .images import ImageFiles, as_rgb, image_size, read_image
from .instances import Instance
from .lazy import LazySequence
from .masks import VOID, check_mask, palette, read_mask, write_mask
from .numbering import number_classes
from .origin import Origin, read_origin
from .overlays import colourise, overlay
from .photos import Photos, load_photos
from .tags import BACKGROUND, clean_tags, name_key
from .tones import intensity_range

__all__ = [
    "BACKGROUND",
    "VOID",
    "ClassList",
    "Exporter",
    "Guard",
    "ImageFiles",
    "Instance",
    "LazySequence",
    "Origin",
    "Photos",
    "as_rgb",
    "check_mask",
    "class_list_text",
    "clean_tags",
    "colourise",
    "export",
    "find_class_list",
    "find_images",
    "image_size",
    "intensity_range",
    "load_photos",
    "name_key",
    "number_classes",
    "overlay",
    "palette",
    "read_class_list",
    "read_image",
    "read_mask",
    "read_origin",
    "write_mask",
]
