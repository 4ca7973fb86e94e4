"""Which labels each superpixel may take. Every kind of supervision comes down to this."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..features import Corpus
from ..io.masks import resize_mask
from ..runtime.ragged import owners
from ..runtime.threads import thread_map
from ..superpixels import count
from ..superpixels.packing import PackedMap
from .annotations import Supervision

_INSIDE = 0.5  # a superpixel counts as inside a box if this share of its area is


@dataclass
class Constraints:
    """What is known about the labels of a corpus.

    Attributes
    ----------
    classes : list of C str
    allowed : (N, C) sparse bool
        The labels that each superpixel may take. Costs and beliefs are aligned with its entries.
    tags : (n_images, C) bool
        The classes that are known to be in each image, and the background if there is one.
    complete : (n_images,) bool
        Whether the other classes are known to be absent.
    drawn : (N,) bool
        Whether a mask, scribble or point has fixed the superpixel's label.
    background : int
        The class that every image may contain, or -1.
    """

    classes: list[str]
    allowed: sparse.csr_array
    tags: np.ndarray
    complete: np.ndarray
    drawn: np.ndarray
    background: int = -1

    @cached_property
    def rows(self) -> np.ndarray:
        """The superpixel of each entry of `allowed`."""
        return owners(self.allowed.indptr)

    def chosen(self, labels: np.ndarray) -> np.ndarray:
        """Return which entries of `allowed` are these (N,) labels, as (nnz,) bool."""
        return self.allowed.indices == labels[self.rows]

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """Return the (N, C) matrix that has these values at the entries of `allowed`."""
        pattern = self.allowed
        return sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)

    def take(self, images: np.ndarray, rows: np.ndarray) -> Constraints:
        """Return the constraints on these images, whose superpixels are `rows`."""
        return replace(
            self,
            allowed=self.allowed[rows],
            tags=self.tags[images],
            complete=self.complete[images],
            drawn=self.drawn[rows],
        )


def constrain(given: Supervision, corpus: Corpus, n_jobs: int | None = -1) -> Constraints:
    """Work out which labels each superpixel of a corpus may take."""
    tags = given.tags.copy()
    if given.background >= 0:
        tags[given.complete, given.background] = True
    complete = given.complete & tags.any(axis=1)  # every pixel needs some label
    possible = np.where(complete[:, None], tags, tags.any(axis=0))
    if given.background >= 0:
        possible[:, given.background] = True
    if given.doubted is not None:
        tags &= ~given.doubted

    def narrow(i: int) -> tuple[sparse.csr_array, np.ndarray]:
        superpixels = corpus.superpixels[i].unpack()
        allowed = np.tile(possible[i], (corpus.offsets[i + 1] - corpus.offsets[i], 1))
        _keep_to_boxes(allowed, superpixels, given.boxes[i])
        fixed = _keep_to_drawing(allowed, superpixels, given.drawn[i])
        if given.doubted is not None and (drawn := given.drawn[i]) is not None:
            # A wrong point would otherwise let its class take over the photo.
            slips = given.doubted[i] & np.isin(range(len(given.classes)), drawn.unpack())
            allowed[np.ix_(~fixed & (allowed & ~slips).any(axis=1), slips)] = False
        return sparse.csr_array(allowed), fixed

    # Start from the tags alone, then swap in the rows of the images that have more than tags.
    allowed = sparse.csr_array(possible)[corpus.image_of]
    fixed = np.zeros(len(corpus.areas), bool)
    if annotated := given.annotated:
        narrowed, flags = zip(*thread_map(narrow, annotated, n_jobs), strict=True)
        rows, source = corpus.rows(np.array(annotated)), np.arange(len(fixed))
        source[rows], fixed[rows] = len(fixed) + np.arange(len(rows)), np.concatenate(flags)
        allowed = sparse.vstack([allowed, *narrowed], format="csr")[source]
    if given.doubted is not None:  # such a point keeps its label, but teaches no more than others
        fixed &= ~given.doubted[corpus.image_of, allowed.indices[allowed.indptr[:-1]]]
    return Constraints(given.classes, allowed, tags, complete, fixed, given.background)


def _keep_to_boxes(allowed: np.ndarray, superpixels: np.ndarray, boxes: np.ndarray) -> None:
    """Forbid each boxed class outside its boxes, unless a superpixel would have no label left."""
    areas = np.bincount(superpixels.ravel())
    inside = allowed.copy()
    inside[:, boxes[:, 0].astype(int)] = False
    for label, *corners in boxes:
        (left, top), (right, bottom) = np.reshape(corners, (2, 2)) * np.subtract(
            superpixels.shape[::-1], 1e-6
        )
        window = superpixels[int(top) : int(bottom) + 1, int(left) : int(right) + 1]
        shares = np.bincount(window.ravel(), minlength=len(areas)) / areas
        inside[:, int(label)] |= shares >= min(_INSIDE, shares.max())
    np.copyto(allowed, inside, where=inside.any(axis=1, keepdims=True))


def _keep_to_drawing(
    allowed: np.ndarray, superpixels: np.ndarray, drawn: PackedMap | None
) -> np.ndarray:
    """Give each superpixel with drawn pixels their commonest label; return which those are."""
    if drawn is None:
        return np.zeros(len(allowed), bool)
    counts = count(resize_mask(superpixels, drawn.shape), drawn.unpack(), allowed.shape[1])
    fixed = counts.sum(axis=1) > 0
    allowed[fixed] = counts[fixed].argmax(axis=1)[:, None] == np.arange(allowed.shape[1])
    return fixed
