"""The interface of slow refinements, which redraw the outlines of a finished segmentation."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from ..io.masks import fill_from_nearest
from ..io.tags import is_background
from ..runtime.stages import Stage
from .proposals import Proposals
from .segmentation import Segmentation
from .selection import Selection, select


class Refiner(Stage, ABC):
    """Redraws the outlines in one photo at a time. Pass one as ``refine=``.

    It runs after the default refinement, when a photo's result is first read, and has no effect on
    learning. With a `kind`, its results are cached and it is saved with the model. Its
    `fingerprint` must then cover its weights.
    """

    def prepare(self) -> None:
        """Load whatever is needed, so that an error comes before the long work."""

    @abstractmethod
    def __call__(self, photo: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Score the K classes of a photo's mask at each pixel. Any thread may call this.

        Parameters
        ----------
        photo : (h, w, 3) uint8
        probabilities : (K, h, w) float32
            The model's own, which sum to one at each pixel. K is at least 2.

        Returns
        -------
        scores : (K, h, w) float
            Each pixel takes the class with the highest score, of those that it is allowed.
        """

    def propose(
        self, photo: np.ndarray, probabilities: np.ndarray, background: int = -1
    ) -> tuple[np.ndarray, Proposals | None]:
        """Return the scores, and any segments among which objects may be chosen.

        `background` is the one of the K classes that has no objects, or -1.
        """
        return self(photo, probabilities), None


def redraw(
    refiner: Refiner, photo: np.ndarray, result: Segmentation
) -> tuple[np.ndarray, Selection | None]:
    """Return a result's (h, w) superpixels with a refiner's outlines, and any objects it found.

    A pixel whose class changes joins the nearest superpixel of its new class. So whatever is kept
    per superpixel follows the new outlines, and no class enters a photo that did not have it.
    """
    superpixels = result.superpixels
    classes = np.unique(result.labels[result.areas > 0])
    probabilities = result.probabilities[:, classes]
    allowed = probabilities > 0  # exactly zero where tags, boxes or a drawing forbid a class
    if allowed.sum(axis=1).max() < 2:
        return superpixels, None
    probabilities /= probabilities.sum(axis=1, keepdims=True).clip(1e-30)
    planes, allowed = (each.T.take(superpixels, axis=1) for each in (probabilities, allowed))
    names = [result.hints.model.classes[label] for label in classes] if result.hints else []
    is_thing = np.array([not is_background(name) for name in names], bool)
    background = int(max(np.flatnonzero(~is_thing), default=-1))
    scores, proposals = refiner.propose(photo, planes, background)
    best, selection = np.where(allowed, scores, -np.inf).argmax(axis=0), None
    if proposals is not None and result.hints is not None:
        objects = replace(result, size=best.shape, drawn=None).instances()
        found = [(names.index(each.name), each) for each in objects if each.name in names]
        selection = select(proposals, best, planes, is_thing, found)
        # The mask follows the chosen objects, as far as it may.
        wanted = np.append(0, selection.labels)[selection.segments]
        selection.segments[~np.take_along_axis(allowed, wanted[None], 0)[0]] = 0
        best = np.where(selection.segments > 0, wanted, best)
    before, after, moved = result.labels[superpixels], classes[best], superpixels.copy()
    for label in np.unique(after[after != before]):
        np.copyto(moved, fill_from_nearest(superpixels, before == label), where=after == label)
    return moved, selection
