"""The settings that fitting and prediction share, for the way from photos to a corpus."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..features import Corpus, Extractor, Metric, describe
from ..io.reading import Reading
from ..io.tiles import Size
from ..results import Refiner
from ..runtime.cache import Folder
from ..runtime.stages import LOCAL, Stage


@dataclass(kw_only=True)
class Pipeline(Stage, kind="pipeline"):
    """How a fitted model looks at photos.

    Attributes
    ----------
    extractor : Extractor
    segmenter : callable or None
        From a photo to a label map. None means `mimseg.superpixels.slic`.
    n_superpixels : int
    rough : bool
        Whether `slic` works at half size.
    metrics : list of Metric
        The user's own.
    max_side : int
    refinement : tuple of int
        The steps of `mimseg.superpixels.refine`; empty for none.
    refiner : Refiner or None
        A slow refinement that follows those, when a result is read.
    reading : Reading
        The bands of a picture that become the photo, and its intensity scale.
    tile : (h, w) or None
        The size of the training tiles, or the size that all training photos had.
    hinted : bool
        Whether the user was told that tiles would suit some new pictures.
    """

    extractor: Extractor
    segmenter: Callable[[np.ndarray], np.ndarray] | None
    n_superpixels: int
    rough: bool
    metrics: list[Metric]
    max_side: int
    refinement: tuple[int, ...]
    refiner: Refiner | None = None
    reading: Reading = field(default_factory=Reading)
    tile: Size | None = None
    hinted: bool = field(default=False, repr=False, compare=False, metadata=LOCAL)

    def describe(
        self,
        photos: Sequence[np.ndarray],
        superpixels: Sequence[np.ndarray] | None,
        n_jobs: int | None,
        cache_dir: Folder = None,
        verbose: bool = False,
    ) -> Corpus:
        """Cut photos into superpixels, or use the given label maps, and describe them."""
        return describe(
            photos,
            self.extractor,
            self.segmenter or self.n_superpixels,
            self.metrics,
            rough=self.rough,
            superpixels=superpixels,
            cache_dir=cache_dir,
            n_jobs=n_jobs,
            verbose=verbose,
        )


def check_superpixels(superpixels: Sequence[np.ndarray] | None, sizes: np.ndarray) -> None:
    """Check that there is a label map for each photo, at its size."""
    if superpixels is None:
        return
    if len(superpixels) != len(sizes):
        raise ValueError(f"superpixels has {len(superpixels)} maps for {len(sizes)} images.")
    for i, (labels, size) in enumerate(zip(superpixels, map(tuple, sizes.tolist()), strict=True)):
        if np.shape(labels) != size:
            raise ValueError(
                f"superpixels[{i}] has shape {np.shape(labels)}, but its image {size}."
            )
