"""Which images of each benchmark train, and which are scored."""

import json
from dataclasses import replace
from pathlib import Path
from typing import cast

from .. import datasets
from ..datasets import Dataset
from ..io import ImageFiles, LazySequence, read_mask
from ..runtime.files import PathLike
from . import folders
from .protocol import Benchmark

_PUBLISHED = ("msrc21", "siftflow", "nyuv2", "voc")
_NYU_FURNITURE = ("bed", "chair", "furniture", "sofa", "table")


def load_benchmark(
    name: PathLike,
    root: PathLike | None = None,
    validation: bool = False,
    train_split: bool = False,
    *,
    pooled: bool = False,
    squares: int | None = None,
) -> Benchmark:
    """Load a published benchmark, divided as papers divide it, or any folder with splits.

    Parameters
    ----------
    name : {"msrc21", "siftflow", "nyuv2", "voc"} or path
        A folder holds ``train``, ``test`` and perhaps ``val``, which `mimseg.load_dataset` reads.
    root : path, optional
        The folder of a published benchmark.
    validation : bool, default False
        Whether to score held-out images, and leave the test images alone. Choose settings this way.
    train_split : bool, default False
        For "voc": learn from the images of ``train`` alone, in place of ``train_aug``.
    pooled : bool, default False
        For a folder: score ``val`` and ``test`` together, where a class is rare in each.
    squares : int, optional
        Learn from the whole squares of this many pixels, each with the tags of its part of the
        mask, in place of the training images. Test images stay whole.

    Returns
    -------
    Benchmark
    """
    if train_split and name != "voc":
        raise ValueError("--train-split is for voc alone.")
    if pooled and (validation or name in _PUBLISHED):
        raise ValueError("--pooled scores val and test of a folder, and excludes --validation.")
    if name in _PUBLISHED:
        if root is None:
            raise ValueError(f"Give the folder of {name} after its name.")
        setup = _published(str(name), root, validation, train_split)
    elif (folder := Path(root or name)).joinpath("train").is_dir():
        scored = ["val", "test"] if pooled else ["val" if validation else "test"]
        setup = Benchmark(*folders.load_splits(folder, scored))
    else:
        raise ValueError(
            f"{name} is none of {', '.join(_PUBLISHED)}, and {folder} has no folder named train."
        )
    return setup if squares is None else replace(setup, train=folders.squares(setup.train, squares))


def _published(name: str, root: PathLike, validation: bool, train_split: bool) -> Benchmark:
    match name:
        case "msrc21":
            splits = ("train", "val") if validation else ("trainval", "test")
            train, test = (datasets.load_msrc21(root, split) for split in splits)
            return Benchmark(train, test)
        case "siftflow":
            splits = ("fit", "val") if validation else ("train", "test")
            train, test = (datasets.load_siftflow(root, split) for split in splits)
            return Benchmark(train, test)
        case "nyuv2":
            if validation:
                raise ValueError("nyuv2 has no images set aside for validation.")
            train, test = (_load_layers(root, split) for split in ("labeled", "test"))
            return Benchmark(train, test, objects=_NYU_FURNITURE)
        case _:
            train, test = _voc(root, validation, train_split)
            return Benchmark(train, test, {"background": True}, instances=_voc_instances(test))


def _load_layers(root: PathLike, split: str) -> Dataset:
    """Load the classes of a folder that is laid out for the hypergraph."""
    classes = json.loads((Path(root) / "meta.json").read_bytes())["classes"]
    folder = Path(root) / split
    return datasets.load_dataset(folder / "rgb", annotations=folder / "sseg", classes=classes)


def _voc(root: PathLike, validation: bool, train_split: bool) -> tuple[Dataset, Dataset]:
    if validation and train_split:
        raise ValueError(
            "--validation scores the photos of train, so --train-split cannot be used."
        )
    train = official = datasets.load_voc(root, "train", xml_tags=True)
    if not train_split:
        train = _with_masks_of(official, datasets.load_voc(root, "train_aug", xml_tags=True))
    if validation:
        if len(train.masked) == len(train):
            raise ValueError("train_aug lists only the photos of train, so none can be held out.")
        return train[[not known for known in train.has_mask or ()]], official
    test = datasets.load_voc(root, "val", xml_tags=True)
    if both := set(train.names) & set(test.names):
        raise ValueError(f"The training list has {len(both)} photos of val, such as {min(both)}.")
    return train, test


def _voc_instances(data: Dataset) -> LazySequence | None:
    """Return the maps of ``SegmentationObject``, if every photo has one."""
    photos = cast(ImageFiles, data.images).paths
    paths = [p.parents[1] / f"SegmentationObject/{p.stem}.png" for p in map(Path, map(str, photos))]
    if not all(map(Path.is_file, paths)):
        return None
    return LazySequence(len(paths), lambda i: read_mask(paths[i]))


def _with_masks_of(official: Dataset, data: Dataset) -> Dataset:
    """Keep the official masks alone: papers score no others, and SBD's differ from them."""
    position, masks = {name: i for i, name in enumerate(official.names)}, official.masks or ()
    found = [position.get(name) for name in data.names]
    return replace(
        data,
        masks=LazySequence(len(data), lambda i: None if (at := found[i]) is None else masks[at]),
        has_mask=[at is not None for at in found],
        files=data.files | official.files,
    )
