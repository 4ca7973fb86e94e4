"""Photos with what is known about them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..io import VOID, LazySequence
from ..io.masks import values_in
from ..io.tags import Tags

Box = tuple[str, float, float, float, float]
Point = tuple[str, float, float]


@dataclass(frozen=True, repr=False)
class Dataset:
    """A collection of photos. A slice or a list of indices selects part of it.

    Attributes
    ----------
    names : list of str
        Each photo's path within its folder.
    images : sequence of ndarray of shape (H, W, 3)
        Read when they are asked for.
    tags : list of (tuple of str or None)
        None where nothing is known.
    masks : sequence of (ndarray of shape (H, W) or None), or None
        Indices into `classes`, with -1 for void, read when they are asked for. A photo without
        a mask has None; if no photo has one, `masks` itself is None.
    classes : list of str
    boxes : list of lists of (name, x0, y0, x1, y1), or None
    points : list of lists of (name, x, y), or None
        Both in pixels of the upright photo.
    has_mask : list of bool, or None
        Which photos have a mask, where only some do.
    origins : tuple of str
        Where `load_dataset` found the tags and annotations, such as ``("tags.csv", "COCO")``.
    files : frozenset of Path
        The files that it read, which no output may replace.
    """

    names: list[str]
    images: Sequence[np.ndarray]
    tags: list[Tags]
    masks: Sequence[Any] | None
    classes: list[str]
    boxes: list[list[Box]] | None = None
    points: list[list[Point]] | None = None
    has_mask: list[bool] | None = None
    origins: tuple[str, ...] = ()
    files: frozenset[Path] = frozenset()

    @property
    def annotations(self) -> dict[str, Any]:
        """All but the tags, for ``model.fit(data.images, data.tags, **data.annotations)``."""
        known = {"masks": self.masks, "boxes": self.boxes, "points": self.points}
        known["classes"] = None if self.masks is None else self.classes
        return {name: value for name, value in known.items() if value is not None}

    @property
    def masked(self) -> list[int]:
        """The indices of the photos that have a mask."""
        if self.masks is None:
            return []
        return [i for i in range(len(self)) if self.has_mask is None or self.has_mask[i]]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> "Dataset":
        chosen = np.arange(len(self))[index]
        if chosen.ndim != 1:
            raise TypeError("select photos with a slice or a list; one photo is data.images[i]")

        def select(items: Any) -> Any:
            if isinstance(items, LazySequence):
                return items[chosen]
            return None if items is None else [items[i] for i in chosen]

        fields = ("names", "images", "tags", "masks", "boxes", "points", "has_mask")
        return replace(self, **{name: select(getattr(self, name)) for name in fields})

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} photos and {len(self.classes)} classes>"


def tags_in(mask: np.ndarray, classes: Sequence[str]) -> tuple[str, ...]:
    """Return the sorted names of the classes in a mask."""
    return tuple(sorted(classes[value] for value in values_in(mask) if value != VOID))
