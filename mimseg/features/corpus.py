"""A collection of photos as flat arrays over all of its superpixels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..runtime.ragged import owners, ranges, starts
from ..superpixels.packing import PackedRuns
from .extractor import Distance
from .regions import SHAPE_COLUMNS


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
        The number of leading columns that describe the superpixel alone, and the number with those
        that include its surroundings. Any later columns serve only as metrics.
    """

    blocks: dict[str, list[int]]
    distances: dict[str, Distance]
    n_local: int
    n_appearance: int

    def vectors(
        self, descriptors: np.ndarray, metric: str, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return a copy of the (N, d) histograms or vectors that `metric` compares."""
        block = descriptors[rows, slice(*self.blocks[metric])]
        return np.square(block) if self.distances[metric] == "chi2" else block.copy()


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
        The length of their shared boundary. The unit is the side of an average superpixel.
    image_descriptors : (n_images, G) float32
        Unit vectors.
    superpixels : list of PackedRuns
        Each image's label map at working size, which its ``unpack()`` returns.

    Examples
    --------
    >>> from mimseg import datasets, features
    >>> photos = list(datasets.make_scenes(4, 0, size=(48, 64)).images)
    >>> extractor = features.ClassicalFeatures.fit(photos, np.random.default_rng(0))
    >>> corpus = features.describe(photos, extractor)
    >>> upper_half = corpus.column("y") < 0.5
    >>> corpus.block("colour")[upper_half].mean(axis=0).shape
    (64,)
    """

    offsets: np.ndarray
    descriptors: np.ndarray
    layout: Layout
    areas: np.ndarray
    edges: np.ndarray
    lengths: np.ndarray
    image_descriptors: np.ndarray
    superpixels: list[PackedRuns]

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

    def block(self, name: str) -> np.ndarray:
        """Return a view of the (N, d) descriptors in one named block, such as "colour"."""
        return self.descriptors[:, slice(*self.layout.blocks[name])]

    def column(self, name: str) -> np.ndarray:
        """Return one measure of every superpixel's position, (N,).

        Every corpus has "y", "x_offset" and "radius"; see `mimseg.features.regions.SHAPE_COLUMNS`.
        """
        return self.block("shape")[:, SHAPE_COLUMNS.index(name)]

    def rows(self, images: np.ndarray) -> np.ndarray:
        """Return the superpixels of these images, in their order."""
        return ranges(self.offsets[images], self.offsets[images + 1] - self.offsets[images])

    def take(self, images: np.ndarray) -> Corpus:
        """Return the corpus of these images alone. Their indices must be in rising order."""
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
