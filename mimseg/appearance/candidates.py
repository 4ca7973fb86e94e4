"""The pairs of a superpixel and a label whose unary costs are wanted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..features import Corpus
from ..runtime.ragged import owners
from ..runtime.threads import blocks, thread_map
from ..supervision import Constraints

_BLOCK_IMAGES = 16


@dataclass
class Candidates:
    """The labels on offer to each of N superpixels. A term gives each a cost.

    In prediction all C labels are on offer, and costs are an (N, C) array. In training only the
    labels that the supervision allows are, and costs are a flat array with one entry for each.
    The ``per_*`` methods lay values out in whichever form is needed, so a term is written once.
    Their results can be added and multiplied.

    Attributes
    ----------
    corpus : Corpus
    tags : (n_images, C) bool
        The classes that are known to be in each image.
    constraints : Constraints or None
        None in prediction.
    likely : (n_images, C) float32 or None
        In prediction, the probability that each image has each class, by the prior and its tags.
    """

    corpus: Corpus
    tags: np.ndarray
    constraints: Constraints | None = None
    memo: dict[str, Any] = field(default_factory=dict, repr=False)
    likely: np.ndarray | None = None

    @property
    def training(self) -> bool:
        """Whether these are the training images."""
        return self.constraints is not None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array of costs."""
        if self.constraints is None:
            return len(self.corpus.areas), self.tags.shape[1]
        return (self.constraints.allowed.nnz,)

    def per_class(self, values: np.ndarray) -> np.ndarray:
        """Give each candidate the entry of (C,) `values` for its label."""
        return values if self.constraints is None else values[self.constraints.allowed.indices]

    def per_superpixel(self, values: np.ndarray) -> np.ndarray:
        """Give each candidate the entry of (N,) `values` for its superpixel."""
        return values[:, None] if self.constraints is None else values[self.constraints.rows]

    def per_image(self, values: np.ndarray) -> np.ndarray:
        """Give each candidate the entry of (n_images, C) `values` for its image and label."""
        if self.constraints is None:
            return values[self.corpus.image_of]
        return values[self.corpus.image_of[self.constraints.rows], self.constraints.allowed.indices]

    def per_pair(self, compute: Callable[[slice], np.ndarray], n_jobs: int | None) -> np.ndarray:
        """Give each candidate its entry of an (N, C) array that is computed in pieces.

        `compute` takes a slice of images, and returns the (n, C) rows of their superpixels.
        """

        def piece(images: slice) -> np.ndarray:
            if self.constraints is None:
                return compute(images)
            first = self.corpus.offsets[images.start]
            return entries(compute(images), self.constraints.allowed, first)

        runs = blocks(len(self.corpus), _BLOCK_IMAGES)
        return np.concatenate(thread_map(piece, runs, n_jobs), dtype=np.float32)

    def once[Result](self, name: str, compute: Callable[[], Result]) -> Result:
        """Return ``compute()``, which is called only the first time that `name` is asked for.

        Use it for work that does not depend on the labels. Each term has names of its own.
        """
        if name not in self.memo:
            self.memo[name] = compute()
        return self.memo[name]

    def for_term(self, name: str) -> Candidates:
        """Return these candidates with one term's own memo."""
        return replace(self, memo=self.memo.setdefault(name, {}))

    def without_term(self, name: str) -> Candidates:
        """Return a copy that has forgotten what one term computed."""
        return replace(self, memo={key: value for key, value in self.memo.items() if key != name})


def entries(rows: np.ndarray, pattern: sparse.csr_array, first: int) -> np.ndarray:
    """Pick a pattern's entries out of the dense (n, C) rows that start at row `first`."""
    offsets = pattern.indptr[first : first + len(rows) + 1]
    return rows[owners(offsets), pattern.indices[offsets[0] : offsets[-1]]]
