"""The annotations and mask of one photo, turned and scaled to fit the upright photo."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ..io import BACKGROUND, VOID
from ..io.formats import FORMATS, mask_pictures, voc
from ..io.formats.mask_pictures import MaskFile
from ..io.images import Source, open_image, orientation, turn, upright_size
from ..io.instances import Instance, labelled_instances
from ..io.masks import resize_mask
from ..io.shapes import IGNORE, Annotation, Shape, rasterise

UNDRAWN = -2  # stands for the pixels outside all shapes while a mask is painted
_PRECEDENCE = [kind.name for kind in FORMATS]


@dataclass(frozen=True)
class Frame:
    """Maps from the picture that a tool showed, perhaps smaller or unturned, to the photo."""

    drawn: tuple[int, int]  # the height and width that the annotation states
    photo: tuple[int, int]  # those of the upright photo
    orientation: int  # the EXIF orientation that the drawing tool did not apply

    def mask(self, mask: np.ndarray) -> np.ndarray:
        """Turn and scale a mask to the photo."""
        if self.orientation != 1:
            turned = turn(Image.fromarray(mask.astype(np.int32)), self.orientation)
            mask = np.asarray(turned, mask.dtype)
        return resize_mask(mask, self.photo)

    def points(self, points: np.ndarray, in_shares: bool = False) -> np.ndarray:
        """Turn and scale (x, y) points to the photo."""
        shares = points if in_shares else points / self.drawn[::-1]
        if self.orientation != 1:
            flips = (self.orientation in (6, 7), self.orientation in (7, 8))
            shares = np.where(flips, 1 - shares[:, ::-1], shares[:, ::-1])
        return np.round(shares * self.photo[::-1], 6)


class Drawing:
    """The annotations and the mask file of one photo.

    If several files outline the photo, one format is used: a person's work before mimseg's `own`
    output, and then the first in `FORMATS`. Of that output, the exact masks come first. Boxes,
    points and flags are kept from every file.
    """

    def __init__(
        self, photo: Source, annotations: list[Annotation], masks: list[MaskFile], own: set[Path]
    ) -> None:
        ranks = {a.source: _PRECEDENCE.index(a.format) for a in annotations if a.outlined}
        mask_rank = _PRECEDENCE.index(mask_pictures.FORMAT.name)
        ranks |= {mask.path: -1 if mask.path in own else mask_rank for mask in masks}
        best = min(((path in own, rank) for path, rank in ranks.items()), default=None)
        chosen = {path for path, rank in ranks.items() if (path in own, rank) == best}
        masks = [mask for mask in masks if mask.path in chosen]
        if len(masks) > 1:
            raise ValueError(
                f"{masks[0].path} and {masks[1].path} are masks of one photo: "
                "choose a folder with annotations= (--annotations)"
            )
        self.file = masks[0] if masks else None
        self.annotations = [a for a in annotations if a.source in chosen or not a.outlined]
        with open_image(photo) as image:
            self.size, self._orientation = upright_size(image), orientation(image)
        self._frames = [self._frame(a.size, a.source) for a in self.annotations]
        self._file_frame = self._frame(self.file.size, self.file.path) if self.file else None

    @property
    def formats(self) -> set[str]:
        """The names of the formats that are used."""
        drawn = {a.format for a in self.annotations}
        return drawn | {mask_pictures.FORMAT.name} if self.file else drawn

    @property
    def painted(self) -> set[str]:
        """The names of the classes in the mask."""
        if self.file:
            return set(self.file.names.values())
        return {s.name for a in self.annotations for s in a.shapes if s.paint} - {IGNORE}

    @property
    def tags(self) -> list[str] | None:
        """The names of all that is drawn or flagged, or None if the files say nothing."""
        names = {s.name for a in self.annotations for s in a.shapes} | self.painted
        names |= {name for a in self.annotations for name in a.flags or ()}
        silent = self.file is not None or any(a.unknown for a in self.annotations)
        return None if silent and not names else sorted(names - {IGNORE, BACKGROUND})

    def outlined(self, every_format: bool) -> bool:
        """Tell whether all objects are outlined, so that the rest of the photo is background.

        An empty file says that the photo has no object. Formats in which people outline only some
        objects count only with `every_format`.
        """
        return self.file is None and any(
            (a.outlined or not (a.shapes or a.flags is not None))
            and (every_format or not a.incomplete)
            for a in self.annotations
        )

    def mask(self, index: Callable[[str], int], rest: int = VOID) -> np.ndarray:
        """Paint each class with ``index(name)``, and what is not drawn with `rest`."""
        if self.file and self._file_frame:
            indices = {value: index(name) for value, name in self.file.names.items()}
            return self._file_frame.mask(self.file.read(indices))
        return self._painted(lambda _, shape: index(shape.name), rest, np.int16)

    @property
    def has_instances(self) -> bool:
        """Whether the files tell the photo's objects apart."""
        return bool(voc.objects_file(self.file.path)) if self.file else self.outlined(True)

    def instances(self, index: Callable[[str], int], classes: list[str]) -> list[Instance]:
        """Return the outlined objects, each in the class ``classes[index(name)]``."""
        if self.file and (path := voc.objects_file(self.file.path)):
            numbers = voc.read_objects(path)
            numbers = self._frame(numbers.shape, path).mask(numbers)
        else:
            objects: dict[object, int] = {}

            def number(source: Path, shape: Shape) -> int:
                key = id(shape) if shape.group is None else (source, shape.group)
                return objects.setdefault(key, len(objects) + 1) if shape.role == "region" else 0

            numbers = self._painted(number, 0, np.int32)
        return labelled_instances(numbers, self.mask(index), classes)

    def marks(self, role: str) -> list[tuple[str, list[float]]]:
        """Return the name and coordinates of each box, or of each point, within the photo."""
        marks = []
        for annotation, frame in zip(self.annotations, self._frames, strict=True):
            for shape in annotation.shapes:
                if shape.role == role and shape.points is not None:
                    limit = np.subtract(self.size[::-1], role == "point")
                    points = np.sort(frame.points(shape.points, annotation.in_shares), axis=0).clip(
                        0, limit
                    )
                    if role == "point" or (points[0] < points[1]).all():
                        marks.append((shape.name, points.ravel().tolist()))
        return marks

    def _painted(self, value: Callable[[Path, Shape], int], rest: int, dtype: type) -> np.ndarray:
        """Paint each shape with ``value(its file, shape)``, at the photo's size."""
        mask: np.ndarray = np.full(self.size, rest, dtype)
        for annotation, frame in zip(self.annotations, self._frames, strict=True):
            if any(shape.paint for shape in annotation.shapes):
                values = partial(value, annotation.source)
                layer = frame.mask(rasterise(annotation.shapes, frame.drawn, values, UNDRAWN))
                np.copyto(mask, layer, where=layer != UNDRAWN)
        return mask

    def _frame(self, drawn: tuple[int, int] | None, source: Path) -> Frame:
        drawn = drawn or self.size

        def fits(height: int, width: int) -> bool:
            """Compare aspect ratios, allowing for sides that were rounded in a resized copy."""
            error = abs(drawn[0] * width - drawn[1] * height)
            return error <= max(height, width, *drawn)

        if fits(*self.size):
            return Frame(drawn, self.size, 1)
        if self._orientation >= 5 and fits(*self.size[::-1]):
            return Frame(drawn, self.size, self._orientation)
        raise ValueError(
            f"{source}: drawn at {drawn[1]} x {drawn[0]} pixels, "
            f"but its photo is {self.size[1]} x {self.size[0]}"
        )
