"""Scores for small things, which weigh little in a count of pixels."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..datasets import Dataset
from ..io import BACKGROUND, VOID, name_key
from ..io.masks import fill_from_nearest

# COCO's sizes: the least area of each, in pixels.
_SIZES = {"IoU of small objects": 0, "IoU of medium objects": 32**2, "IoU of large objects": 96**2}


def defect_scores(
    predicted: Iterable[np.ndarray], classes: Sequence[str], truth: Dataset
) -> dict[str, float]:
    """Score whole photos, as an inspection would. A defect is any class but background.

    Parameters
    ----------
    predicted : iterable of (H, W) arrays
        Indices into `classes`.
    classes : sequence of str
    truth : Dataset
        With a mask for every photo.

    Returns
    -------
    dict
        Shares from 0 to 1, or nothing unless there are both sound photos and photos with a defect.

        - "Named rightly": the photos where the two masks have the same largest defect, or none.
        - "Defects found": the photos with a defect on which a predicted one, of any class, lies.
        - "False alarms": the sound photos that have a predicted defect, however small.
    """
    named, found, alarms = [], [], []
    if all(tags != () for tags in truth.tags):
        return {}
    for guess, true in zip(predicted, truth.masks or (), strict=True):
        guessed, guess_name = _defects(guess, classes)
        real, true_name = _defects(true, truth.classes)
        named.append(guess_name == true_name)
        if true_name is None:
            alarms.append(guess_name is not None)
        else:
            found.append(bool((guessed & real).any()))
    shares = {"Named rightly": named, "Defects found": found, "False alarms": alarms}
    return {name: float(np.mean(each)) for name, each in shares.items()} if found and alarms else {}


def size_scores(
    predicted: Iterable[np.ndarray],
    classes: Sequence[str],
    truth: Dataset,
    instances: Iterable[np.ndarray],
) -> dict[str, float]:
    """Return the mean IoU of the true objects under 32 x 32 pixels, under 96 x 96, and larger.

    Each predicted pixel of a class counts for the nearest true object of that class in its photo.
    `instances` has an (H, W) map for each photo, which numbers its objects from 1.
    """
    index = {name_key(name): k for k, name in enumerate(classes)}
    areas, ious = [], []
    for guess, true, numbers in zip(predicted, truth.masks or (), instances, strict=True):
        for label in np.unique(true[(numbers > 0) & (true != VOID)]):
            inside = (true == label) & (numbers > 0)
            owners = fill_from_nearest(numbers, inside)
            claimed = (guess == index.get(name_key(truth.classes[label]), VOID)) & (true != VOID)
            area, hits, extra = (
                np.bincount(owners[where], minlength=numbers.max() + 1)
                for where in (inside, inside & claimed, ~inside & claimed)
            )
            areas += area[area > 0].tolist()
            ious += (hits[area > 0] / (area + extra)[area > 0]).tolist()
    sizes = np.digitize(areas, list(_SIZES.values())) - 1
    return {
        name: float(np.mean(ious, where=sizes == k)) for k, name in enumerate(_SIZES) if k in sizes
    }


def _defects(mask: np.ndarray, classes: Sequence[str]) -> tuple[np.ndarray, str | None]:
    """Return where a mask has a defect, and the name of the largest kind, if any."""
    keys = [name_key(name) for name in classes]
    where = np.array([*(key != BACKGROUND for key in keys), False])[mask]  # the last is for void
    return where, keys[np.bincount(mask[where]).argmax()] if where.any() else None
