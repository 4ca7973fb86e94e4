"""Finding what is new in a tagged photo, compared with the photos that lack the tag.

A defect may cover one superpixel in hundreds, and a classifier that is learned from tags then
spreads it over its surroundings. But those surroundings have close matches in the photos that lack
the tag, and the defect has none. This is PatchCore's test, as a potential between images.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..features import Corpus
from ..features.projection import unit
from ..supervision import Constraints
from .candidates import Candidates
from .unary import Phase, Term

# Every superpixel is compared with a sample. A large collection averages out the noise of a small
# sample, so the number of comparisons is held level between these limits.
_COMPARISONS, _FEWEST_SAMPLES, _MOST_SAMPLES = 400_000_000, 500, 2000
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
    >>> preset = replace(presets.PRETRAINED_OBJECTS, novelty=NoveltyTerm(recurrence=0.5))
    >>> model = MIM(background=True, preset=preset)
    """

    recurrence: float = 0.85
    weights: dict[Phase, float] = field(default_factory=lambda: {"start": 20.0}, kw_only=True)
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
        """Return the cost of each candidate, from -0.5 at a tag's most novel superpixel up."""
        corpus, constraints = candidates.corpus, candidates.constraints
        if constraints is None or constraints.background < 0:
            return np.zeros(candidates.shape, np.float32)
        looks = corpus.descriptors[:, corpus.layout.blocks["shape"][1] : corpus.layout.n_local]
        rows = self.sample(corpus)
        mean, owners = looks[rows].mean(axis=0), corpus.image_of[rows]
        sample = unit(looks[rows] - mean)
        has = constraints.tags[owners].T
        lacks = ~has & constraints.complete[owners]

        def of_image(image: int) -> np.ndarray:
            own = looks[corpus.offsets[image] : corpus.offsets[image + 1]]
            costs, others = np.zeros((len(own), len(has)), np.float32), owners != image
            tags = np.flatnonzero(constraints.tags[image])
            tags = tags[(tags != constraints.background) & lacks[tags].any(axis=1)]
            if len(tags):
                cosines = sample @ unit(own - mean).T
            for tag in tags:
                with_tag, without = (
                    cosines[side[tag] & others].max(axis=0, initial=-1) for side in (has, lacks)
                )
                scores = self.recurrence * with_tag - without
                scores -= np.quantile(scores, _ORDINARY)
                costs[:, tag] = 0.5 - scores / (scores.max() + 1e-6)
            return costs

        def of_images(images: slice) -> np.ndarray:
            return np.concatenate([of_image(image) for image in range(len(corpus))[images]])

        return candidates.per_pair(of_images, n_jobs)
