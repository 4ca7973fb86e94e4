"""What a model remembers of its training photos, so that it can grow without them.

Of each labelled region it keeps a few superpixels, weighted to stand for the rest. Joined to new
photos they are a corpus like any other, to which every term of the energy can be fitted again.
"""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ..features import Corpus
from ..features.corpus import Layout
from ..runtime.ragged import starts
from ..runtime.stages import Stage
from ..runtime.threads import blocks
from ..supervision import Constraints
from .alternation import Learned
from .problem import Problem

_MAX_BYTES = 12_000_000  # of the superpixels' descriptors
_ROWS_PER_PHOTO = 16  # in a large collection, fewer photos are kept rather than fewer of their rows


@dataclass
class Nibbles(Stage, kind="nibbles"):
    """An (n, D) array in four bits a number. The rounding is slight beside the spread of looks."""

    packed: np.ndarray
    low: np.ndarray
    step: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        """Round each column to sixteen levels between its extremes."""
        low = values.min(axis=0)
        step = (values.max(axis=0) - low) / 15 + 1e-30
        packed = np.zeros((len(values), (len(low) + 1) // 2), np.uint8)
        for rows in blocks(len(values), 256):  # which stay in the cache
            levels = ((values[rows] - low) / step + 0.5).astype(np.uint8)
            packed[rows] = levels[:, ::2]
            packed[rows, : len(low) // 2] |= levels[:, 1::2] << 4
        return cls(packed, low, step)

    def unpack(self) -> np.ndarray:
        """Return the (n, D) float32 array."""
        levels = np.stack([self.packed & 15, self.packed >> 4], axis=2)
        return levels.reshape(len(levels), -1)[:, : len(self.low)] * self.step + self.low


@dataclass
class Exemplars(Stage, kind="exemplars"):
    """R superpixels of M training photos, with their inferred labels.

    Attributes
    ----------
    layout : dict
        The fields of the corpus's `Layout`.
    offsets : (M + 1,) int32
    descriptors, image_descriptors : Nibbles
    areas : (R,) float32
        The share of its photo that each stands for.
    labels : (R,) int16
    tags : (M, C) bool
    complete : (M,) bool
    """

    layout: dict
    offsets: np.ndarray
    descriptors: Nibbles
    image_descriptors: Nibbles
    areas: np.ndarray
    labels: np.ndarray
    tags: np.ndarray
    complete: np.ndarray

    @classmethod
    def of(cls, problem: Problem, learned: Learned) -> Self:
        """Sample a problem's superpixels, favouring small regions and rare classes."""
        corpus, constraints, labels = problem.corpus, problem.constraints, learned.labelling.labels
        n_rows, rng = 2 * _MAX_BYTES // corpus.descriptors.shape[1], np.random.default_rng(0)
        kept = _photos(constraints.tags, n_rows // _ROWS_PER_PHOTO, rng)
        rows = corpus.rows(kept)
        regions = corpus.image_of[rows].astype(np.int64) * len(constraints.classes) + labels[rows]
        # How much better the label fits than the labels on offer do on average.
        costs = constraints.matrix(learned.costs)
        margins = costs.sum(axis=1) / np.diff(costs.indptr) - costs.data[constraints.chosen(labels)]
        order = np.lexsort((-margins[rows], regions))
        rows, regions = rows[order], np.unique(regions[order], return_inverse=True)[1]
        chosen, areas = _thin(regions, labels[rows], corpus.areas[rows], n_rows, rng)
        order = np.argsort(rows[chosen])
        rows = rows[chosen][order]
        return cls(
            layout=asdict(corpus.layout),
            offsets=starts(np.bincount(corpus.image_of[rows])[kept]),
            descriptors=Nibbles.of(corpus.descriptors[rows]),
            image_descriptors=Nibbles.of(corpus.image_descriptors[kept]),
            areas=areas[order].astype(np.float32),
            labels=labels[rows].astype(np.int16),
            tags=constraints.tags[kept],
            complete=constraints.complete[kept],
        )

    def after(self, corpus: Corpus, constraints: Constraints) -> tuple[Corpus, Constraints]:
        """Append the exemplars, with their labels fixed, to new photos.

        They have no neighbours within their photos, and no maps. Any new classes come last.
        """
        if Layout(**self.layout) != corpus.layout:
            raise ValueError("The new photos have other descriptors than the model was fitted on.")
        n_rows, n_classes = len(self.labels), len(constraints.classes)
        joined = replace(
            corpus,
            offsets=np.concatenate([corpus.offsets, corpus.offsets[-1] + self.offsets[1:]]),
            descriptors=np.vstack([corpus.descriptors, self.descriptors.unpack()]),
            areas=np.concatenate([corpus.areas, self.areas]),
            image_descriptors=np.vstack(
                [corpus.image_descriptors, self.image_descriptors.unpack()]
            ),
            superpixels=[*corpus.superpixels, *[None] * len(self.tags)],  # type: ignore[list-item]
        )
        parts = np.ones(n_rows, bool), self.labels.astype(np.int32), starts(np.ones(n_rows, int))
        fixed = sparse.csr_array(parts, (n_rows, n_classes))
        tags = np.pad(self.tags, ((0, 0), (0, n_classes - self.tags.shape[1])))
        return joined, replace(
            constraints,
            allowed=sparse.vstack([constraints.allowed, fixed], format="csr"),
            tags=np.vstack([constraints.tags, tags]),
            complete=np.concatenate([constraints.complete, self.complete]),
            drawn=np.concatenate([constraints.drawn, np.ones(n_rows, bool)]),
        )


def _photos(tags: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """Choose up to `n` photos, in rising order, so that no class loses all of its own."""
    rarity = (tags / (tags.sum(axis=0) + 1)).max(axis=1) + 1 / len(tags)
    return np.sort(np.argsort(rng.exponential(size=len(tags)) / rarity)[: max(n, 1)])


def _thin(
    regions: np.ndarray, labels: np.ndarray, areas: np.ndarray, n: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Choose about `n` superpixels, which are sorted by region and then from the surest down.

    Returns their positions, and the areas that they stand for. Each region keeps its surest, since
    the figure term measures objects against their peaks, and an even spread of the others.
    """
    first = np.diff(regions, prepend=-1) > 0
    chances = areas / np.sqrt(np.bincount(regions, areas))[regions] + 1e-12
    chances /= np.sqrt(np.bincount(labels, chances))[labels]
    for _ in range(4):  # what is cut off at 1 goes to the others
        chances = np.where(first, 1, np.minimum(chances * n / chances.sum(), 1))
    marks = np.floor(np.cumsum(np.where(first, 0, chances)) + rng.random())
    chosen = np.flatnonzero(first | (np.diff(marks, prepend=0) > 0))
    weights = areas[chosen] / chances[chosen]
    scales = np.bincount(regions, areas) / np.bincount(regions[chosen], weights)
    return chosen, weights * scales[regions[chosen]]
