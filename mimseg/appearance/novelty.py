"""Finding what is new in a tagged photo, compared with the photos that lack the tag.

A defect may cover one superpixel in hundreds, and a classifier that is learned from tags then
spreads it over its surroundings. But those surroundings have close matches in the photos that lack
the tag, and the defect has none. This is PatchCore's test, as a potential between images.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..features import Corpus
from ..supervision import Constraints
from .candidates import Candidates
from .unary import Phase, Term

# Every superpixel is compared with a sample. A large collection averages out the noise of a small
# sample, so the number of comparisons is held level between these limits.
_COMPARISONS, _FEWEST_SAMPLES, _MOST_SAMPLES = 400_000_000, 500, 2000
# Among few photos most things are new. So many without the tag give the term half of its say.
_HALF_AT_PHOTOS = 400
_ORDINARY = 0.25  # the quantile of a photo's scores that stands for its background


@dataclass
class NoveltyTerm(Term, kind="novelty_term"):
    """A low cost for a tag where a photo is unlike all those without it; zero without a background.

    It judges only the training photos, so it serves as a start for the terms that learn.

    Parameters
    ----------
    recurrence : float, default 0.85
        How far a region must also resemble other photos with the tag, from 0 to 1. With 0, any rare
        thing passes for the tagged one.

    References
    ----------
    .. [1] K. Roth, L. Pemula, J. Zepeda, B. Schölkopf, T. Brox and P. Gehler, "Towards Total Recall
       in Industrial Anomaly Detection", CVPR 2022.

    Examples
    --------
    >>> from mimseg import MIM, presets
    >>> preset = replace(presets.PRETRAINED, novelty=NoveltyTerm(recurrence=0.5))
    >>> model = MIM(background=True, preset=preset)
    """

    recurrence: float = 0.85
    weights: dict[Phase, float] = field(default_factory=lambda: {"start": 120.0}, kw_only=True)
    seed: int = field(default=0, repr=False)

    def fit(
        self, corpus: Corpus, constraints: Constraints, rng: np.random.Generator, n_jobs: int | None
    ) -> Self:
        """Choose the sample of superpixels to compare with."""
        return replace(self, seed=int(rng.integers(2**32)))

    def sample(self, corpus: Corpus) -> np.ndarray:
        """Return the rows of the superpixels that all are compared with."""
        n_rows = len(corpus.areas)
        size = np.clip(_COMPARISONS // n_rows, _FEWEST_SAMPLES, _MOST_SAMPLES)
        rng = np.random.default_rng(self.seed)
        return np.sort(rng.choice(n_rows, min(size, n_rows), replace=False))

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate, which is least at a tag's most novel superpixel."""
        corpus, constraints = candidates.corpus, candidates.constraints
        if constraints is None or constraints.background < 0:
            return np.zeros(candidates.shape, np.float32)
        looks = corpus.descriptors[:, corpus.layout.blocks["shape"][1] : corpus.layout.n_local]
        rows = self.sample(corpus)
        mean, owners = looks[rows].mean(axis=0), corpus.image_of[rows]
        sample, has = looks[rows] - mean, constraints.tags[owners].T
        lacks, norms = ~has & constraints.complete[owners], np.square(sample).sum(axis=1)[:, None]
        n_without = (~constraints.tags[constraints.complete]).sum(axis=0)
        trust = n_without / (n_without + _HALF_AT_PHOTOS)

        def of_image(image: int) -> np.ndarray:
            own = looks[corpus.offsets[image] : corpus.offsets[image + 1]] - mean
            costs, others = np.zeros((len(own), len(has)), np.float32), owners != image
            tags = np.flatnonzero(constraints.tags[image] & lacks.any(axis=1))
            if not len(tags := tags[tags != constraints.background]):
                return costs
            squares = sample @ (-2 * own.T) + norms + np.square(own).sum(axis=1)
            for tag in tags:
                scores = _nearest(squares[lacks[tag]])
                scores -= self.recurrence * _nearest(squares[has[tag] & others])
                scores -= np.quantile(scores, _ORDINARY)
                costs[:, tag] = trust[tag] * (0.5 - scores / (scores.max() + 1e-6))
            return costs

        def of_images(images: slice) -> np.ndarray:
            return np.concatenate([of_image(image) for image in range(len(corpus))[images]])

        return candidates.per_pair(of_images, n_jobs)


def _nearest(squares: np.ndarray) -> np.ndarray | float:
    """Return the least distance in each column of (m, n) squared ones; 0 if there are no rows."""
    return np.sqrt(squares.min(axis=0).clip(0)) if len(squares) else 0.0
