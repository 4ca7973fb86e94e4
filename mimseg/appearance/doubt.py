"""Holding back a background class that the photos may not need.

A flat cost would shrink a true background as much as a needless one. So the cost falls only on the
regions that a tag seems to explain, because their closest matches in other photos have that tag
too. If the tags name everything, that is nearly every region, and the background withers. If they
name only objects, the scenery stays free, and the background keeps it.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..features import Corpus
from ..graph import nearest_in_other_images
from ..graph.likeness import look_space
from ..runtime.stages import LOCAL
from ..supervision import Constraints
from .candidates import Candidates
from .unary import Phase, Term

_N_MATCHES = 5
_POWER = 3  # a tag on only some of the matches says little


@dataclass
class DoubtTerm(Term, kind="doubt_term"):
    """A cost for the background wherever a tag explains the region.

    Parameters
    ----------
    doubt : float, default 0.0
        From 0, for a background that is certain, to 1. A fit sets it: it is above 0 only where
        ``background="auto"`` finds the evidence unclear.

    Attributes
    ----------
    explained : (N,) float32 or None
        For each training superpixel, how well one of its photo's tags explains it, from 0 to 1.
    usual : float
        The mean of that, which stands in for it where tags are unknown, as in new photos.

    Examples
    --------
    >>> from mimseg import MIM, presets
    >>> firmer = DoubtTerm(weights={"start": 10, "training": 10, "prediction": 2})
    >>> model = MIM(preset=replace(presets.PRETRAINED, doubt=firmer))
    """

    doubt: float = 0.0
    weights: dict[Phase, float] = field(
        default_factory=lambda: {"start": 7.0, "training": 7.0, "prediction": 1.4}, kw_only=True
    )
    background: int = field(default=-1, repr=False)
    usual: float = field(default=0.0, repr=False)
    explained: np.ndarray | None = field(default=None, repr=False, metadata=LOCAL)

    def fit(
        self, corpus: Corpus, constraints: Constraints, rng: np.random.Generator, n_jobs: int | None
    ) -> Self:
        """Match each superpixel with its closest in several other photos whose tags are known."""
        known, owners = constraints.complete, corpus.image_of
        tags = constraints.tags & (np.arange(len(constraints.classes)) != constraints.background)
        points = look_space(corpus)(slice(None))
        nearest, _ = nearest_in_other_images(
            points, corpus.offsets, known[:, None], _N_MATCHES, 1, "cosine", rng, n_jobs, recall=0.9
        )
        rows, labels, found = constraints.rows, constraints.allowed.indices, nearest >= 0
        votes = (tags[owners[nearest[rows]], labels[:, None]] & found[rows]).sum(axis=1)
        most = np.maximum.reduceat(votes, constraints.allowed.indptr[:-1])
        explained = (most / np.maximum(found.sum(axis=1), 1)).astype(np.float32) ** _POWER
        usual = float(explained[known[owners]].mean()) if known.any() else 0.0
        explained[~known[owners]] = usual
        return replace(self, background=constraints.background, usual=usual, explained=explained)

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate; only the background has one."""
        is_background = np.arange(candidates.tags.shape[1]) == self.background
        costs = self.doubt * candidates.per_class(is_background)
        if candidates.training and self.explained is not None:
            return costs * candidates.per_superpixel(self.explained)
        return costs * self.usual
