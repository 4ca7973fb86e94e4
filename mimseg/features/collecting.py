"""Joining the descriptors of many photos into one corpus.

Photos are described in chunks. A chunk is a dict of plain arrays, so that it can be cached or come
from a worker. Its two large arrays, "descriptors" and "whole", are written straight into the
corpus when the work is local, which saves a copy of the largest thing in a fit.
"""

import json
import math
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..runtime.cache import Arrays, Folder, named_folder
from ..runtime.ragged import starts
from ..runtime.threads import blocks, thread_map
from ..superpixels.packing import PackedRuns
from .corpus import Corpus, Layout
from .regions import Regions

MAPPED_BYTES = 1_600_000_000  # descriptors beyond this size are kept in a memory-mapped file
_COPIED_AT_ONCE = 1024

Room = Callable[[str, tuple[int, ...], int], np.ndarray]  # as `Collector.room`


def graph_arrays(regions: Regions) -> Arrays:
    """Return one photo's sizes, areas, edges and packed label map, for its chunk."""
    packed, n = PackedRuns.of(regions.runs), len(regions)
    sizes = n, len(regions.edges), len(packed.data), packed.itemsize, *packed.shape
    return {
        "sizes": np.array([sizes]),
        "areas": regions.areas,
        "edges": regions.edges,
        "lengths": (regions.lengths * (n / math.prod(packed.shape)) ** 0.5).astype(np.float32),
        "maps": np.frombuffer(packed.data, np.uint8),
    }


class Rows:
    """The two large arrays of a chunk, whose photos have `sizes` superpixels each.

    They are allocated, from `room` if that is given, when the first photo shows their widths.
    """

    def __init__(self, sizes: list[int], room: Room | None) -> None:
        self.arrays: Arrays = {}
        self._offsets, self._room, self._lock = starts(sizes), room, threading.Lock()

    def write(self, photo: int, layout: Layout, columns: list, whole: np.ndarray) -> None:
        """Store one photo's (n, d) blocks and its descriptor as a whole, from any thread."""
        with self._lock:
            if not self.arrays:
                self._layout = layout
                self._place("descriptors", self._offsets[-1], sum(b.shape[1] for b in columns))
                self._place("whole", len(self._offsets) - 1, len(whole))
                self.arrays["layout"] = np.frombuffer(json.dumps(vars(layout)).encode(), np.uint8)
        _check_alike((layout, len(whole)), (self._layout, self.arrays["whole"].shape[1]))
        rows = self.arrays["descriptors"][slice(*self._offsets[photo : photo + 2])]
        np.concatenate(columns, axis=1, out=rows)
        self.arrays["whole"][photo] = whole

    def _place(self, name: str, *shape: int) -> None:
        n_photos = len(self._offsets) - 1
        self.arrays[name] = (
            self._room(name, shape, n_photos) if self._room else np.empty(shape, np.float32)
        )


class Collector:
    """Gathers the chunks of `n_photos` photos into a corpus."""

    def __init__(self, n_photos: int, folder: Folder, n_jobs: int | None) -> None:
        self._n_photos, self._n_jobs = n_photos, n_jobs
        self._folder = named_folder(folder)
        self._chunks: list[Arrays] = []
        self._large = dict.fromkeys(("descriptors", "whole"), np.empty((0, 0), np.float32))
        self._filled = dict.fromkeys(self._large, 0)

    def room(self, name: str, shape: tuple[int, ...], n_photos: int) -> np.ndarray:
        """Return the rows of a large array that the next chunk, of `n_photos`, is to fill."""
        array, first = self._large[name], self._filled[name]
        if first:
            _check_alike(array.shape[1], shape[1])
        if (stop := first + shape[0]) > len(array):
            # Estimate the final size with a margin; pages that are never written cost no memory.
            done = (sum(len(chunk["sizes"]) for chunk in self._chunks) + n_photos) / self._n_photos
            self._large[name] = self._allocate(round(1.2 * stop / done) + 1, shape[1])
            if first:
                self._large[name][:first] = array[:first]
        return self._large[name][first:stop]

    def add(self, chunk: Arrays) -> None:
        """Take the next chunk; what it has already written to its `room` is not copied."""
        if self._chunks:
            _check_alike(chunk["layout"].tobytes(), self._chunks[0]["layout"].tobytes())
        for name in self._large:
            room = self.room(name, chunk[name].shape, len(chunk["sizes"]))
            if not np.may_share_memory(room, chunk[name]):
                self._copy(chunk[name], room)
            self._filled[name] += len(room)
        self._chunks.append({name: part for name, part in chunk.items() if name not in self._large})

    def corpus(self) -> Corpus:
        """Join what was added."""
        small = {k: np.concatenate([c[k] for c in self._chunks]) for k in self._chunks[0]}
        descriptors, whole = (array[: self._filled[name]] for name, array in self._large.items())
        n_rows, n_edges, n_bytes = small["sizes"][:, :3].T
        offsets = starts(n_rows)
        maps = zip(
            np.split(small["maps"], np.cumsum(n_bytes)[:-1]),
            small["sizes"][:, 3:].tolist(),
            strict=True,
        )
        return Corpus(
            offsets=offsets,
            descriptors=descriptors,
            layout=Layout(**json.loads(self._chunks[0]["layout"].tobytes())),
            areas=small["areas"],
            edges=small["edges"] + np.repeat(offsets[:-1], n_edges)[:, None],
            lengths=small["lengths"],
            image_descriptors=whole,
            superpixels=[
                PackedRuns(data.tobytes(), shape, itemsize) for data, (itemsize, *shape) in maps
            ],
        )

    def _copy(self, rows: np.ndarray, room: np.ndarray) -> None:
        """Copy in threads, since the first touch of new memory is slow."""
        parts = blocks(len(rows), _COPIED_AT_ONCE)
        thread_map(lambda some: np.copyto(room[some], rows[some]), parts, self._n_jobs)

    def _allocate(self, n_rows: int, depth: int) -> np.ndarray:
        if 4 * n_rows * depth <= MAPPED_BYTES:
            return np.empty((n_rows, depth), np.float32)
        if self._folder is not None:
            self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self._folder) as file:  # deleted with the array
            _reserve(file.fileno(), 4 * n_rows * depth, self._folder or tempfile.gettempdir())
            return np.asarray(np.memmap(file, np.float32, "w+", shape=(n_rows, depth)))


def _reserve(file: int, n_bytes: int, folder: Path | str) -> None:
    """Claim disk space now. Running out later, in a write to mapped memory, kills the process."""
    try:
        if shutil.disk_usage(folder).free < n_bytes:
            raise OSError("too little is free")
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file, 0, n_bytes)
    except OSError as error:
        raise OSError(
            f"The descriptors need {n_bytes / 1e9:.1f} GB in {folder} ({error}). "
            "Free some space, or name another folder as cache_dir (--cache-dir)."
        ) from error


def _check_alike(layout: object, other: object) -> None:
    if layout != other:
        raise ValueError("Features and metrics must give every photo descriptors of one length.")
