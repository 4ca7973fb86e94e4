"""The interfaces for describing superpixels: whole feature sets, and single similarity metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from ..runtime.stages import Stage
from .regions import Regions

Distance = Literal["chi2", "cosine"]


@dataclass(frozen=True)
class Metric:
    """A similarity between superpixels. Each metric gives the energy one set of edges.

    Parameters
    ----------
    name : str
        As it will appear in ``model.metrics_``.
    describe : callable
        Takes an (H, W, 3) uint8 photo and its (H, W) superpixels, and returns (n, D) descriptors.
    distance : {"chi2", "cosine"}, default "chi2"
        Use "chi2" for histograms, and "cosine" for vectors that can be negative.

    Examples
    --------
    >>> from mimseg.superpixels import count
    >>> def brightness(photo, superpixels):
    ...     return count(superpixels, photo.max(axis=2) // 16, 16)
    >>> Metric("brightness", brightness).distance
    'chi2'
    """

    name: str
    describe: Callable[[np.ndarray, np.ndarray], np.ndarray]
    distance: Distance = "chi2"


@dataclass
class Description:
    """The descriptors of one photo's n superpixels, as named blocks of shape (n, d).

    Attributes
    ----------
    whole : (G,) float32
        A unit vector for the whole photo, by which similar photos are found.
    local : dict
        Blocks that describe each superpixel alone. Every classifier reads them.
    context : dict
        Blocks that include its surroundings. The appearance model reads them, but not the tag
        model, which would learn to recognise the scene in place of the object.
    metrics : dict
        Blocks that serve only to compare superpixels.
    """

    whole: np.ndarray
    local: dict[str, np.ndarray]
    context: dict[str, np.ndarray] = field(default_factory=dict)
    metrics: dict[str, np.ndarray] = field(default_factory=dict)


class Extractor(Stage, ABC):
    """A way to describe superpixels. Subclass it, and pass an instance as ``features=``.

    Only `distances` and `describe` are required. The position of each superpixel is added to what
    `describe` returns, as the block "shape".

    Attributes
    ----------
    pretrained : bool
        Whether the features come from a pretrained network. It selects the default preset.
    n_superpixels : int
        The default number per photo.
    refinement : tuple of int
        The steps of `mimseg.superpixels.refine`.
    rough : bool
        Whether superpixels may be cut at half size when their outlines are refined afterwards.
    n_shape_columns : int
        How many of `mimseg.features.regions.SHAPE_COLUMNS` are added.
    cache_descriptors : bool
        Whether descriptors are kept in `cache_dir`. Turn it off if `inputs` has a cache.
    """

    pretrained: ClassVar[bool] = False
    n_superpixels: ClassVar[int] = 100
    refinement: ClassVar[tuple[int, ...]] = (2, 1)
    rough: ClassVar[bool] = False
    n_shape_columns: ClassVar[int] = 3
    cache_descriptors: ClassVar[bool] = True

    @property
    @abstractmethod
    def distances(self) -> dict[str, Distance]:
        """The blocks that are similarity metrics, at least one, with the distance of each.

        A "chi2" block must hold the square roots of histograms that sum to one.
        """

    def fit(
        self, photos: Sequence[np.ndarray], rng: np.random.Generator, n_jobs: int | None = -1
    ) -> Self:
        """Return a copy that has learned what it needs from the (H, W, 3) uint8 training photos."""
        return self

    def inputs(self, photos: Sequence[np.ndarray]) -> Sequence[Any]:
        """Do any work that is faster in batches. `describe` gets each photo's result as `given`."""
        return photos

    @abstractmethod
    def describe(self, photo: np.ndarray, regions: Regions, given: Any) -> Description:
        """Describe the superpixels of one (H, W, 3) uint8 photo. Threads call this at once."""

    def with_weights_of(self, other: Extractor) -> Self:
        """Return this extractor, loading any pretrained weights from wherever `other` does."""
        if other.kind != self.kind:
            raise ValueError(
                f"This model was fitted with {self.kind}, and can use no other features."
            )
        return self
