"""Tags, boxes, points, scribbles and masks, as `fit` takes them: checked, and in one form."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..io import BACKGROUND, VOID, check_mask, name_key
from ..io.limits import check_classes
from ..io.tags import clean_name
from ..runtime.threads import thread_map
from ..superpixels.packing import PackedMap
from .tag_tables import column_names, read_tags

MOSTLY_DRAWN = 0.5  # a mask that covers this much of a photo is taken to show all of its classes

Shapes = list[list[tuple[str, np.ndarray]]]


@dataclass
class Supervision:
    """What a user says about a collection, checked.

    Attributes
    ----------
    classes : list of str
    tags : (n_images, C) bool
        The classes that are tagged, boxed or drawn in each image.
    complete : (n_images,) bool
        Whether all other classes are known to be absent.
    drawn : list of PackedMap or None
        Masks, scribbles and points, at full size.
    boxes : list of (n_boxes, 5) arrays
        The class, then left, top, right and bottom as shares of the image.
    background : int
        The class that every image may contain, or -1.
    doubted : (n_images, C) bool or None
        The entries of `tags` that only a point claims, against the image's own tags. One of the two
        is a slip, so such a class keeps the point's superpixel and no more. Also the tags of a
        tile's picture that the tile does not seem to show, which it may take but need not.
    """

    classes: list[str]
    tags: np.ndarray
    complete: np.ndarray
    drawn: list[PackedMap | None]
    boxes: list[np.ndarray]
    background: int = -1
    doubted: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        sizes: np.ndarray,
        tags: Iterable[Any] | None = None,
        masks: Sequence[np.ndarray | None] | None = None,
        classes: Iterable[str] | None = None,
        boxes: Iterable[Any] | None = None,
        points: Iterable[Any] | None = None,
        n_jobs: int | None = -1,
    ) -> Supervision:
        """Check the arguments of `mimseg.MIM.fit` against the (n_images, 2) sizes of the photos."""
        n_images = len(sizes)
        listed = [clean_name(name) for name in (column_names(tags) if classes is None else classes)]
        tagged = read_tags(tags, n_images, listed)
        boxed, pointed = (
            _shapes(boxes, "boxes", 4, n_images),
            _shapes(points, "points", 2, n_images),
        )
        if masks is not None and classes is None:
            raise ValueError("masks need classes: the names that their values index.")
        if masks is not None and len(masks) != n_images:
            raise ValueError(f"masks has {len(masks)} entries, but there are {n_images} images.")
        named = [
            [*(names or ()), *(name for name, _ in some_boxes + some_points)]
            for names, some_boxes, some_points in zip(tagged, boxed, pointed, strict=True)
        ]
        names = _class_list(listed, (name for row in named for name in row))
        index = {name_key(name): k for k, name in enumerate(names)}
        table = np.zeros((n_images, len(names)), bool)
        complete = np.array([row is not None for row in tagged])
        doubted, in_use = np.zeros_like(table), {name_key(n) for row in tagged for n in row or ()}

        def draw(i: int) -> PackedMap | None:
            table[i, [index[name_key(name)] for name in named[i]]] = True
            if pointed[i] and tagged[i] is not None and (masks is None or masks[i] is None):
                stated = map(name_key, [*tagged[i], BACKGROUND, *(name for name, _ in boxed[i])])  # type: ignore[misc]
                claimed = in_use.intersection(map(name_key, named[i])).difference(stated)
                doubted[i, [index[key] for key in claimed]] = True
            dots = [(index[name_key(name)], xy) for name, xy in pointed[i]]
            drawn = _drawing(None if masks is None else masks[i], dots, sizes[i], len(listed), i)
            if drawn is None:
                return None
            counts = np.bincount(drawn.ravel() + 1, minlength=len(names) + 1)
            table[i] |= counts[1:] > 0
            complete[i] |= counts[0] < (1 - MOSTLY_DRAWN) * drawn.size
            return PackedMap.of(drawn) if counts[1:].any() else None

        drawn = thread_map(draw, range(n_images), n_jobs)
        if tags is None:  # the annotations are all that there is to go by
            complete |= table.any(axis=1)
        if not table.any():
            raise ValueError(
                "No image has a tag, box, point or mask, so there is nothing to learn."
            )
        scaled = scale_boxes(boxed, names, sizes)
        return cls(
            names, table, complete, drawn, scaled, doubted=doubted if doubted.any() else None
        )

    @property
    def named_background(self) -> int:
        """The index of the class called "background", or -1."""
        keys = [name_key(name) for name in self.classes]
        return keys.index(BACKGROUND) if BACKGROUND in keys else -1

    @property
    def annotated(self) -> list[int]:
        """The images that have boxes or drawn labels."""
        return [i for i, drawn in enumerate(self.drawn) if drawn or len(self.boxes[i])]

    def with_tags(self, more: np.ndarray) -> Supervision:
        """Add (n_images, C) tags to the images whose tags are known."""
        return replace(self, tags=self.tags | more & self.complete[:, None])

    def with_background(self) -> Supervision:
        """Let every image contain background, which becomes the last class if it is not one yet."""
        if self.named_background < 0:
            tags = np.pad(self.tags, column := ((0, 0), (0, 1)))
            doubted = None if self.doubted is None else np.pad(self.doubted, column)
            classes = [*self.classes, BACKGROUND]
            return replace(self, classes=classes, tags=tags, doubted=doubted).with_background()
        return replace(self, background=self.named_background)


def read_boxes(boxes: Iterable[Any], classes: Sequence[str], n_images: int) -> Shapes:
    """Check the boxes of new photos, which may name only a model's `classes`."""
    shapes, known = _shapes(boxes, "boxes", 4, n_images), set(map(name_key, classes))
    for i, some in enumerate(shapes):
        if odd := [name for name, _ in some if name_key(name) not in known]:
            raise ValueError(f"boxes[{i}] has {odd[0]!r}, which is not one of the model's classes.")
    return shapes


def scale_boxes(boxes: Shapes, classes: Sequence[str], sizes: np.ndarray) -> list[np.ndarray]:
    """Turn the result of `read_boxes` into the form of `Supervision.boxes`."""
    index = {name_key(name): k for k, name in enumerate(classes)}
    return [_scaled_boxes(some, index, sizes[i], i) for i, some in enumerate(boxes)]


def _class_list(listed: list[str], used: Iterable[str]) -> list[str]:
    """Return the classes that the user listed, then any others in alphabetical order."""
    names = {name_key(name): name for name in listed}
    if len(names) < len(listed):
        twice = next(
            name for name in listed if sum(name_key(n) == name_key(name) for n in listed) > 1
        )
        raise ValueError(f"classes has {twice!r} twice.")
    for name in sorted(set(used), key=lambda name: (name_key(name), name)):
        names.setdefault(name_key(name), name)
    check_classes(len(names))
    return list(names.values())


def _shapes(entries: Iterable[Any] | None, what: str, n_numbers: int, n_images: int) -> Shapes:
    """Check boxes or points, and return each image's as pairs of a name and coordinates."""
    rows = [None] * n_images if entries is None else list(entries)
    if len(rows) != n_images:
        raise ValueError(f"{what} has {len(rows)} entries, but there are {n_images} images.")
    shapes: Shapes = []
    for i, row in enumerate(rows):
        try:
            shapes.append(
                [
                    (clean_name(name), np.array(rest, float).reshape(n_numbers))
                    for name, *rest in row or ()
                ]
            )
        except TypeError, ValueError:
            form = "(name, x0, y0, x1, y1)" if n_numbers == 4 else "(name, x, y)"
            raise ValueError(
                f"{what}[{i}] must be None or a list of {form}, not {row!r}."
            ) from None
    return shapes


def _drawing(
    mask: np.ndarray | None,
    dots: list[tuple[int, np.ndarray]],
    size: np.ndarray,
    n_classes: int,
    i: int,
) -> np.ndarray | None:
    """Put an image's mask and points in one (H, W) array."""
    if mask is None and not dots:
        return None
    height, width = size.tolist()
    drawn = np.full((height, width), VOID, np.int16)
    for label, (x, y) in dots:
        if not (0 <= x <= width and 0 <= y <= height):
            raise ValueError(f"points[{i}] has ({x:g}, {y:g}), outside {width} x {height} pixels.")
        drawn[min(int(y), height - 1), min(int(x), width - 1)] = label
    if mask is not None:
        mask = check_mask(mask, n_classes, f"masks[{i}]")
        if mask.shape != drawn.shape:
            raise ValueError(f"masks[{i}] has shape {mask.shape}, but its image {drawn.shape}.")
        np.copyto(drawn, mask, casting="unsafe", where=mask != VOID)
    return drawn


def _scaled_boxes(
    boxes: list[tuple[str, np.ndarray]], index: dict[str, int], size: np.ndarray, i: int
) -> np.ndarray:
    rows = []
    for name, corners in boxes:
        low, high = np.sort(corners.reshape(2, 2), axis=0) / size[::-1]
        if not ((low <= 1) & (high >= 0)).all():
            raise ValueError(f"boxes[{i}] has a {name!r} outside {size[1]} x {size[0]} pixels.")
        rows.append([index[name_key(name)], *np.clip([*low, *high], 0, 1)])
    return np.array(rows).reshape(-1, 5)
