"""The unary terms that every preset is made of.

Classifiers here are class-balanced: they treat every class as equally common. A `balance` below 1
gives some of the advantage back to the classes that cover more of the photos.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse

from ..features import Corpus
from ..runtime.stages import LOCAL
from ..supervision import Constraints
from .activation import ActivationLoss
from .base import Appearance
from .candidates import Candidates
from .prior import TagPrior
from .tags import TagLoss, TagModel
from .unary import Term

_NEVER_TAGGED_COST = 1e4
_LEAST_AREA = 0.02  # of one photo, so that a class that has lost all its superpixels can return


def _not_fitted() -> ValueError:
    return ValueError("The term must be fitted before its costs are asked for.")


@dataclass
class PriorTerm(Term, kind="prior_term"):
    """The image-level prior: minus the log-probability that the photo has the label as a tag.

    It is zero for the tags that a photo is known to have.

    Attributes
    ----------
    retrieves : bool
        If False, the probability is the tag's frequency, whatever the photo shows.
    prior : TagPrior or None
    held_out : (n_images, C) float32 or None
        The probabilities for the training photos, each predicted from the others.
    """

    retrieves: bool = True
    prior: TagPrior | None = field(default=None, repr=False)
    held_out: np.ndarray | None = field(default=None, repr=False, metadata=LOCAL)

    def fit(
        self, corpus: Corpus, constraints: Constraints, rng: np.random.Generator, n_jobs: int | None
    ) -> Self:
        """Learn to predict tags from the descriptors of whole photos."""
        prior, held_out = TagPrior.fit(
            corpus.image_descriptors, constraints.tags, constraints.complete, rng, n_jobs
        )
        return replace(self, prior=prior, held_out=held_out)

    @property
    def model(self) -> TagPrior:
        """The fitted `prior`."""
        if self.prior is None:
            raise _not_fitted()
        return self.prior

    def similarities(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return how alike each image is to each of the prior's landmarks, (n_images, M)."""
        descriptors = candidates.corpus.image_descriptors
        return candidates.once("similarities", lambda: self.model.similarities(descriptors, n_jobs))

    def probabilities(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the probability that each image has each tag, (n_images, C); 1 if it is known."""
        if not self.retrieves:
            likely = self.model.frequencies
        elif candidates.training and self.held_out is not None:
            likely = self.held_out
        else:
            likely = self.model.probabilities(self.similarities(candidates, n_jobs))
        return np.maximum(likely, candidates.tags)

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate."""
        return candidates.per_image(-np.log(self.probabilities(candidates, n_jobs) + 1e-9))


@dataclass
class TagTerm(Term, kind="tag_term"):
    """The tag model: a classifier of superpixels that is learned from the tags directly.

    Attributes
    ----------
    loss : TagLoss, ActivationLoss or None
        How it is learned. With None nothing is learned, and every cost is zero.
    training_balance : float
        From 0 to 1, for the training images.
    model : TagModel or None
    frequencies : (C,) float32 or None
        How often the model predicts each class. Dividing by them balances it.
    """

    loss: TagLoss | ActivationLoss | None = field(default_factory=TagLoss)
    training_balance: float = 1.0
    model: TagModel | None = field(default=None, repr=False)
    frequencies: np.ndarray | None = field(default=None, repr=False)

    def fit(
        self, corpus: Corpus, constraints: Constraints, rng: np.random.Generator, n_jobs: int | None
    ) -> Self:
        """Learn the tag model."""
        if self.loss is None:
            return self
        model = self.loss.fit(corpus, constraints, rng, n_jobs)
        return replace(self, model=model, frequencies=model.frequencies(corpus))

    def scores(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the model's log-probability for each candidate, up to a constant, unbalanced."""
        if (model := self.model) is None:
            return np.zeros(candidates.shape, np.float32)
        return candidates.once(
            "scores",
            lambda: candidates.per_pair(lambda run: model.scores(candidates.corpus, run), n_jobs),
        )

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate."""
        scores = self.scores(candidates, n_jobs)
        if self.frequencies is None:
            return scores
        balance = self.training_balance if candidates.training else 1
        return balance * candidates.per_class(np.log(self.frequencies)) - scores


@dataclass
class AppearanceTerm(Term, kind="appearance_term"):
    """The appearance model, refitted in each round: minus the log-likelihood of the descriptor.

    Attributes
    ----------
    model : Appearance
    training_balance : float
        From 0 to 1, for the training images.
    areas : (C,) float32 or None
        How much of the training photos each class has covered, in photos.
    """

    model: Appearance
    training_balance: float = 1.0
    areas: np.ndarray | None = field(default=None, repr=False, metadata=LOCAL)

    follows_labels = True

    def prepare(self, corpus: Corpus, rng: np.random.Generator, n_jobs: int | None) -> Self:
        """Prepare the appearance model."""
        return replace(self, model=self.model.prepare(corpus, rng, n_jobs))

    def refit(
        self,
        candidates: Candidates,
        targets: sparse.csr_array,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> Self:
        """Fit the appearance model to the current labels."""
        model = self.model.fit(self._codes(candidates, n_jobs), targets, rng, n_jobs)
        return replace(self, model=model, areas=targets.sum(axis=0) + _LEAST_AREA)

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate."""
        codes = self._codes(candidates, n_jobs)
        if candidates.constraints is None:
            return -self.model.scores_at(codes, None, n_jobs)
        if self.areas is None:
            raise _not_fitted()
        scores = self.model.scores_at(codes, candidates.constraints.allowed, n_jobs)
        return -(scores + (1 - self.training_balance) * candidates.per_class(np.log(self.areas)))

    def _codes(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        return candidates.once("codes", lambda: self.model.encode(candidates.corpus, n_jobs))


@dataclass
class SizeTerm(Term, kind="size_term"):
    """A cost for each class, from how little of a photo it tends to cover where it is tagged.

    Attributes
    ----------
    balance : float
        From 0, which aims at pixel accuracy, to 1, which aims at per-class accuracy.
    class_costs : (C,) float32 or None
    """

    balance: float = 0.8
    class_costs: np.ndarray | None = field(default=None, repr=False)

    follows_labels = True

    def refit(
        self,
        candidates: Candidates,
        targets: sparse.csr_array,
        rng: np.random.Generator,
        n_jobs: int | None,
    ) -> Self:
        """Measure the classes in the current labels."""
        areas, n_tagged = targets.sum(axis=0) + _LEAST_AREA, candidates.tags.sum(axis=0)
        costs = self.balance * np.log(areas) - np.log(areas / np.maximum(n_tagged, 1))
        costs[n_tagged == 0] = _NEVER_TAGGED_COST
        return replace(self, class_costs=costs.astype(np.float32))

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate."""
        if self.class_costs is None:
            raise _not_fitted()
        return candidates.per_class(self.class_costs)


@dataclass
class OffsetTerm(Term, kind="offset_term"):
    """A fixed cost for each class, which `mimseg.GMIM` measures on held-out photos.

    Attributes
    ----------
    offsets : dict
        By name. Any other class costs nothing.
    class_costs : (C,) float32 or None
    """

    offsets: dict[str, float] = field(default_factory=dict)
    class_costs: np.ndarray | None = field(default=None, repr=False)

    def fit(
        self, corpus: Corpus, constraints: Constraints, rng: np.random.Generator, n_jobs: int | None
    ) -> Self:
        """Put the offsets in the order of the classes."""
        costs = [self.offsets.get(name, 0) for name in constraints.classes]
        return replace(self, class_costs=np.array(costs, np.float32))

    def costs(self, candidates: Candidates, n_jobs: int | None) -> np.ndarray:
        """Return the cost of each candidate."""
        if self.class_costs is None:
            raise _not_fitted()
        return candidates.per_class(self.class_costs)
