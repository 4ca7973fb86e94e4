"""The shapes and annotations that every format of drawings is read into, and their painting."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from .limits import MAX_COORDINATE, MAX_OUTLINE, check_size
from .masks import VOID
from .run_lengths import expand_counts
from .tags import BACKGROUND, clean_name

IGNORE = "__ignore__"  # labelme's name for pixels that have no label
_LONG_SIDE = 10_000  # the size at which coordinates in shares are held to the limits

#: Paints a shape with a value. It must be picklable, as a data set is: use `functools.partial`.
Paint = Callable[[ImageDraw.ImageDraw, int], None]


@dataclass(slots=True)
class Shape:
    """One drawn object.

    A region covers the whole object. A scribble or a point lies somewhere on it, and a box
    surrounds it.
    """

    name: str
    role: Literal["region", "scribble", "box", "point"]
    paint: Paint | None = None  # for a region or a scribble
    points: np.ndarray | None = None  # for a box or a point, of shape (n, 2)
    group: int | str | None = None  # shared by the shapes of one object


@dataclass
class Annotation:
    """What one file says about one photo."""

    format: str
    source: Path
    reference: str  # the name of the photo
    size: tuple[int, int] | None = None  # the height and width that the shapes were drawn at
    shapes: list[Shape] = field(default_factory=list)  # from back to front
    flags: list[str] | None = None  # tags that are not drawn
    unknown: bool = False  # the annotator asked for the photo to be ignored
    classes: list[str] = field(default_factory=list)  # all that the file declares
    embedded: bytes | None = None  # the photo itself
    sidecar: bool = False  # the file describes this photo alone, and is usually named after it
    incomplete: bool = False  # people outline only some objects, so the rest is not background
    in_shares: bool = False  # boxes and points are in shares of the photo's sides, not in pixels

    @property
    def outlined(self) -> bool:
        """Whether any object has its whole outline drawn."""
        return any(shape.role == "region" and shape.name != IGNORE for shape in self.shapes)

    @property
    def has_loose_box(self) -> bool:
        """Whether an object has only a box, so that the outlines are not all that there is."""
        outlined = {shape.group for shape in self.shapes if shape.role == "region"} - {None}
        return any(shape.role == "box" and shape.group not in outlined for shape in self.shapes)

    def settle(self, flags: list[str], reviewed: bool = False) -> None:
        """Add the tags after the shapes, for a tool that lists photos that nobody has looked at.

        A photo with neither is unknown, unless it was `reviewed` or is tagged as background.
        """
        tags = [name for name in flags if name != BACKGROUND]
        self.unknown = not (self.shapes or flags or reviewed)
        self.flags = tags if tags or self.unknown else None
        self.incomplete = self.has_loose_box


def class_name(name: object) -> str:
    """Clean a name, and write "_background_" and the like as `BACKGROUND`."""
    if not isinstance(name, str | int) or not clean_name(name):
        raise ValueError(f"{name!r} is not the name of a class")
    name = clean_name(name)
    return BACKGROUND if name.strip("_").casefold() == BACKGROUND else name


def as_points(values: Any, at_least: int) -> np.ndarray:
    """Check coordinates, and return them with shape (n, 2)."""
    points = np.array(values, np.float64).reshape(-1, 2)
    if len(points) < at_least:
        raise ValueError(f"a shape has {len(points)} points, where it needs {at_least}")
    if not (np.abs(points) <= MAX_COORDINATE).all():
        raise ValueError(f"a coordinate is not a number within {MAX_COORDINATE:,} of the corner")
    return points


def as_size(height: Any, width: Any) -> tuple[int, int] | None:
    """Check a stated size. Tools leave it empty or zero where they do not know it."""
    size = int(float(height or 0)), int(float(width or 0))
    if not all(size):
        return None
    check_size(*size)
    return size


def box(name: str, points: np.ndarray) -> Shape:
    """Return the box around some points."""
    return Shape(name, "box", points=np.array([points.min(axis=0), points.max(axis=0)]))


def corners(points: np.ndarray) -> np.ndarray:
    """Return the four corners of the box around some points, clockwise."""
    (x0, y0), (x1, y1) = points.min(axis=0), points.max(axis=0)
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])


def ellipse(centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return points along an ellipse whose axes are x and y."""
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    return centre + radii * np.column_stack([np.cos(angles), np.sin(angles)])


def rotated(points: np.ndarray, pivot: np.ndarray, degrees: float) -> np.ndarray:
    """Turn points clockwise, as seen in a picture."""
    if not np.isfinite(degrees):
        raise ValueError(f"a rotation is {degrees}")
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (points - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot if degrees else points


def exact_polygon(parts: list[np.ndarray], in_shares: bool = False) -> Paint:
    """Return a function that paints the pixels inside some polygons, as pycocotools does."""
    length = sum(np.abs(np.diff(points, axis=0, append=points[:1])).sum() for points in parts)
    if length * (_LONG_SIDE if in_shares else 1) > MAX_OUTLINE:
        raise ValueError(f"its outline is longer than the limit of {MAX_OUTLINE:,} pixels")
    if in_shares:
        as_points(np.concatenate(parts) * _LONG_SIDE, 3)
    return partial(_paint_exactly, parts, in_shares)


def polygon(points: np.ndarray) -> Paint:
    """Return a function that paints a polygon, its outline included."""
    return partial(_paint_polygon, points)


def line(points: np.ndarray, width: int) -> Paint:
    """Return a function that paints a line through some points."""
    return partial(_paint_line, points, width)


def disc(centre: np.ndarray, radius: float) -> Paint:
    """Return a function that paints a filled circle."""
    return partial(_paint_disc, [*(centre - radius).tolist(), *(centre + radius).tolist()])


def bitmap(read: Callable[[], np.ndarray], corner: tuple[int, int] = (0, 0)) -> Paint:
    """Return a function that paints the true pixels of ``read()``, its top left at `corner`."""
    return partial(_paint_bitmap, read, corner)


def rasterise(
    shapes: list[Shape], size: tuple[int, int], value: Callable[[Shape], int], rest: int = VOID
) -> np.ndarray:
    """Paint regions and scribbles in order with ``value(shape)``, and other pixels with `rest`."""
    canvas = Image.new("I", size[::-1], rest)
    draw = ImageDraw.Draw(canvas)
    for shape in shapes:
        if shape.paint is not None:
            shape.paint(draw, value(shape))
    return np.asarray(canvas)


def _paint_polygon(points: np.ndarray, draw: ImageDraw.ImageDraw, value: int) -> None:
    draw.polygon(np.vstack([points, points[:1]]).ravel().tolist(), fill=value, outline=value)


def _paint_exactly(parts: list[np.ndarray], in_shares: bool, draw: Any, value: int) -> None:
    scale, size = draw.im.size if in_shares else 1, draw.im.size[::-1]
    encoded = coco_mask.frPyObjects([(points * scale).ravel().tolist() for points in parts], *size)
    bitmap(partial(expand_counts, coco_mask.merge(encoded)["counts"], size))(draw, value)


def _paint_line(points: np.ndarray, width: int, draw: ImageDraw.ImageDraw, value: int) -> None:
    draw.line(points.ravel().tolist(), value, width)


def _paint_disc(corners: list[float], draw: ImageDraw.ImageDraw, value: int) -> None:
    draw.ellipse(corners, fill=value, outline=value)


def _paint_bitmap(read: Callable, corner: tuple[int, int], draw: Any, value: int) -> None:
    draw.bitmap(corner, Image.fromarray(read()), fill=value)
