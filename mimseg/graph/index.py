"""An inverted file of 8-bit codes, for nearest-neighbour search restricted by tags and images.

Lower bound
    Each descriptor is mapped to a unit vector: its square root if it is a histogram, or else its
    direction. If ``s`` is the dot product of two such vectors, the chi-square distance is at least
    ``1 - s``, and the cosine distance is ``(1 - s) / 2``. The search computes ``s`` cheaply from
    8-bit *codes* of the vectors, and the exact distance only where that bound is below the distance
    of the k-th neighbour so far.
Layout
    A *panel* holds the codes of 64 descriptors (see _panels.pxd). A *cell* is a k-means cluster,
    stored as whole panels. A *pool* is a set of cells that a query can ask for: the whole corpus,
    the images with one tag, or one image.
Search
    A query scans the cells of its pools from the nearest centre outwards. An `Effort`, calibrated
    on a sample of thorough searches, says when to stop. Queries are independent, so neither threads
    nor batches change an answer.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..runtime.ragged import ranges, starts
from ..runtime.threads import blocks, serial_blas, thread_map
from ._panels import PANEL_SIZE, pack, panel_bytes
from ._search import NEIGHBOUR, search_rows

type Ints = NDArray[np.int32]
type Floats = NDArray[np.float32]
type TagBits = NDArray[np.uint32]

CACHE_LINE = 64
MIN_CLUSTERED = 1024  # a pool with fewer rows is one cell
MIN_CELL = 256  # the least mean size of a cell, in rows
SAMPLE_PER_CELL = 24  # rows that k-means is fitted to
N_ROUNDS = 3  # of k-means
# With more cells than this, a row is compared with N_REGIONS and then SHORTLIST centres, not all.
MAX_FLAT_CELLS, N_REGIONS, SHORTLIST = 800, 48, 192
# A bound can exceed its distance only through rounding, and by more than this only among near
# duplicates, which are interchangeable as neighbours.
MAX_TIGHTNESS = 1.1
# Calibration searches with a patience of THOROUGH / (1 - recall), about ten times what is needed.
THOROUGH = 3.0


class Pool(NamedTuple):
    """Corpus rows sorted by cell, the size of each cell, and the cells' centres if several."""

    rows: Ints
    sizes: ArrayLike
    centres: Floats | None = None


class Queries(NamedTuple):
    """Superpixels to find neighbours for, packed for `search_rows`.

    Attributes
    ----------
    descriptors : (M, D) float32
    images : (M,) int32
        The query image that each belongs to.
    tags : (n_images, n_words) uint32
        A bit set per query image. Neighbours must lie in an image that has one of these bits.
    first_pool, pools : int32 arrays
        Query image j searches the pools ``pools[first_pool[j]:first_pool[j + 1]]``.
    is_corpus : bool
        Whether the queries are the corpus itself, and so must skip their own image.
    """

    descriptors: Floats
    images: Ints
    tags: TagBits
    first_pool: Ints
    pools: Ints
    is_corpus: bool


class Effort(NamedTuple):
    """How thorough a search is; the default is exact.

    Attributes
    ----------
    tightness : float
        A candidate's exact distance is computed only if its lower bound is below `tightness` times
        the distance of the k-th neighbour so far.
    patience : float
        The scan of a pool stops once ``gap * n_cells`` exceeds this. ``gap`` is how much farther
        the next cell's centre is than the nearest centre, as a multiple of the k-th best bound so
        far. ``n_cells`` counts the cells since the last one that held a better candidate.
    """

    tightness: float = 1.0
    patience: float = math.inf


def _lay_out(rows: NDArray, sizes: ArrayLike) -> tuple[Ints, Ints]:
    """Spread consecutive groups of rows, of these sizes, over whole panels.

    Returns the (n_panels, 64) row in each slot, padded with -1, and each group's first panel.
    """
    first_panel = starts(-(-np.asarray(sizes) // PANEL_SIZE))
    slots = np.full((first_panel[-1], PANEL_SIZE), -1, np.int32)
    slots.ravel()[ranges(first_panel[:-1] * np.int64(PANEL_SIZE), sizes)] = rows
    return slots, first_panel


def _encode(
    descriptors: Floats, cosine: bool, slots: Ints, n_jobs: int | None = 1
) -> tuple[NDArray[np.int8], Floats, float]:
    """Return the panels' codes, each slot's normalising factor, and the largest rounding error."""
    shape = len(slots), panel_bytes(descriptors.shape[1])
    memory = np.zeros(math.prod(shape) + CACHE_LINE, np.int8)
    # Start on a cache line, so that each dimension of a panel is read from a single line.
    codes = memory[-memory.ctypes.data % CACHE_LINE :][: math.prod(shape)].reshape(shape)
    scales = np.zeros(slots.shape, np.float32)
    errors = thread_map(
        lambda part: pack(descriptors, cosine, slots[part], codes[part], scales[part]),
        blocks(len(slots), 128),
        n_jobs,
    )
    return codes, scales, max(errors, default=0)


def _check_valid(values: Floats, name: str, cosine: bool) -> None:
    """Raise if a kernel has reported an invalid descriptor, which it does by writing NaN."""
    if np.isnan(values).any():
        raise ValueError(f"{name} must be finite{'' if cosine else ' and not negative'}.")


def _directions(vectors: Floats) -> Floats:
    """Scale each row to unit length. Rows that are all zero or not finite give zeros."""
    with np.errstate(all="ignore"):
        units = vectors / np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    return np.nan_to_num(units.astype(np.float32))


def _nearest(centres: Floats, vectors: Floats) -> NDArray:
    with np.errstate(all="ignore"):  # `Index` refuses descriptors that are not finite
        return (vectors @ centres.T).argmax(axis=1)  # a row's length does not change its winner


def _kmeans(sample: Floats, n: int) -> Floats:
    centres = sample[:n]
    for _ in range(N_ROUNDS):
        centres = _directions((_nearest(centres, sample) == np.arange(n)[:, None]) @ sample)
    return centres


def _in_two_steps(centres: Floats, sample: Floats) -> Callable[[Floats], NDArray]:
    """Return a function like `_nearest`, whose time hardly grows with the number of centres.

    A vector first finds its coarse region, then tries the centres that the sample chose most there.
    """
    regions = _kmeans(sample, N_REGIONS)
    counts = np.zeros((N_REGIONS, len(centres)), int)
    np.add.at(counts, (_nearest(regions, sample), _nearest(centres, sample)), 1)
    shortlists = np.lexsort((-regions @ centres.T, -counts))[:, :SHORTLIST]

    def assign(vectors: Floats) -> NDArray:
        found, cells = _nearest(regions, vectors), np.empty(len(vectors), int)
        for region, shortlist in enumerate(shortlists):
            inside = np.flatnonzero(found == region)
            cells[inside] = shortlist[_nearest(centres[shortlist], vectors[inside])]
        return cells

    return assign


def cluster(descriptors: Floats, cosine: bool, rows: Ints, seed: int, n_jobs: int | None) -> Pool:
    """Make a pool of `rows`, in up to sqrt(n) cells, by spherical k-means."""
    if len(rows) < MIN_CLUSTERED:
        return Pool(rows, [len(rows)])
    n_cells = min(round(math.sqrt(len(rows))), len(rows) // MIN_CELL)

    def vectors(some: Ints) -> Floats:
        return descriptors[some] if cosine else np.sqrt(np.abs(descriptors[some]))

    size = min(len(rows), SAMPLE_PER_CELL * n_cells)
    sample = _directions(vectors(np.random.default_rng(seed).choice(rows, size, replace=False)))
    with serial_blas():
        centres = _kmeans(sample, n_cells)
        flat = n_cells <= MAX_FLAT_CELLS
        assign = partial(_nearest, centres) if flat else _in_two_steps(centres, sample)
    pieces = blocks(len(rows), 2048 if flat else 16384)
    parts = thread_map(lambda part: assign(vectors(rows[part])), pieces, n_jobs)
    cells = np.concatenate(parts)
    sizes = np.bincount(cells, minlength=n_cells)
    order = np.argsort(cells.astype(np.uint16), kind="stable")
    return Pool(rows[order], sizes[sizes > 0], centres[sizes > 0])


class Index:
    """Pools of descriptors, packed for `search_rows`, which reads the attributes directly.

    Parameters
    ----------
    descriptors : (N, D) float32
    cosine : bool
        Whether the distance is cosine, rather than chi-square.
    images : (N,) int32
        The image of each row.
    tags : (n_images, n_words) uint32
        A bit set per image.
    pools : sequence of Pool
    n_jobs : int or None
    """

    def __init__(
        self,
        descriptors: Floats,
        cosine: bool,
        images: Ints,
        tags: TagBits,
        pools: Sequence[Pool],
        n_jobs: int | None,
    ) -> None:
        self.descriptors, self.cosine, self.tags, self.n_jobs = descriptors, cosine, tags, n_jobs
        self.first_cell = starts([np.size(pool.sizes) for pool in pools])
        self.rows, self.first_panel = _lay_out(
            np.concatenate([pool.rows for pool in pools]),
            np.concatenate([pool.sizes for pool in pools]),
        )
        self.codes, self.scales, self.code_error = _encode(descriptors, cosine, self.rows, n_jobs)
        _check_valid(self.scales, "descriptors", cosine)
        used = self.rows >= 0
        self.images = np.zeros_like(self.rows)
        self.images[used] = images[self.rows[used]]
        # A slot's signature is the OR of its image's tag words, and 0 for padding. One AND with
        # the query's signature then rejects most of the candidates that share no tag.
        self.signatures = np.zeros(self.rows.shape, np.uint32)
        self.signatures[used] = np.bitwise_or.reduce(tags, axis=1)[self.images[used]]
        centres = [descriptors[:0] if pool.centres is None else pool.centres for pool in pools]
        sizes = [len(part) for part in centres]
        slots, self.first_centre_panel = _lay_out(np.arange(sum(sizes)), sizes)
        self.centres = _encode(np.concatenate(centres), True, slots)[0]

    def _find(self, queries: Queries, chosen: Ints, k: int, p: int, effort: Effort) -> NDArray:
        found = np.empty((len(chosen), k), NEIGHBOUR)
        search_rows(self, queries, chosen, min(p, k), *effort, found)
        _check_valid(found["distance"], "queries", self.cosine)
        return found

    def calibrate(self, queries: Queries, sample: Ints, k: int, p: int, recall: float) -> Effort:
        """Return the least effort that finds a share `recall` of the sample's true neighbours.

        A thorough search records, for each neighbour, the tightness and patience that were needed
        to find it. Quantiles of those give the effort.
        """
        misses = 1 - recall
        thorough = Effort(MAX_TIGHTNESS, THOROUGH / misses)
        parts = thread_map(
            lambda part: self._find(queries, sample[part], k, p, thorough),
            blocks(len(sample), 64),
            self.n_jobs,
        )
        found = np.concatenate(parts)
        # Skip queries with under k neighbours, or k duplicates: they are exact at any effort.
        found = found[(found["row"][:, -1] >= 0) & (found["distance"][:, -1] > 1e-12)]
        if len(found) < 16:
            return Effort()
        # Most of the allowed misses go to stopping early, which saves the most time.
        tightness = np.quantile(found["bound"] / found["distance"][:, -1:], 1 - 0.25 * misses)
        patience = np.quantile(found["patience"], 1 - 0.75 * misses)
        return Effort(float(np.clip(tightness, 0, MAX_TIGHTNESS)), float(patience))

    def search(
        self, queries: Queries, order: Ints, k: int, p: int, effort: Effort
    ) -> tuple[Ints, Floats]:
        """Return the (M, k) rows and distances of the neighbours.

        Queries are processed in `order`. Putting similar ones together keeps their cells in cache.
        """
        rows = np.empty((len(order), k), np.int32)
        distances = np.empty((len(order), k), np.float32)

        def search_block(part: slice) -> None:
            found = self._find(queries, order[part], k, p, effort)
            rows[order[part]], distances[order[part]] = found["row"], found["distance"]

        thread_map(search_block, blocks(len(order), 1024), self.n_jobs)
        return rows, distances
