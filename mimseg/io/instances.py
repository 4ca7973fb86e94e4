"""Single objects in a photo. Each keeps only the pixels inside its bounding box."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self, runtime_checkable

import numpy as np

from .masks import VOID, runs
from .tags import is_background


@dataclass(frozen=True, eq=False, repr=False)
class Instance:
    """One object. It may have holes, and be in several pieces.

    Attributes
    ----------
    name : str
        Its class.
    score : float
        From 0 to 1. The higher, the likelier that this is one whole object of that class.
    crop : (h, w) bool
        Its pixels, within its bounding box.
    corner : (int, int)
        The x and y of that box's top left pixel.
    size : (int, int)
        The height and width of the photo.

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.io import Instance
    >>> cat = Instance.of("cat", np.array([[0, 1, 1], [0, 1, 0]]), score=0.9)
    >>> cat.box, cat.area, cat.mask.shape
    ((1, 0, 3, 2), 3, (2, 3))
    """

    name: str
    score: float
    crop: np.ndarray
    corner: tuple[int, int]
    size: tuple[int, int]

    @classmethod
    def of(cls, name: str, mask: np.ndarray, score: float = 1.0) -> Self:
        """Make an object from an (H, W) array that is true on its pixels."""
        mask = np.asarray(mask, bool)
        if mask.ndim != 2 or not mask.any():
            raise ValueError(f"the mask of a {name!r} must have shape (H, W), and a true pixel")
        rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (1, 0))
        crop = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
        return cls(str(name), float(score), crop, (columns[0], rows[0]), mask.shape)

    @property
    def mask(self) -> np.ndarray:
        """Its pixels in the whole photo, (H, W) bool. The array is made anew on each access."""
        mask = np.zeros(self.size, bool)
        mask[self.window] = self.crop
        return mask

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom, in pixels. The last two are exclusive."""
        (x, y), (height, width) = self.corner, self.crop.shape
        return x, y, x + width, y + height

    @property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns of `box`, so that ``photo[window][crop]`` are its pixels."""
        left, top, right, bottom = self.box
        return slice(top, bottom), slice(left, right)

    @property
    def area(self) -> int:
        """The number of its pixels."""
        return int(np.count_nonzero(self.crop))

    def __repr__(self) -> str:
        return f"<Instance {self.name!r}, score {self.score:.2f}, box {self.box}>"


@runtime_checkable
class MasksWithObjects(Protocol):
    """A sequence of masks that knows the objects in them, as a model's results do."""

    def instances(self, classes: Sequence[str]) -> Sequence[Sequence[Instance]]:
        """Return each photo's objects, named by the `classes` that the masks index."""


def numbered_instances(
    numbers: np.ndarray, names: Sequence[str | None], scores: Sequence[float] | None = None
) -> list[Instance]:
    """Cut out the objects of an (H, W) map that numbers them from 1.

    Number ``i + 1`` has ``names[i]`` and ``scores[i]``. Background and None are left out.
    """
    from scipy import ndimage

    found = []
    for i, window in enumerate(ndimage.find_objects(numbers, len(names)) if names else ()):
        if window and (name := names[i]) is not None and not is_background(name):
            score = 1.0 if scores is None else float(scores[i])
            crop, corner = numbers[window] == i + 1, (window[1].start, window[0].start)
            found.append(Instance(name, score, crop, corner, numbers.shape))
    return found


def labelled_instances(
    numbers: np.ndarray, mask: np.ndarray, classes: Sequence[str | None]
) -> list[Instance]:
    """Cut out the objects of an (H, W) map of their numbers, with their classes from a mask.

    Pixels numbered 0 or less, and void ones, belong to no object. A number that covers several
    classes gives an object of each.
    """
    starts, lengths = runs(numbers.ravel(), mask.ravel())
    owners, labels = numbers.ravel()[starts].astype(np.int64), mask.ravel()[starts]
    keys = np.where((owners > 0) & (labels != VOID), owners * len(classes) + labels, 0)
    distinct, inverse = np.unique(np.append(keys, 0), return_inverse=True)
    renumbered = np.repeat(inverse[:-1].astype(np.int32), lengths).reshape(mask.shape)
    return numbered_instances(renumbered, [classes[key % len(classes)] for key in distinct[1:]])


def connected_instances(mask: np.ndarray, classes: Sequence[str | None]) -> list[Instance]:
    """Take each connected region of a mask for an object, but not background or void."""
    from skimage.measure import label

    return labelled_instances(label(mask, background=VOID, connectivity=2), mask, classes)
