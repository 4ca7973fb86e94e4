"""Benchmarks from any folder with the splits ``train``, ``test`` and perhaps ``val``."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np

from ..datasets import Dataset, load_dataset
from ..datasets.dataset import tags_in
from ..io import BACKGROUND, VOID, ImageFiles, LazySequence, name_key


def load_splits(root: Path, scored: Sequence[str]) -> tuple[Dataset, Dataset]:
    """Return the photos of ``train``, and those of the splits `scored` that have a mask."""
    for split in ("train", *scored):
        if not (root / split).is_dir():
            raise FileNotFoundError(f"{root} has no folder named {split}.")
    parts = {split: load_dataset(root / split) for split in scored}
    for split, data in parts.items():
        if not data.masked:
            raise ValueError(f"{root / split} has no masks to score against.")
    return load_dataset(root / "train"), _pooled({s: d[d.masked] for s, d in parts.items()})


def squares(data: Dataset, side: int) -> Dataset:
    """Cut pictures into whole squares, from the top left, each tagged by its part of the mask.

    What is left at the right and the bottom is dropped, as are squares that are all void.
    """
    if len(data.masked) < len(data):
        raise ValueError(
            "--squares takes each square's tags from a mask, so every photo needs one."
        )
    # Squares are read in order, so a few pictures in memory serve them all.
    images, masks = (lru_cache(4)(each.__getitem__) for each in (data.images, data.masks or ()))
    windows, names, tags = [], [], []
    for i, name in enumerate(data.names):
        for row, column in np.ndindex(*np.floor_divide(masks(i).shape, side)):
            window = np.s_[row * side : (row + 1) * side, column * side : (column + 1) * side]
            if found := tags_in(masks(i)[window], data.classes):
                windows.append((i, window))
                names.append(f"{name}/{row}_{column}")
                tags.append(tuple(tag for tag in found if name_key(tag) != BACKGROUND))
    if not windows:
        raise ValueError(f"No training photo holds a labelled square of {side} pixels.")
    return Dataset(
        names=names,
        images=LazySequence(len(names), lambda k: images(windows[k][0])[windows[k][1]].copy()),
        tags=list(tags),
        masks=LazySequence(len(names), lambda k: masks(windows[k][0])[windows[k][1]].copy()),
        classes=data.classes,
        files=data.files,
    )


def _pooled(splits: dict[str, Dataset]) -> Dataset:
    """Join splits in which every photo has a mask, matching their classes by name."""
    names = {name_key(name): name for data in splits.values() for name in data.classes}
    keys = list(names)
    photos = [(split, data, i) for split, data in splits.items() for i in range(len(data))]

    def mask(k: int) -> np.ndarray:
        _, data, i = photos[k]
        table = np.array([*(keys.index(name_key(name)) for name in data.classes), VOID], np.int16)
        return table[(data.masks or ())[i]]

    return Dataset(
        names=[f"{split}/{data.names[i]}" for split, data, i in photos],
        images=ImageFiles([p for d in splits.values() for p in cast(ImageFiles, d.images).paths]),
        tags=[data.tags[i] for _, data, i in photos],
        masks=LazySequence(len(photos), mask),
        classes=list(names.values()),
        files=frozenset().union(*(data.files for data in splits.values())),
    )
