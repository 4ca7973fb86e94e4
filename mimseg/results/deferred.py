"""Running a slow refiner on a photo only when its result is read, and then only once."""

import threading
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..io.photos import MEMORY_BUDGET
from ..runtime.cache import Arrays, Folder, cached
from ..runtime.stages import NoFingerprintError, digest
from ..superpixels.packing import PackedMap
from .refiner import Refiner, redraw
from .segmentation import Segmentations, SegmentedMap

# The latest results of this process, about ten kilobytes each, by a hash of their inputs. They
# spare a second run when, say, `predict_proba` follows `predict`.
_recent: OrderedDict[str, Arrays] = OrderedDict()
_MAX_RECENT = 4096
_lock = threading.Lock()


def defer(
    refiner: Refiner | None,
    results: Segmentations,
    photos: Sequence[np.ndarray],
    cache_dir: Folder = None,
    n_jobs: int | None = -1,
) -> Segmentations:
    """Return results in which each photo goes through a refiner when it is first read.

    Parameters
    ----------
    refiner : Refiner or None
        With None, the results are returned as they are.
    results : Segmentations
    photos : sequence of (h, w, 3) uint8
        At working size. Those of the first 600 MB are copied, since the caller may reuse its arrays
        or delete its files. The rest are read again, and refused if they have changed.
    cache_dir : path, optional
    n_jobs : int or None, default -1
        How many photos a loop over the results refines at once.
    """
    if refiner is None:
        return results
    n_bytes = np.cumsum([3 * np.prod(packed.shape) for packed in results.superpixels])
    n_copied = int(np.sum(n_bytes <= MEMORY_BUDGET))
    job = _Job(
        refiner,
        results,
        copies=[photos[i].copy() for i in range(n_copied)],
        others=photos if n_copied < len(photos) else (),
        hashes={i: digest(photos[i]) for i in range(n_copied, len(photos))},
        cache_dir=cache_dir,
    )
    maps = [_DeferredMap(job, i, packed.shape) for i, packed in enumerate(results.superpixels)]
    return replace(results, superpixels=maps, read_ahead=n_jobs)


class UnrefinedMap(PackedMap, kind="unrefined_map"):
    """Superpixels that were saved before the refiner had seen their photo."""

    def unpack(self) -> np.ndarray:
        """Return the (h, w) int32 array, with a warning."""
        warnings.warn(
            "Training masks that were not read before the model was saved have only the default "
            "outlines, since a model file holds no photos to refine them with. For refined ones, "
            "call predict(images, tags).",
            stacklevel=1,
        )
        return super().unpack()


@dataclass
class _Job:
    """What the photos of one fit or prediction share."""

    refiner: Refiner
    unrefined: Segmentations
    copies: list[np.ndarray]
    others: Sequence[np.ndarray]
    hashes: dict[int, str]
    cache_dir: Folder

    def refine(self, image: int) -> PackedMap:
        photo, result = self._photo(image), self.unrefined[image]

        def compute() -> Arrays:
            superpixels, selection = redraw(self.refiner, photo, result)
            if selection is None:
                return _as_arrays("", superpixels)
            objects = _as_arrays("segment_", selection.segments) | {"scores": selection.scores}
            return _as_arrays("", superpixels) | objects

        hints = result.hints and vars(result.hints)
        inputs = self.refiner, photo, result.superpixels, result.labels, result.probabilities, hints
        try:
            key = digest(inputs)
        except NoFingerprintError:
            found = compute()
        else:
            found = cached(self.cache_dir, "outlines", key, lambda: _recent.get(key) or compute())
            with _lock:
                _recent[key] = found
                if len(_recent) > _MAX_RECENT:
                    _recent.popitem(last=False)

        def packed(prefix: str) -> PackedMap:
            data, dtype = (found[prefix + name].tobytes() for name in ("data", "dtype"))
            return PackedMap(data, [*result.superpixels.shape], dtype.decode())

        if "scores" not in found:
            return packed("")
        objects = {"segments": packed("segment_"), "scores": found["scores"].tolist()}
        return SegmentedMap(**packed("").settings() | objects)

    def _photo(self, image: int) -> np.ndarray:
        if image < len(self.copies):
            return self.copies[image]
        if digest(photo := self.others[image]) != self.hashes[image]:
            raise ValueError(
                f"images[{image}] has changed since it was segmented, so its outlines cannot be "
                "refined. Read the masks before changing the photos."
            )
        return photo


def _as_arrays(prefix: str, values: np.ndarray) -> Arrays:
    """Pack a map into the form that the cache holds."""
    packed = PackedMap.of(values)
    parts = {"data": packed.data, "dtype": packed.dtype.encode()}
    return {prefix + name: np.frombuffer(part, np.uint8) for name, part in parts.items()}


@dataclass
class _DeferredMap:
    """Stands in for one photo's packed superpixels."""

    job: _Job
    image: int
    shape: list[int]
    refined: PackedMap | None = None

    def resolved(self) -> PackedMap:
        """Run the refiner, unless that was done before."""
        if self.refined is None:
            self.refined = self.job.refine(self.image)
        return self.refined

    def unpack(self) -> np.ndarray:
        return self.resolved().unpack()

    def compact(self) -> PackedMap:
        """Return what a model file holds, without running the refiner."""
        unrefined = self.job.unrefined.superpixels[self.image]
        return self.refined or UnrefinedMap(**unrefined.compact().settings())
