"""The photos that a model works on: whole pictures, or their tiles. And the way back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..features import Corpus
from ..io import Photos, load_photos
from ..io.bands import Bands
from ..io.photos import as_sources, fit_reading
from ..io.reading import SIX_BITS, TWO_BITS, Reading
from ..io.tiles import Grid, Size, cut_maps, cut_photos, first_tiles, similar
from ..learning.tile_tags import likely_tags
from ..results import Segmentations, TrainingGraph
from ..results.mosaic import join_tiles
from ..runtime.ragged import owners
from ..superpixels.packing import PackedMap
from ..supervision import Supervision
from ..supervision.tiles import cut_supervision

SMALLEST_TILE = 32
# Pictures up to this many times `max_side` are reduced and not cut, which keeps their tags exact.
# By default that takes in the usual patches of 512 and 640 pixels.
_MOST_REDUCTION = 1.7
_TRAINING_OVERLAP = 0.25  # enough to hide the seams, and more would show nothing new


@dataclass
class Tiling:
    """Pictures, and the photos that stand for them.

    Attributes
    ----------
    photos : Photos
        At working size: the tiles of all pictures in turn, or else the pictures themselves.
    sizes : (n_pictures, 2) int
    reading : Reading
    tile : (h, w) or None
        The size of a tile. For whole pictures, the size that they share, if they do.
    grids : list of Grid, or None for whole pictures
    """

    photos: Photos
    sizes: np.ndarray
    reading: Reading
    tile: Size | None
    grids: list[Grid] | None = None

    @classmethod
    def learn(
        cls,
        images: Iterable[Any],
        tiled: bool,
        tile_size: int | None,
        bands: Bands,
        max_side: int,
        n_jobs: int | None,
    ) -> Self:
        """Read training pictures, and take from them the intensity scale and the size of a tile."""
        sources = as_sources(images)
        reading = fit_reading(Reading(bands, reach=SIX_BITS if tiled else TWO_BITS), sources)
        pictures = load_photos(sources, None if tiled else max_side, n_jobs, reading)
        if not len(sizes := pictures.sizes):
            return cls(pictures, sizes, reading, None)
        height, width = sizes[np.argsort(sizes.prod(axis=1))[(len(sizes) - 1) // 2]].tolist()
        if not tiled:
            alike = all(similar(size, (height, width)) for size in np.unique(sizes, axis=0))
            return cls(pictures, sizes, reading, (height, width) if alike else None)
        if tile_size is not None:
            height = width = tile_size
        elif max(height, width) > _MOST_REDUCTION * max_side:
            height, width = min(height, max_side), min(width, max_side)
        tile = max(height, SMALLEST_TILE), max(width, SMALLEST_TILE)
        return cls._cut(pictures, reading, tile, _TRAINING_OVERLAP, max_side)

    @classmethod
    def read(
        cls,
        images: Iterable[Any],
        reading: Reading,
        tile: Size | None,
        overlap: float,
        max_side: int,
        n_jobs: int | None,
    ) -> Self:
        """Read new pictures. Without a `tile` they stay whole."""
        pictures = load_photos(images, max_side if tile is None else None, n_jobs, reading)
        if tile is None or not len(pictures):
            return cls(pictures, pictures.sizes, reading, None)
        return cls._cut(pictures, reading, tile, overlap, max_side)

    @classmethod
    def _cut(
        cls, pictures: Photos, reading: Reading, tile: Size, overlap: float, max_side: int
    ) -> Self:
        grids = [Grid.of(size, tile, overlap) for size in pictures.sizes.tolist()]
        return cls(cut_photos(pictures, grids, max_side), pictures.sizes, reading, tile, grids)

    @property
    def firsts(self) -> np.ndarray:
        """The first photo of each picture, and the number of photos, (n_pictures + 1,)."""
        return np.arange(len(self.sizes) + 1) if self.grids is None else first_tiles(self.grids)

    def cut_maps(self, maps: Sequence[np.ndarray] | None) -> Sequence[np.ndarray] | None:
        """Return a label map for each photo, from one for each picture."""
        return maps if maps is None or self.grids is None else cut_maps(maps, self.grids)

    def cut_tags(self, possible: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes that each photo may have, and whether it surely has them all."""
        counts = np.diff(self.firsts)
        return possible.repeat(counts, axis=0), (known & (counts == 1)).repeat(counts)

    def cut_supervision(
        self, given: Supervision, corpus: Corpus, rng: np.random.Generator, n_jobs: int | None
    ) -> Supervision:
        """Return what is known of each photo, from what is known of each picture."""
        if self.grids is None or all(grid.whole for grid in self.grids):
            return given
        tiles, unsettled = cut_supervision(given, self.grids, n_jobs)
        known = tiles.tags, unsettled, tiles.complete
        tags = likely_tags(corpus.image_descriptors, owners(self.firsts), *known, rng.spawn(1)[0])
        doubted = unsettled & ~tags | (False if tiles.doubted is None else tiles.doubted)
        return replace(tiles, tags=tiles.tags | unsettled, doubted=doubted)

    def join(
        self,
        results: Segmentations,
        refined: Segmentations,
        drawn: list[PackedMap | None] | None,
        n_jobs: int | None,
    ) -> Segmentations:
        """Return each picture's result, from the photos' results before and after `defer`."""
        if self.grids is None:
            return refined
        later = None if refined is results else refined
        return join_tiles(results, self.grids, drawn, later, n_jobs)

    def join_tags(self, tags: np.ndarray) -> np.ndarray:
        """Return the (n_pictures, C) classes that any photo of a picture has."""
        return np.logical_or.reduceat(tags, self.firsts[:-1])

    def join_graph(self, graph: TrainingGraph) -> TrainingGraph:
        """Number a graph's superpixels by picture, as the joined results do."""
        return replace(graph, offsets=graph.offsets[self.firsts])
