"""Making a few labelled points move all the regions that look like them.

A point fixes one superpixel in a hundred thousand, which by itself teaches a classifier nothing. So
each point also asks that most of its nearest look-alikes take its label. That is a constraint on
the labelling, and this term is its Lagrangian: a point's reward rises in each round in which they
disagree, and falls back once they agree. The reward goes to all its look-alikes, near or far, in
every photo that may have its class. A point that only confirms the model therefore changes nothing,
except that it shields its own look-alikes from the points around it.
"""

from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np
from scipy import sparse

from ..graph import NeighbourIndex
from ..graph.likeness import likeness, look_space
from ..runtime.ragged import ranks
from ..runtime.stages import LOCAL
from ..runtime.threads import blocks, thread_map
from ..supervision import Constraints
from ..supervision.annotations import MOSTLY_DRAWN
from .candidates import Candidates
from .unary import Phase, Term

_MAX_POINTS = 2000  # scribbles are thinned to this many superpixels
_NEAREST = 8  # the points that a superpixel listens to
# The look-alikes of a point that must agree are a share of all superpixels. In a small collection,
# more of them would outnumber a whole class, and a right answer would spread it.
_ROWS_PER_VOTER, _FEWEST_VOTERS, _MOST_VOTERS = 2000, 32, 128
_BESIDE = 1 / 3  # the share of its outline along a label at which a voter agrees with that label
_FAINT = 0.1  # the likeness at which a lone point has half of its full say
_BLOCK_ROWS = 8192


@dataclass
class PointTerm(Term, kind="point_term"):
    """A reward for the label of the points and scribbles that a training superpixel looks like.

    It is zero without any. New photos gain through the terms that learn from the corrected labels.

    Parameters
    ----------
    agreement : float, default 0.8
        The share of a point's nearest look-alikes that should have its label.
    step : float, default 10.0
        How much a point's reward rises in a round in which none of them has.
    limit : float, default 20.0
        The highest reward. Lower it if many points are wrong.

    Examples
    --------
    >>> from mimseg import MIM, presets
    >>> model = MIM(preset=replace(presets.PRETRAINED, points=PointTerm(limit=10)))
    """

    agreement: float = 0.8
    step: float = 10.0
    limit: float = 20.0
    weights: dict[Phase, float] = field(default_factory=lambda: {"training": 1.0}, kw_only=True)
    rewards: np.ndarray | None = field(default=None, repr=False, metadata=LOCAL)

    follows_labels = True

    def refit(
        self,
        candidates: Candidates,
        targets: sparse.csr_array,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> Self:
        """Raise the rewards of the points whose look-alikes disagree, and lower the others."""
        if (reach := _reach(candidates, n_jobs)) is None:
            return self
        beliefs = targets.data / candidates.per_superpixel(candidates.corpus.areas)
        beliefs = np.maximum(beliefs, _beside(candidates, beliefs))
        agreement = (beliefs @ reach.votes + 1e-6) / (reach.votes.sum(axis=0) + 1e-6)
        rewards = self.step * (self.agreement - agreement)
        rewards += 0 if self.rewards is None else self.rewards
        return replace(self, rewards=rewards.clip(0, self.limit * reach.trust))

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate."""
        if self.rewards is None or (reach := _reach(candidates, n_jobs)) is None:
            return np.zeros(1, np.float32)
        return -(reach.says @ self.rewards)


def _beside(candidates: Candidates, beliefs: np.ndarray) -> np.ndarray:
    """Return how far each candidate borders on regions with its label, from 0 to 1.

    Such a voter disputes only an outline. If it counted against the point, a right answer near an
    object's edge would pull the surroundings of all such objects into them.
    """
    corpus, constraints = candidates.corpus, cast(Constraints, candidates.constraints)

    def shares() -> sparse.csr_array:
        ends, others, n = corpus.edges.ravel(), corpus.edges[:, ::-1].ravel(), len(corpus.areas)
        lengths = corpus.lengths.repeat(2)
        # A point is no region, though its own superpixel has the label.
        parts = lengths / np.bincount(ends, lengths, n)[ends] * ~constraints.drawn[others]
        return sparse.csr_array((parts.astype(np.float32), (ends, others)), (n, n))

    around = candidates.once("shares", shares) @ constraints.matrix(beliefs)
    return np.minimum(around[constraints.rows, constraints.allowed.indices] / _BESIDE, 1)


@dataclass
class _Reach:
    """How P points bear on the candidates that have their labels.

    Attributes
    ----------
    says : (n_candidates, P) sparse float32
        Each point's share of the say over a superpixel.
    votes : (n_candidates, P) sparse float32
        How much each candidate counts as one of the point's nearest look-alikes.
    trust : (P,) float32
        From 0 to 1. It is low for a point whose look-alikes lie in photos without its tag, as those
        of a wrong point do.
    """

    says: sparse.csr_array
    votes: sparse.csr_array
    trust: np.ndarray


def _reach(candidates: Candidates, n_jobs: int | None) -> _Reach | None:
    """Link the superpixels to the points, once; None if there are no points."""
    corpus, constraints = candidates.corpus, candidates.constraints

    def measure(constraints: Constraints) -> _Reach | None:
        # A photo with a mask needs no help to be heard.
        scribbled = (corpus.pooling @ constraints.drawn < MOSTLY_DRAWN)[corpus.image_of]
        if not len(points := np.flatnonzero(constraints.drawn & scribbled)):
            return None
        points = np.sort(np.random.default_rng(0).permutation(points)[:_MAX_POINTS])
        allowed, look, k = constraints.allowed, look_space(corpus), min(_NEAREST, len(points))
        labels, n_classes = allowed.indices[allowed.indptr[points]], allowed.shape[1]
        index = NeighbourIndex(look(points), [0, len(points)], None, k, k, "cosine", n_jobs=1)

        def link(rows: slice) -> tuple[np.ndarray, ...]:
            vectors = look(rows)
            nearest, distances = index.search(vectors, [0, len(vectors)])
            alike = likeness(1 - 2 * distances)
            says = alike / (alike.sum(axis=1, keepdims=True) + _FAINT)
            row, column = np.nonzero((says > 0.01) & ~constraints.drawn[rows, None])
            return row + rows.start, nearest[row, column], says[row, column], alike[row, column]

        links = thread_map(link, blocks(len(corpus.areas), _BLOCK_ROWS), n_jobs)
        rows, nearest, says, alike = map(np.concatenate, zip(*links, strict=True))
        # Find the candidate that has each link's superpixel and label, if that label is allowed.
        cells = constraints.rows.astype(np.int64) * n_classes + allowed.indices
        wanted = rows * n_classes + labels[nearest]
        entries = np.searchsorted(cells[:-1], wanted)
        found = cells[entries] == wanted
        elsewhere = says**2 * (corpus.image_of[rows] != corpus.image_of[points[nearest]])
        backed, total = (
            np.bincount(nearest, w, len(points)) for w in (elsewhere * found, elsewhere)
        )
        trust = (((backed + 0.01) / (total + 0.01)) ** 2).astype(np.float32)
        places, shape = (entries[found], nearest[found]), (allowed.nnz, len(points))
        n_voters = np.clip(len(corpus.areas) // _ROWS_PER_VOTER, _FEWEST_VOTERS, _MOST_VOTERS)
        votes = says[found] ** 2 * (ranks(nearest[found], -alike[found]) < n_voters)
        weights, counts = (sparse.csr_array((v, places), shape) for v in (says[found], votes))
        return _Reach(weights, counts, trust)

    return None if constraints is None else candidates.once("reach", lambda: measure(constraints))
