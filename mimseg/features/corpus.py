"""A collection of photos as flat arrays over all of its superpixels."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from .._parallel import blocks, thread_map
from .._progress import progress
from .._ragged import owners, ranges, starts
from .regions import Regions

_CHUNK = 64  # photos whose intermediate results are in memory at once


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


@dataclass(frozen=True)
class Layout:
    """What the columns of the descriptors are.

    Attributes
    ----------
    blocks : dict
        The first column of each named block, and the one after its last.
    distances : dict
        The distance of each block that is a similarity metric. Histograms, whose distance is
        "chi2", are stored as their square roots.
    n_local, n_appearance : int
        The leading columns that describe the superpixel alone, and those with its surroundings.
        Any others serve only as metrics.
    """

    blocks: dict[str, list[int]]
    distances: dict[str, str]
    n_local: int
    n_appearance: int

    def vectors(
        self, descriptors: np.ndarray, metric: str, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return a copy of the (N, d) histograms or vectors that `metric` compares."""
        block = descriptors[rows, slice(*self.blocks[metric])]
        return np.square(block) if self.distances[metric] == "chi2" else block.copy()


class Description(NamedTuple):
    """One photo's descriptors: named (n, d) blocks, and a unit vector for the whole photo."""

    local: dict[str, np.ndarray]
    context: dict[str, np.ndarray]
    metrics: dict[str, np.ndarray]
    whole: np.ndarray


class Extractor(Protocol):
    """A fitted way to describe superpixels."""

    @property
    def distances(self) -> dict[str, str]:
        """The distance of each block that is a similarity metric."""

    def inputs(self, photos: Sequence[np.ndarray]) -> Sequence:
        """Do what is best done for several photos at once; `describe` gets one result."""

    def describe(self, photo: np.ndarray, regions: Regions, given: np.ndarray) -> Description:
        """Describe the superpixels of one photo."""


@dataclass
class PackedMap:
    """An integer map, compressed, since a collection has thousands."""

    data: bytes
    shape: list[int]
    dtype: str

    @classmethod
    def of(cls, values: np.ndarray) -> "PackedMap":
        """Pack an (H, W) integer array."""
        dtype = np.promote_types(np.min_scalar_type(values.min()), np.min_scalar_type(values.max()))
        small = values.astype(dtype.newbyteorder("<"))
        small[1:] -= small[:-1].copy()  # rows are alike, so their differences are long runs
        packer = zlib.compressobj(strategy=zlib.Z_RLE)
        return cls(
            packer.compress(small.tobytes()) + packer.flush(), [*small.shape], small.dtype.str
        )

    def unpack(self) -> np.ndarray:
        """Return the (H, W) int32 array."""
        size = np.dtype(self.dtype).itemsize * self.shape[0] * self.shape[1]
        steps = np.frombuffer(zlib.decompressobj().decompress(self.data, size), self.dtype)
        return np.cumsum(steps.reshape(self.shape), axis=0, dtype=steps.dtype).astype(np.int32)


@dataclass
class Corpus:
    """The superpixels of a collection, numbered image after image.

    Attributes
    ----------
    offsets : (n_images + 1,) int32
        Image ``j`` owns rows ``offsets[j]:offsets[j + 1]``.
    descriptors : (N, D) float32
    layout : Layout
    areas : (N,) float32
        Each superpixel's share of its image.
    edges : (E, 2) int32
        Superpixels that touch, image after image.
    lengths : (E,) float32
        Their shared boundary, in sides of a square superpixel of the mean area.
    image_descriptors : (n_images, G) float32
        Unit vectors.
    superpixels : list of PackedMap
        Each image's label map at working size.
    """

    offsets: np.ndarray
    descriptors: np.ndarray
    layout: Layout
    areas: np.ndarray
    edges: np.ndarray
    lengths: np.ndarray
    image_descriptors: np.ndarray
    superpixels: list[PackedMap]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def image_of(self) -> np.ndarray:
        """The image of each superpixel, (N,)."""
        return owners(self.offsets)

    @cached_property
    def pooling(self) -> sparse.csr_array:
        """The (n_images, N) matrix that averages over each image by area."""
        return sparse.csr_array((self.areas, np.arange(len(self.areas)), self.offsets))

    def rows(self, images: np.ndarray) -> np.ndarray:
        """Return the superpixels of these images, in their order."""
        return ranges(self.offsets[images], self.offsets[images + 1] - self.offsets[images])

    def take(self, images: np.ndarray) -> "Corpus":
        """Return the corpus of these images alone; they are in rising order."""
        rows = self.rows(images)
        renumbered = np.full(len(self.areas), -1, np.int32)
        renumbered[rows] = np.arange(len(rows))
        inside = renumbered[self.edges[:, 0]] >= 0
        return replace(
            self,
            offsets=starts(np.diff(self.offsets)[images]),
            descriptors=self.descriptors[rows],
            areas=self.areas[rows],
            edges=renumbered[self.edges[inside]],
            lengths=self.lengths[inside],
            image_descriptors=self.image_descriptors[images],
            superpixels=[self.superpixels[image] for image in images],
        )


def describe(
    photos: Sequence[np.ndarray],
    extractor: Extractor,
    segment: Callable[[int, np.ndarray], np.ndarray],
    metrics: Sequence[Metric] = (),
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> Corpus:
    """Cut photos into superpixels, and describe them.

    Parameters
    ----------
    photos : sequence of (H, W, 3) uint8
        At working size, as from `mimseg.io.load_photos`.
    extractor : Extractor
    segment : callable
        Takes a photo's index and the photo, and returns its superpixels, numbered from 0.
    metrics : sequence of Metric
        Added to the extractor's own.
    n_jobs : int or None
    verbose : bool
    """
    distances = extractor.distances | {metric.name: metric.distance for metric in metrics}

    def one(job: tuple[int, np.ndarray, np.ndarray]) -> Corpus:
        index, photo, given = job
        regions = Regions(segment(index, photo))
        description = extractor.describe(photo, regions, given)
        description.metrics.update({m.name: _own_block(m, photo, regions) for m in metrics})
        advance()
        return _single(regions, description, distances)

    parts: list[Corpus] = []
    with progress("features", len(photos), verbose) as advance:
        for chunk in blocks(len(photos), _CHUNK):
            batch = thread_map(photos.__getitem__, range(len(photos))[chunk], n_jobs)
            jobs = zip(range(len(photos))[chunk], batch, extractor.inputs(batch), strict=True)
            parts.append(_join(thread_map(one, jobs, n_jobs)))
    return _join(parts)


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


def _single(regions: Regions, description: Description, distances: dict[str, str]) -> Corpus:
    local, context, metrics, whole = description
    named = local | context | metrics
    bounds = starts([block.shape[1] for block in named.values()]).tolist()
    columns = {name: bounds[k : k + 2] for k, name in enumerate(named)}
    side = np.sqrt(regions.labels.size / len(regions))
    return Corpus(
        offsets=np.array([0, len(regions)]),
        descriptors=np.concatenate(list(named.values()), axis=1, dtype=np.float32),
        layout=Layout(columns, distances, bounds[len(local)], bounds[len(local) + len(context)]),
        areas=regions.areas,
        edges=regions.edges,
        lengths=(regions.lengths / side).astype(np.float32),
        image_descriptors=whole[None].astype(np.float32),
        superpixels=[PackedMap.of(regions.labels)],
    )


def _join(parts: list[Corpus]) -> Corpus:
    """Concatenate corpora, freeing each one's descriptors once they are copied."""
    if any(part.layout != parts[0].layout for part in parts):
        raise ValueError("Features and metrics must give every photo descriptors of one length.")
    first_rows = starts([len(part.areas) for part in parts]).tolist()
    descriptors = np.empty((first_rows[-1], parts[0].descriptors.shape[1]), np.float32)
    for first, part in zip(first_rows, parts, strict=False):
        descriptors[first : first + len(part.areas)] = part.descriptors
        del part.descriptors
    return Corpus(
        offsets=starts(np.concatenate([np.diff(part.offsets) for part in parts])),
        descriptors=descriptors,
        layout=parts[0].layout,
        areas=np.concatenate([part.areas for part in parts]),
        edges=np.concatenate(
            [p.edges + first for first, p in zip(first_rows, parts, strict=False)]
        ),
        lengths=np.concatenate([part.lengths for part in parts]),
        image_descriptors=np.concatenate([part.image_descriptors for part in parts]),
        superpixels=[packed for part in parts for packed in part.superpixels],
    )
