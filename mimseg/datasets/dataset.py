"""`Dataset`, the photos and labels that every loader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..io import VOID, Instance, LazySequence
from ..io.masks import values_in
from ..io.tags import Tags

Box = tuple[str, float, float, float, float]
Point = tuple[str, float, float]


@dataclass(frozen=True, repr=False)
class Dataset:
    """A collection of photos with their labels.

    A slice, a list of indices or a boolean array selects part of it. Photos and masks that lie in
    files are read on access, so a large collection takes little memory. It can be pickled.

    Attributes
    ----------
    names : list of str
        Each photo's path within its folder.
    images : sequence of ndarray of shape (H, W, 3)
        Upright RGB, of type uint8.
    tags : list of (tuple of str or None)
        The sorted classes in each photo. None means unknown, and () that it shows none of them.
    masks : sequence of (ndarray of shape (H, W) or None), or None
        Indices into `classes`, with -1 for void, which is a pixel without a label. A photo
        without a mask has None; if no photo has one, `masks` itself is None.
    classes : list of str
        The names of all classes, in the order that `masks` index.
    boxes : list of lists of (name, x0, y0, x1, y1), or None
        The boxes around each photo's objects, in pixels of the upright photo.
    points : list of lists of (name, x, y), or None
        Single labelled pixels of each photo.
    has_mask : list of bool, or None
        Whether each photo has a mask. None means that all have, unless `masks` is None.
    origins : tuple of str
        Where `load_dataset` found the tags and annotations, such as ``("tags.csv", "COCO")``.
    files : frozenset of Path
        The files that were read. The command line refuses to write over them.
    instances : sequence of (list of mimseg.io.Instance or None), or None
        The objects that are outlined one by one in each photo, without what others hide of them.
        A photo whose files do not tell objects apart has None.
    class_list : tuple of (str or None)
        The class of each number in the class list that was given or found; empty without one.

    Examples
    --------
    >>> from mimseg.datasets import make_scenes
    >>> data = make_scenes(10, random_state=0)
    >>> train, test = data[:8], data[8:]
    >>> train
    <Dataset of 8 photos and 10 classes>
    >>> test.images[0].shape, test.masks[0].shape
    ((144, 192, 3), (144, 192))
    >>> sorted(train.annotations)
    ['classes', 'masks']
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
    instances: Sequence[list[Instance] | None] | None = None
    class_list: tuple[str | None, ...] = ()

    @property
    def annotations(self) -> dict[str, Any]:
        """The other labels, for ``model.fit(data.images, data.tags, **data.annotations)``."""
        known = {"masks": self.masks, "boxes": self.boxes, "points": self.points}
        known["classes"] = None if self.masks is None else self.classes
        return {name: value for name, value in known.items() if value is not None}

    @property
    def masked(self) -> list[int]:
        """The indices of the photos that have a mask."""
        if self.masks is None:
            return []
        return [i for i in range(len(self)) if self.has_mask is None or self.has_mask[i]]

    def with_outlined(self, found: Sequence[list[Instance]]) -> Sequence[list[Instance]]:
        """Return each photo's outlined objects, then those of `found` that are mostly undrawn.

        A model learns from masks, which do not tell objects apart. So ``model.instances_`` may part
        or join what was outlined, and this puts that right.
        """
        return LazySequence(len(self), partial(_with_outlined, self, found))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Dataset:
        chosen = np.arange(len(self))[index]
        if chosen.ndim != 1:
            raise TypeError("select photos with a slice or a list; one photo is data.images[i]")

        def select(items: Any) -> Any:
            if isinstance(items, LazySequence):
                return items[chosen]
            return None if items is None else [items[i] for i in chosen]

        fields = ("names", "images", "tags", "masks", "boxes", "points", "has_mask", "instances")
        return replace(self, **{name: select(getattr(self, name)) for name in fields})

    def __repr__(self) -> str:
        return f"<Dataset of {len(self)} photos and {len(self.classes)} classes>"


def _with_outlined(data: Dataset, found: Sequence[list[Instance]], i: int) -> list[Instance]:
    if data.instances is None or data.masks is None or (outlined := data.instances[i]) is None:
        return found[i]
    if not (undrawn := data.masks[i] == VOID).any():
        return outlined
    rests = ((each, each.mask & undrawn) for each in found[i])
    kept = [Instance.of(o.name, rest, o.score) for o, rest in rests if rest.sum() > o.area / 2]
    return [*outlined, *kept]


def tags_in(mask: np.ndarray, classes: Sequence[str]) -> tuple[str, ...]:
    """Return the sorted names of the classes in a mask."""
    return tuple(sorted(classes[value] for value in values_in(mask) if value != VOID))
