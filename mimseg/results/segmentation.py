"""Results, kept per superpixel and expanded to pixels one image at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol, cast

import numpy as np
from joblib.parallel import ThreadingBackend
from scipy import sparse

from ..io import VOID, Instance, LazySequence
from ..io.limits import check_size
from ..io.masks import resize_mask
from ..runtime.ragged import starts
from ..runtime.stages import LOCAL, Stage
from ..runtime.threads import blocks, thread_map
from ..superpixels.outlines import enlarge
from ..superpixels.packing import PackedMap
from .object_model import ObjectModel
from .objects import Hints, find_objects


class Packed(Protocol):
    """One photo's superpixels, in a small form."""

    shape: list[int]

    def unpack(self) -> np.ndarray:
        """Return the (h, w) int32 label map."""

    def compact(self) -> PackedMap:
        """Return the form that a model file holds."""


@dataclass
class SegmentedMap(PackedMap, kind="segmented_map"):
    """Superpixels, with the objects that a refiner found: a map of their numbers, and scores."""

    segments: PackedMap
    scores: list[float]


@dataclass
class Segmentation:
    """The result for one photo.

    Attributes
    ----------
    superpixels : (h, w) int32
        At working size, with refined outlines; a superpixel may have lost all of its pixels.
        A tiled picture has those of all its tiles, at full size.
    labels : (n,) int16
    probabilities : (n, C) float32
    size : (H, W)
        The full size of the photo.
    drawn : PackedMap or None
        Labels that the user drew, at that size. They overrule the superpixels'.
    hints : Hints or None
        What `instances` needs beside the mask.
    """

    superpixels: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray
    size: tuple[int, int]
    drawn: PackedMap | None = None
    hints: Hints | None = field(default=None, repr=False)

    def mask(self) -> np.ndarray:
        """Return the class of each pixel, (H, W) int16."""
        mask = resize_mask(
            self.labels.take(enlarge(self.superpixels, self.labels, self.size)), self.size
        )
        return self._with_drawn(mask)

    def instances(self) -> list[Instance]:
        """Return the objects in the mask, from the highest score down."""
        if self.hints is None:
            raise ValueError("Only the results of a model have objects.")
        superpixels, drawn = enlarge(self.superpixels, self.labels, self.size), None
        if self.drawn is not None or len(self.hints.boxes):  # these are exact to the pixel
            superpixels = resize_mask(superpixels, self.size)
            drawn = None if self.drawn is None else self.drawn.unpack() != VOID
        mask = self._with_drawn(self.labels.take(superpixels))
        return find_objects(mask, superpixels, self.probabilities, self.hints, self.size, drawn)

    def proba(self) -> np.ndarray:
        """Return the probability of each class at each pixel, (H, W, C) float32."""
        return self.expand(self.probabilities, np.eye(self.probabilities.shape[1], dtype="f"))

    def expand(self, values: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """Give each pixel its superpixel's row of (n, ...) `values`, at full size.

        A pixel that the user drew gets its class's row of (C, ...) `drawn` instead.
        """
        rows = self._with_drawn(self.full_superpixels(), len(values))
        return np.concatenate([values, drawn]).take(rows, axis=0)

    def full_superpixels(self) -> np.ndarray:
        """Return the superpixel of each pixel at full size, (H, W) int32."""
        return resize_mask(enlarge(self.superpixels, self.labels, self.size), self.size)

    @property
    def small_mask(self) -> np.ndarray:
        """The class of each pixel at working size, (h, w) int16."""
        return self._with_drawn(self.labels.take(self.superpixels))

    @cached_property
    def areas(self) -> np.ndarray:
        """Each superpixel's share of the photo, (n,)."""
        return (
            np.bincount(self.superpixels.ravel(), minlength=len(self.labels))
            / self.superpixels.size
        )

    @property
    def confidence(self) -> float:
        """The mean probability of a pixel's label: an estimate of pixel accuracy."""
        return float(self.areas @ self.probabilities.max(axis=1))

    def _with_drawn(self, values: np.ndarray, offset: int = 0) -> np.ndarray:
        if self.drawn is None:
            return values
        drawn = resize_mask(self.drawn.unpack(), values.shape)
        return np.where(drawn == VOID, values, drawn + offset).astype(values.dtype)


@dataclass(repr=False)
class Segmentations(Stage, Sequence[Segmentation], kind="segmentations"):
    """The results for many photos, in about ten kilobytes each.

    Attributes
    ----------
    superpixels : list of Packed
    drawn : list of PackedMap or None
    sizes : (n_images, 2) int
    offsets : (n_images + 1,) int
    labels : (N,) int16
    probabilities : (N, C) sparse float32
    read_ahead : int or None
        How many photos a loop unpacks at once, in threads; -1 is one for each core. It pays where
        a slow refiner has yet to run.
    object_model : ObjectModel or None
    cues : (N, 16) int8 or None
        What the object model makes of each superpixel.
    boxes : list of lists, or None
        For each photo, the user's boxes: the class, then left, top, right and bottom as shares.
    tiles : (n_images, 2) int or None
        The size of each picture's tiles, if it has any.
    """

    superpixels: Sequence[Packed]
    drawn: list[PackedMap | None]
    sizes: np.ndarray
    offsets: np.ndarray
    labels: np.ndarray
    probabilities: sparse.csr_array
    read_ahead: int | None = field(default=1, metadata=LOCAL)
    object_model: ObjectModel | None = None
    cues: np.ndarray | None = None
    boxes: list[list[list[float]]] | None = None
    tiles: np.ndarray | None = None

    def __post_init__(self) -> None:
        for height, width in np.unique(self.sizes, axis=0).tolist():  # a file may claim any size
            check_size(height, width)

    @classmethod
    def join(cls, parts: Sequence[Segmentations]) -> Segmentations:
        """Concatenate results of one model."""
        cues = [part.cues for part in parts if part.cues is not None]
        boxes = [some for part in parts for some in part.boxes or [[] for _ in part.sizes]]
        tiles = [part.sizes if part.tiles is None else part.tiles for part in parts]
        return cls(
            [packed for part in parts for packed in part.superpixels],
            [packed for part in parts for packed in part.drawn],
            np.concatenate([part.sizes for part in parts]),
            starts(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.labels for part in parts]),
            sparse.vstack([part.probabilities for part in parts], format="csr"),
            parts[0].read_ahead,
            object_model=next(filter(None, (part.object_model for part in parts)), None),
            cues=np.concatenate(cues) if cues else None,
            boxes=boxes if any(boxes) else None,
            tiles=np.concatenate(tiles),
        )

    @classmethod
    def empty(cls, n_classes: int) -> Segmentations:
        """Return the results for no photos."""
        nothing = sparse.csr_array((0, n_classes), dtype=np.float32)
        return cls([], [], np.zeros((0, 2), int), starts([]), np.zeros(0, np.int16), nothing)

    def __len__(self) -> int:
        return len(self.superpixels)

    def __getitem__(self, index: Any) -> Any:
        return _Results(self, _whole)[index]

    def __iter__(self) -> Iterator[Segmentation]:
        return iter(self[:])

    def __repr__(self) -> str:
        return f"<Segmentations of {len(self)} photos>"

    @property
    def masks(self) -> LazySequence[np.ndarray]:
        """Each photo's (H, W) mask. An export of this very sequence writes `instances` too."""
        return (_Results if self.object_model is None else _Masks)(self, Segmentation.mask)

    @property
    def probas(self) -> LazySequence[np.ndarray]:
        """Each photo's (H, W, C) probabilities."""
        return _Results(self, Segmentation.proba)

    @property
    def instances(self) -> LazySequence[list[Instance]]:
        """Each photo's objects."""
        return _Results(self, Segmentation.instances)

    def boxed(self, boxes: Sequence[np.ndarray]) -> Segmentations:
        """Return these results with the user's boxes: an (n_boxes, 5) array for each photo."""
        return replace(self, boxes=[b.tolist() for b in boxes]) if any(map(len, boxes)) else self

    def most_useful(self, n: int) -> np.ndarray:
        """Return the `n` photos whose masks would help most, best first.

        Photos are picked greedily by their uncertainty about each class, with rare classes
        weighted up. A class is weighted down after each pick for it, so that the picks vary.
        """
        doubt = self.probabilities - self.probabilities.power(2)
        shares = np.repeat(1 / np.diff(self.offsets), np.diff(self.offsets))
        pooling = sparse.csr_array((shares, np.arange(len(shares)), self.offsets))
        gains = pooling @ doubt
        worth = 1 / np.sqrt((pooling @ self.probabilities).sum(axis=0) + 1e-3)
        chosen: list[int] = []
        for _ in range(min(n, len(self))):
            scores = gains @ worth
            scores[chosen] = -np.inf
            chosen.append(int(scores.argmax()))
            gain = gains[[chosen[-1]]].toarray()[0]
            worth *= 1 - 0.5 * gain / (gain.max() + 1e-12)
        return np.array(chosen, np.int64)

    def settings(self) -> dict[str, Any]:
        """Return the fields, with the superpixels in their smallest form."""
        return super().settings() | {"superpixels": [each.compact() for each in self.superpixels]}

    def _one(self, image: int) -> Segmentation:
        rows = slice(self.offsets[image], self.offsets[image + 1])
        packed = self.superpixels[image]
        packed = packed.resolved() if hasattr(packed, "resolved") else packed  # see `deferred`
        return Segmentation(
            packed.unpack(),
            self.labels[rows],
            self.probabilities[rows].toarray(),
            tuple(self.sizes[image].tolist()),
            self.drawn[image],
            self._hints(image, rows, packed),
        )

    def _hints(self, image: int, rows: slice, packed: Packed) -> Hints | None:
        if self.object_model is None:
            return None
        tile = (self.sizes if self.tiles is None else self.tiles)[image]
        hints = Hints(
            self.object_model,
            cues=None if self.cues is None else self.cues[rows],
            boxes=np.reshape(self.boxes[image] if self.boxes else [], (-1, 5)),
            share=float(np.prod(tile / self.sizes[image])),
        )
        if isinstance(packed, SegmentedMap):
            hints.segments, hints.segment_scores = packed.segments.unpack(), np.array(packed.scores)
        return hints


class _Results(LazySequence[Any]):
    """One `part` of each photo's result. A loop over it reads ahead."""

    def __init__(self, results: Segmentations, part: Callable[[Segmentation], Any]) -> None:
        super().__init__(len(results), partial(_part_of, results, part))
        self._results, self._part = results, part

    def __iter__(self) -> Iterator[Any]:
        n_jobs = ThreadingBackend().effective_n_jobs(self._results.read_ahead)
        for some in blocks(len(self), n_jobs):
            yield from map(self._part, thread_map(self._results._one, self._indices[some], n_jobs))

    def __repr__(self) -> str:
        return f"<LazySequence of {len(self)} items>"


class _Masks(_Results):
    """Masks that know their objects; see `mimseg.io.instances.MasksWithObjects`."""

    def instances(self, classes: Sequence[str]) -> Sequence[list[Instance]]:
        own = cast(ObjectModel, self._results.object_model).classes
        names = dict(zip(own, classes, strict=False))
        return _Results(self._results, partial(_renamed, names))[self._indices]


def _renamed(names: dict[str, str], result: Segmentation) -> list[Instance]:
    return [replace(each, name=names[each.name]) for each in result.instances()]


def _part_of(results: Segmentations, part: Callable[[Segmentation], Any], image: int) -> Any:
    return part(results._one(image))


def _whole(result: Segmentation) -> Segmentation:
    return result
