"""Photos to a corpus, a chunk at a time."""

import json
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np

from .._cache import Arrays, Folder, cached
from .._cluster import share, spread
from .._parallel import blocks, thread_map
from .._progress import progress
from .._ragged import starts
from ..io.masks import resize_mask
from ..superpixels import relabel, slic
from .corpus import Corpus, Layout
from .packing import PackedMap
from .regions import Regions

MAX_SUPERPIXELS = 20_000
MAPPED_BYTES = 1_600_000_000  # larger descriptors live in a file
_CHUNK = 64
_APART = ("layout", "descriptors")

Segmenter = Callable[[np.ndarray], np.ndarray]
Chunk = tuple[list[np.ndarray], list[np.ndarray] | None]


@dataclass(frozen=True)
class Metric:
    """A similarity between superpixels, which gives the energy one set of edges.

    Parameters
    ----------
    name : str
    describe : callable
        Takes an (H, W, 3) uint8 photo and its (H, W) superpixels, and returns (n, D) descriptors.
    distance : {"chi2", "cosine"}
        Use "chi2" for histograms.
    """

    name: str
    describe: Callable[[np.ndarray, np.ndarray], np.ndarray]
    distance: Literal["chi2", "cosine"] = "chi2"


class Description(NamedTuple):
    """One photo's descriptors: named (n, d) blocks, and a unit vector for the whole photo."""

    local: dict[str, np.ndarray]
    context: dict[str, np.ndarray]
    metrics: dict[str, np.ndarray]
    whole: np.ndarray


class Extractor(Protocol):
    """A fitted way to describe superpixels."""

    @property
    def distances(self) -> dict[str, Literal["chi2", "cosine"]]:
        """The distance of each block that is a similarity metric."""

    def inputs(self, photos: Sequence[np.ndarray]) -> Sequence:
        """Do what is best done for several photos at once; `describe` gets one result."""

    def describe(self, photo: np.ndarray, regions: Regions, given: np.ndarray) -> Description:
        """Describe the superpixels of one photo."""


def describe(
    photos: Sequence[np.ndarray],
    extractor: Extractor,
    segmenter: int | Segmenter = 100,
    metrics: Sequence[Metric] = (),
    *,
    superpixels: Sequence[np.ndarray] | None = None,
    cache_dir: Folder = None,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Corpus:
    """Cut photos into superpixels, and describe them.

    Parameters
    ----------
    photos : sequence of (H, W, 3) uint8
        At working size, as from `mimseg.io.load_photos`.
    extractor : ClassicalFeatures or MapFeatures
    segmenter : int or callable
        The number of superpixels for `mimseg.superpixels.slic`, or a function from a photo to a
        label map.
    metrics : sequence of Metric
        Added to the extractor's own.
    superpixels : sequence of integer arrays, optional
        Label maps, of any size, in place of the segmenter's.
    cache_dir : path, optional
        Where finished chunks are kept, unless a callable has a part in them, and where large
        descriptors are mapped.
    n_jobs : int or None
    verbose : bool
    """

    def chunks() -> Iterable[Chunk]:
        for some in blocks(len(photos), _CHUNK):
            indices = range(len(photos))[some]
            maps = None if superpixels is None else [np.asarray(superpixels[i]) for i in indices]
            yield thread_map(photos.__getitem__, indices, n_jobs), maps

    job = _Job(extractor, segmenter, list(metrics), cache_dir, n_jobs)
    collector = _Collector(len(photos), cache_dir, n_jobs)
    with progress("features", len(photos), verbose) as advance:
        for arrays in spread(_Job.run, share(job), chunks()):
            collector.add(arrays)
            advance(len(arrays["sizes"]))
    return collector.corpus()


@dataclass
class _Job:
    extractor: Extractor
    segmenter: int | Segmenter
    metrics: list[Metric]
    cache_dir: Folder
    n_jobs: int | None

    def run(self, chunk: Chunk) -> Arrays:
        # A feature map has a cache of its own, and what a callable does cannot be hashed.
        plain = not (
            hasattr(self.extractor, "backbone") or callable(self.segmenter) or self.metrics
        )
        inputs = self.extractor, self.segmenter, chunk
        return cached(
            self.cache_dir if plain else None, "regions", inputs, lambda: self._all(*chunk)
        )

    def _all(self, photos: list[np.ndarray], maps: Sequence[np.ndarray | None] | None) -> Arrays:
        labels: Sequence[np.ndarray | None] = maps or [None for _ in photos]
        jobs = zip(photos, labels, self.extractor.inputs(photos), strict=True)
        results = thread_map(lambda job: self._one(*job), jobs, self.n_jobs)
        _check_alike([result["layout"] for result in results])
        joined = {k: np.concatenate([r[k] for r in results]) for k in results[0] if k not in _APART}
        pieces = [result["descriptors"] for result in results]
        descriptors = np.empty((len(joined["areas"]), pieces[0].shape[1]), np.float32)
        _fill(descriptors, pieces, self.n_jobs)
        return joined | {"layout": results[0]["layout"], "descriptors": descriptors}

    def _one(self, photo: np.ndarray, labels: np.ndarray | None, given: np.ndarray) -> Arrays:
        regions = Regions(self._segment(photo, labels))
        local, context, metrics, whole = self.extractor.describe(photo, regions, given)
        named = local | context | metrics
        for metric in self.metrics:
            if metric.name in named:
                raise ValueError(f"The metric {metric.name!r} needs another name; that is in use.")
            named[metric.name] = _own_block(metric, photo, regions)
        bounds = starts([block.shape[1] for block in named.values()]).tolist()
        layout = Layout(
            {name: bounds[k : k + 2] for k, name in enumerate(named)},
            self.extractor.distances | {metric.name: metric.distance for metric in self.metrics},
            bounds[len(local)],
            bounds[len(local) + len(context)],
        )
        packed = PackedMap.of(regions.labels)
        itemsize = np.dtype(packed.dtype).itemsize
        return {
            "layout": np.frombuffer(json.dumps(vars(layout)).encode(), np.uint8),
            "sizes": np.array(
                [[len(regions), len(regions.edges), len(packed.data), itemsize, *packed.shape]]
            ),
            "descriptors": np.concatenate(list(named.values()), axis=1, dtype=np.float32),
            "whole": whole[None].astype(np.float32),
            "areas": regions.areas,
            "edges": regions.edges,
            "lengths": (regions.lengths * (len(regions) / regions.labels.size) ** 0.5).astype(
                np.float32
            ),
            "maps": np.frombuffer(packed.data, np.uint8),
        }

    def _segment(self, photo: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        if labels is None:
            if not callable(self.segmenter):
                return slic(photo, self.segmenter)
            labels = np.asarray(self.segmenter(photo))
            if labels.shape != photo.shape[:2]:
                raise ValueError(f"segmenter gave shape {labels.shape} for {photo.shape[:2]}.")
        labels = relabel(resize_mask(labels, photo.shape[:2]))
        if (n := labels.max() + 1) > MAX_SUPERPIXELS:
            raise ValueError(
                f"{n:,} superpixels in a photo is over the limit of {MAX_SUPERPIXELS:,}."
            )
        return labels


def _own_block(metric: Metric, photo: np.ndarray, regions: Regions) -> np.ndarray:
    block = np.asarray(metric.describe(photo, regions.labels), np.float32)
    if block.ndim != 2 or len(block) != len(regions) or not np.isfinite(block).all():
        raise ValueError(
            f"The metric {metric.name!r} must give a row of finite numbers for each of "
            f"{len(regions)} superpixels; it gave an array of shape {block.shape}."
        )
    if metric.distance != "chi2":
        return block
    if block.min() < 0:
        raise ValueError(f"The metric {metric.name!r} has negative bins; use distance='cosine'.")
    return np.sqrt(block / np.maximum(block.sum(axis=1, keepdims=True), 1e-30))


def _check_alike(layouts: list[np.ndarray]) -> None:
    if len({layout.tobytes() for layout in layouts}) > 1:
        raise ValueError("Features and metrics must give every photo descriptors of one length.")


def _fill(target: np.ndarray, pieces: list[np.ndarray], n_jobs: int | None) -> None:
    """Concatenate in threads, since the first touch of new memory is slow."""
    slots = np.split(target, np.cumsum([len(piece) for piece in pieces])[:-1])
    thread_map(lambda pair: np.copyto(*pair), zip(slots, pieces, strict=True), n_jobs)


class _Collector:
    """Gathers chunks. The two large arrays are copied once, to where they will stay."""

    def __init__(self, n_photos: int, folder: Folder, n_jobs: int | None) -> None:
        self._n_photos, self._folder, self._n_jobs = (
            n_photos,
            None if folder is None else Path(folder),
            n_jobs,
        )
        self._chunks: list[Arrays] = []
        self._large = dict.fromkeys(("descriptors", "whole"), np.empty((0, 0), np.float32))
        self._filled = dict.fromkeys(self._large, 0)

    def add(self, chunk: Arrays) -> None:
        _check_alike([other["layout"] for other in (chunk, *self._chunks[:1])])
        self._chunks.append({name: part for name, part in chunk.items() if name not in self._large})
        done = (self._filled["whole"] + len(chunk["whole"])) / self._n_photos
        for name, array in self._large.items():
            first, rows = self._filled[name], chunk[name]
            self._filled[name] = stop = first + len(rows)
            if stop > len(array):  # room that is never written costs no memory
                self._large[name] = self._allocate(round(1.2 * stop / done) + 1, rows.shape[1])
                if first:
                    self._large[name][:first] = array[:first]
            _fill(self._large[name][first:stop], np.array_split(rows, 8), self._n_jobs)

    def _allocate(self, n_rows: int, depth: int) -> np.ndarray:
        if 4 * n_rows * depth <= MAPPED_BYTES:
            return np.empty((n_rows, depth), np.float32)
        if self._folder is not None:
            self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self._folder) as file:  # gone when the array is
            return np.asarray(np.memmap(file, np.float32, "w+", shape=(n_rows, depth)))

    def corpus(self) -> Corpus:
        small = {k: np.concatenate([c[k] for c in self._chunks]) for k in self._chunks[0]}
        descriptors, whole = (array[: self._filled[name]] for name, array in self._large.items())
        n_rows, n_edges, n_bytes = small["sizes"][:, :3].T
        offsets = starts(n_rows)
        maps = np.split(small["maps"], np.cumsum(n_bytes)[:-1])
        return Corpus(
            offsets=offsets,
            descriptors=descriptors,
            layout=Layout(**json.loads(self._chunks[0]["layout"].tobytes())),
            areas=small["areas"],
            edges=small["edges"] + np.repeat(offsets[:-1], n_edges)[:, None],
            lengths=small["lengths"],
            image_descriptors=whole,
            superpixels=[
                PackedMap(data.tobytes(), shape, f"<u{itemsize}")
                for data, (itemsize, *shape) in zip(
                    maps, small["sizes"][:, 3:].tolist(), strict=True
                )
            ],
        )
