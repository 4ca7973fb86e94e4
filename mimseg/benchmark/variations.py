"""Other supervision for a benchmark, derived from its training masks."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..datasets import Dataset
from ..io import BACKGROUND, VOID, LazySequence

# The classes of MSRC-21 and SIFT Flow that nobody would tag as an object.
STUFF = frozenset(
    "building desert field grass mountain plant river road sand sea sidewalk sky tree water".split()  # noqa: SIM905
)


def points_and_boxes(data: Dataset, rng: np.random.Generator) -> tuple[list, list]:
    """Return one random pixel of each class in each mask, and a box round each connected region."""
    points: list[list] = [[] for _ in data.names]
    boxes: list[list] = [[] for _ in data.names]
    masks = data.masks or ()
    for i in data.masked:
        mask = masks[i]
        for label in np.unique(mask[mask != VOID]):
            name, inside = data.classes[label], mask == label
            y, x = divmod(int(rng.choice(np.flatnonzero(inside))), mask.shape[1])
            points[i].append((name, x, y))
            regions = ndimage.find_objects(ndimage.label(inside, np.ones((3, 3)))[0])
            boxes[i] += [(name, xs.start, ys.start, xs.stop, ys.stop) for ys, xs in regions]
    return points, boxes


def some_masks(data: Dataset, share: float, rng: np.random.Generator) -> LazySequence:
    """Return the masks of a random share of the images, and None for the rest."""
    kept, masks = rng.permutation(len(data)) < share * len(data), data.masks or ()
    return LazySequence(len(data), lambda i: masks[i] if kept[i] else None)


def sample(data: Dataset, n: int, rng: np.random.Generator) -> Dataset:
    """Return `n` random images, or all if there are no more."""
    return data[sorted(rng.permutation(len(data))[:n].tolist())]


def forget_tags(data: Dataset, share: float, rng: np.random.Generator) -> list:
    """Drop each tag with this probability. An image that loses them all becomes unknown."""
    return [[name for name in names or () if rng.random() >= share] or None for names in data.tags]


def objects_only(data: Dataset, objects: Collection[str] | None = None) -> Dataset:
    """Merge all other classes into background, and keep the images that show an object.

    By default the objects are the classes that are not `STUFF`.
    """
    objects = set(data.classes) - STUFF - {BACKGROUND} if objects is None else objects
    classes = [name for name in data.classes if name in objects]
    table = np.array(
        [*(classes.index(n) if n in classes else len(classes) for n in data.classes), VOID]
    )
    masks, tags = (
        data.masks or (),
        [tuple(n for n in names or () if n in classes) for names in data.tags],
    )
    merged = LazySequence(len(data), lambda i: None if (m := masks[i]) is None else table[m])
    data = replace(
        data, tags=list(tags), masks=merged if masks else None, classes=[*classes, BACKGROUND]
    )
    return data[[i for i, names in enumerate(tags) if names]]


def crowded(data: Dataset, n_common: int = 4, at_least: int = 3) -> Dataset:
    """Keep the images that have most of the commonest tags, so that tags tell them apart least."""
    counts = {name: sum(name in (names or ()) for names in data.tags) for name in data.classes}
    common = set(sorted(counts, key=counts.__getitem__)[-n_common:])
    return data[
        [i for i, names in enumerate(data.tags) if len(common & set(names or ())) >= at_least]
    ]
