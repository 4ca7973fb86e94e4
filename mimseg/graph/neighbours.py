"""Find each superpixel's nearest neighbours in other images, without an all-pairs matrix."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..runtime.ragged import owners, ranges, starts
from ..runtime.threads import thread_map
from ._inputs import Distance, check_depth, check_options, image_sizes, tag_bits, tag_table
from .index import Effort, Floats, Index, Ints, Pool, Queries, cluster

type Seed = int | np.random.Generator | None

MAX_EXACT = 4096  # a corpus of up to this many rows is searched exactly
# If an image's tags cover less than this share of the corpus, it searches a pool for each tag,
# since a scan of the whole corpus would reject nearly every candidate.
RARE = 0.04


class NeighbourIndex:
    """A corpus of superpixels, indexed once to be searched many times.

    The index is an inverted file [1]_: descriptors are clustered, and a query scans only the
    nearest clusters. It may therefore miss some true neighbours, but every distance that it returns
    is exact, and the limits set by `tags` and `p` always hold.

    Parameters
    ----------
    descriptors : array of shape (N, D)
        A row per superpixel, image after image, with D up to 4,096. Contiguous float32 is not
        copied, so it may be memory-mapped; changing it afterwards makes results wrong.
    offsets : int array of shape (n_images + 1,)
        Image j owns the rows ``offsets[j]:offsets[j + 1]``.
    tags : bool array of shape (n_images, n_classes), optional
        Give them to find neighbours only in images that share a tag with the query's image.
    k : int, default 5
        Neighbours per superpixel, up to 65,536. The time grows with it.
    p : int, default 2
        The most neighbours that may lie in one image. Keep it below `k`, so that one
        near-duplicate photo cannot supply them all.
    distance : {"chi2", "cosine"}, default "chi2"
        "chi2", for histograms, is half the chi-square sum after L1 normalisation. "cosine", for
        embeddings, is ``(1 - cos) / 2``. Both lie in [0, 1], and an all-zero descriptor is at
        distance 1 from every other.
    random_state : int, Generator or None, default 0
        Seeds the clustering, and so decides which neighbours are missed.
    n_jobs : int or None, default -1
        The number of threads; -1 uses every core. It does not affect the result.
    recall : float, default 0.97
        The share of true neighbours to aim for, calibrated on a sample of the corpus. Lower it for
        speed where near misses are good enough. With 1, or up to 4,096 rows, the search is exact.

    References
    ----------
    .. [1] H. Jégou, M. Douze and C. Schmid, "Product quantization for nearest neighbor search",
       IEEE Transactions on Pattern Analysis and Machine Intelligence 33(1), 2011.

    Examples
    --------
    Index two images of two superpixels each, and search for a superpixel of a new image.

    >>> from mimseg.graph import NeighbourIndex
    >>> index = NeighbourIndex([[9, 1], [1, 9], [8, 2], [2, 8]], offsets=[0, 2, 4], k=2)
    >>> indices, distances = index.search([[0, 10]], offsets=[0, 1])
    >>> indices.tolist()
    [[1, 3]]
    """

    def __init__(
        self,
        descriptors: ArrayLike,
        offsets: ArrayLike,
        tags: ArrayLike | None = None,
        k: int = 5,
        p: int = 2,
        distance: Distance = "chi2",
        random_state: Seed = 0,
        n_jobs: int | None = -1,
        *,
        recall: float = 0.97,
    ) -> None:
        check_options(k, p, distance)
        if not 0 < recall <= 1:
            raise ValueError(f"recall must be above 0 and at most 1, not {recall!r}.")
        # A view keeps its shape if the caller reshapes their array in place.
        corpus, cosine = np.ascontiguousarray(descriptors, np.float32).view(), distance == "cosine"
        sizes = image_sizes(corpus, offsets, "descriptors")
        table = tag_table(np.zeros((len(sizes), 0)) if tags is None else tags, len(sizes))
        self._k, self._p = k, p
        random = np.random.default_rng(random_state)
        seed = int(random.integers(2**32))

        # Pool 0 is the whole corpus; each rare tag has a pool of its own.
        images, classes = np.nonzero(table)
        self._tag_sizes = np.bincount(classes, sizes[images], table.shape[1])
        self._rare_size = RARE * len(corpus)
        pooled = self._pooled_tags(table)
        self._pool_of_tag = np.cumsum(pooled, dtype=np.int32)
        first_row = starts(sizes)

        def tag_pool(tag: int) -> Pool:
            tagged = np.flatnonzero(table[:, tag])
            return cluster(corpus, cosine, ranges(first_row[tagged], sizes[tagged]), seed, 1)

        whole = cluster(corpus, cosine, np.arange(len(corpus), dtype=np.int32), seed, n_jobs)
        pools = [whole, *thread_map(tag_pool, np.flatnonzero(pooled).tolist(), n_jobs)]
        self._index = Index(
            corpus, cosine, owners(starts(sizes)), tag_bits(table, True), pools, n_jobs
        )
        self._own = self._queries(corpus, sizes, None if tags is None else table, is_corpus=True)
        self._order = whole.rows
        self._effort = Effort()
        if recall < 1 and len(corpus) > MAX_EXACT:
            # Enough neighbours to judge recall to about a point, at little cost beside the search.
            n_sampled = max(1536 // k, 256, min(len(corpus) // 256, 1024))
            sample = np.sort(random.choice(len(corpus), n_sampled, replace=False))
            self._effort = self._index.calibrate(self._own, whole.rows[sample], k, p, recall)

    def _pooled_tags(self, table: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return which tags get a pool of their own."""
        return self._tag_sizes <= self._rare_size

    def _has_only_rare_tags(self, table: NDArray[np.bool_]) -> NDArray[np.bool_]:
        images, classes = np.nonzero(table)
        covered = np.bincount(images, self._tag_sizes[classes], len(table))
        return covered <= self._rare_size

    def _queries(
        self, descriptors: Floats, sizes: NDArray[np.int64], table: NDArray | None, is_corpus: bool
    ) -> Queries:
        """Send each image to the whole corpus or, if they are rare, to the pools of its tags."""
        wildcard = table is None
        table = np.zeros((len(sizes), len(self._tag_sizes)), bool) if table is None else table
        images, classes = np.nonzero(table)
        common = ~self._has_only_rare_tags(table) | wildcard
        by_tag = ~common[images]
        n_pools = np.where(common, 1, np.bincount(images, minlength=len(sizes)))
        pools = np.zeros(n_pools.sum(), np.int32)
        pools[np.repeat(~common, n_pools)] = self._pool_of_tag[classes[by_tag]]
        bits = tag_bits(table, wildcard)
        return Queries(descriptors, owners(starts(sizes)), bits, starts(n_pools), pools, is_corpus)

    def within(self) -> tuple[Ints, Floats]:
        """Find the neighbours of the corpus's own superpixels, in other images that share a tag.

        Returns
        -------
        indices, distances : arrays of shape (N, k)
            As for `search`.
        """
        return self._index.search(self._own, self._order, self._k, self._p, self._effort)

    def search(
        self, queries: ArrayLike, offsets: ArrayLike, tags: ArrayLike | None = None
    ) -> tuple[Ints, Floats]:
        """Find the neighbours in the corpus of the superpixels of new images.

        Parameters
        ----------
        queries : array of shape (M, D)
            A row per superpixel, image after image.
        offsets : int array of shape (n_query_images + 1,)
            Query image j owns the rows ``offsets[j]:offsets[j + 1]``.
        tags : bool array of shape (n_query_images, n_classes), optional
            If given, only images that share a tag with the query's image are searched.

        Returns
        -------
        indices : int32 array of shape (M, k)
            Rows of the corpus, nearest first, padded with -1 where fewer than k are allowed.
        distances : float32 array of shape (M, k)
            Padded with 1.
        """
        rows = np.ascontiguousarray(queries, np.float32)
        sizes = image_sizes(rows, offsets, "queries")
        check_depth(rows, self._index.descriptors)
        table = None if tags is None else tag_table(tags, len(sizes))
        if table is not None and table.shape[1] != len(self._tag_sizes):
            raise ValueError(
                f"tags has {table.shape[1]} classes, but the corpus has {len(self._tag_sizes)}."
            )
        outside = self._queries(rows, sizes, table, is_corpus=False)
        order = np.arange(len(rows), dtype=np.int32)
        return self._index.search(outside, order, self._k, self._p, self._effort)


class _SelfSearchIndex(NeighbourIndex):
    """An index for `within` alone. It omits the pools that only a new image could ask for."""

    def _pooled_tags(self, table: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return table[self._has_only_rare_tags(table)].sum(axis=0) > 0


def nearest_in_other_images(
    descriptors: ArrayLike,
    offsets: ArrayLike,
    tags: ArrayLike | None,
    k: int,
    p: int,
    distance: Distance = "chi2",
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    *,
    recall: float = 0.97,
) -> tuple[Ints, Floats]:
    """Find each superpixel's `k` nearest in other images that share a tag, at most `p` in one.

    These pairs are the edges between images in the Multi-Image Model [1]_.

    Parameters
    ----------
    descriptors : array of shape (N, D)
        A row per superpixel, image after image.
    offsets : int array of shape (n_images + 1,)
        Image j owns the rows ``offsets[j]:offsets[j + 1]``.
    tags : bool array of shape (n_images, n_classes), or None
        With None, every other image is searched.
    k, p, distance, random_state, n_jobs, recall
        As for `NeighbourIndex`, which you should use instead if new images will be searched too.

    Returns
    -------
    indices : int32 array of shape (N, k)
        Rows of `descriptors`, nearest first, padded with -1 where fewer than k are allowed.
    distances : float32 array of shape (N, k)
        Exact and in [0, 1], padded with 1.

    References
    ----------
    .. [1] A. Vezhnevets, V. Ferrari and J. M. Buhmann, "Weakly supervised semantic segmentation
       with a multi-image model", International Conference on Computer Vision, 2011.

    Examples
    --------
    Three images have one superpixel each, and the last shares no tag with the others.

    >>> from mimseg.graph import nearest_in_other_images
    >>> histograms, tags = [[9, 1], [5, 5], [9, 1]], [[1, 0], [1, 0], [0, 1]]
    >>> indices, distances = nearest_in_other_images(histograms, [0, 1, 2, 3], tags, k=1, p=1)
    >>> indices.tolist()
    [[1], [0], [-1]]
    """
    return _SelfSearchIndex(
        descriptors, offsets, tags, k, p, distance, random_state, n_jobs, recall=recall
    ).within()
