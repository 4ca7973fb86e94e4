"""From a labelling of superpixels to results for pixels."""

from collections.abc import Sequence

import numpy as np

from ..features import Corpus
from ..inference.field import Labelling
from ..runtime.threads import thread_map
from ..superpixels import refine
from ..superpixels.packing import PackedMap, PackedRuns
from ..superpixels.regions import Runs
from .object_model import ObjectModel
from .second_look import redraw_small_things
from .segmentation import Segmentations


def paint(
    photos: Sequence[np.ndarray],
    sizes: np.ndarray,
    corpus: Corpus,
    labelling: Labelling,
    sharpness: float,
    refinement: tuple[int, ...],
    n_jobs: int | None = -1,
    drawn: list[PackedMap | None] | None = None,
    background: int = -1,
    object_model: ObjectModel | None = None,
) -> Segmentations:
    """Move the outlines between labels onto each photo's edges, and pack the results.

    Parameters
    ----------
    photos : sequence of (h, w, 3) uint8
        At working size.
    sizes : (n_images, 2) int
        The full size of each.
    corpus : Corpus
    labelling : Labelling
    sharpness : float
        The factor that turns the labelling's costs into log-probabilities.
    refinement : tuple of int
        The steps of `mimseg.superpixels.refine`; empty for none.
    n_jobs : int or None, default -1
    drawn : list of PackedMap or None, optional
        Labels that the user drew, which overrule the rest.
    background : int, default -1
        The class in which small things are redrawn pixel by pixel, or -1 for none.
    object_model : ObjectModel, optional
        Without one, the results have no objects.
    """

    def outline(image: int) -> PackedRuns:
        labels = labelling.labels[corpus.offsets[image] : corpus.offsets[image + 1]]
        if not refinement or not np.ptp(labels):
            return corpus.superpixels[image]
        photo, cut = photos[image], corpus.superpixels[image].unpack()
        refined = refine(photo, cut, labels, refinement)
        if background in labels:
            refined = redraw_small_things(photo, cut, refined, labels, background)
        return PackedRuns.of(Runs.of(refined))

    return Segmentations(
        superpixels=thread_map(outline, range(len(corpus)), n_jobs),
        drawn=drawn or [None for _ in sizes],
        sizes=sizes,
        offsets=corpus.offsets,
        labels=labelling.labels.astype(np.int16),
        probabilities=labelling.beliefs(sharpness),
        object_model=object_model,
        cues=None if object_model is None else object_model.cues(corpus),
    )
