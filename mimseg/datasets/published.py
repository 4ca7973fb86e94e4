"""Loaders for published benchmarks, in their official layouts. None of them downloads anything."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from ..io import BACKGROUND, ImageFiles, LazySequence, check_mask, find_images, read_mask
from ..io.files import find_files, listing, read_all
from ..io.formats.base import LabelFile
from ..io.formats.voc import VOC_CLASSES, objects_file, read_objects
from ..io.instances import Instance, labelled_instances
from ..io.masks import pack_colours, read_values, relabel
from ..io.tags import Tags
from ..io.text import child_text, reading
from ..runtime.files import PathLike
from .dataset import Dataset, tags_in

# Horse and mountain have colours too, and count as void in the 21-class protocol.
MSRC_COLOURS = {
    "building": 0x800000, "grass": 0x008000, "tree": 0x808000, "cow": 0x000080,
    "sheep": 0x008080, "sky": 0x808080, "aeroplane": 0xC00000, "water": 0x408000,
    "face": 0xC08000, "car": 0x400080, "bicycle": 0xC00080, "flower": 0x408080,
    "sign": 0xC08080, "bird": 0x004000, "book": 0x804000, "chair": 0x00C000,
    "road": 0x804080, "cat": 0x00C080, "dog": 0x80C080, "body": 0x404000, "boat": 0xC04000,
}  # fmt: skip
# The official place for VOC's lists, then those where research code keeps train_aug.txt.
_VOC_LISTS = ("ImageSets/Segmentation", "ImageSets/SegmentationAug", "ImageSets", "list", ".")


def load_msrc21(root: PathLike, split: str = "trainval") -> Dataset:
    """Load MSRC-21. An image's tags are the classes in its mask.

    Parameters
    ----------
    root : path
        Holds ``Images``, ``GroundTruth`` and Shotton's ``Train.txt``, ``Validation.txt`` and
        ``Test.txt``. The pictures may be BMP, as published, or in another format.
    split : {"train", "val", "trainval", "test"}, default="trainval"
        Choose settings on "val". Papers train on "trainval" and report on "test".

    Returns
    -------
    Dataset
        Horses and mountains are void, as the 21-class protocol has it.

    References
    ----------
    .. [1] J. Shotton, J. Winn, C. Rother and A. Criminisi, "TextonBoost: Joint Appearance, Shape
       and Context Modeling for Multi-class Object Recognition and Segmentation", ECCV 2006.

    Examples
    --------
    >>> from mimseg.datasets import load_msrc21
    >>> load_msrc21("data/msrc21", "test")  # doctest: +SKIP
    <Dataset of 256 photos and 21 classes>
    """
    lists = {"train": ["Train"], "val": ["Validation"], "test": ["Test"]}
    lists["trainval"] = lists["train"] + lists["val"]
    _check_split(split, lists)
    root = _locate(root, "GroundTruth", "MSRC-21")
    stems = [stem for name in lists[split] for stem in _read_stems(root / f"{name}.txt")]
    images = _pick(find_images(root / "Images"), stems, root / "Images")
    truth = root / "GroundTruth"
    masks = _pick(find_images(truth), [f"{stem}_GT" for stem in stems], truth)
    return _from_masks(images, masks, _read_msrc, list(MSRC_COLOURS))


def load_siftflow(root: PathLike, split: str = "train") -> Dataset:
    """Load SIFT Flow, the 33-class subset of LabelMe. An image's tags are the classes in its mask.

    Parameters
    ----------
    root : path
        Holds ``Images``, ``SemanticLabels`` and ``TestSet1.txt``.
    split : {"train", "fit", "val", "test"}, default="train"
        ``"train"`` is all 2,488 training images. Every eighth of them, in sorted order, is in
        ``"val"``, and the others are in ``"fit"``.

    Returns
    -------
    Dataset

    References
    ----------
    .. [1] C. Liu, J. Yuen and A. Torralba, "Nonparametric Scene Parsing: Label Transfer via Dense
       Scene Alignment", CVPR 2009.

    Examples
    --------
    >>> from mimseg.datasets import load_siftflow
    >>> load_siftflow("data/siftflow", "test")  # doctest: +SKIP
    <Dataset of 200 photos and 33 classes>
    """
    _check_split(split, ("train", "fit", "val", "test"))
    root = _locate(root, "SemanticLabels", "SIFT Flow")
    images = find_images(root / "Images")
    test = _read_stems(root / "TestSet1.txt")
    train = sorted({path.stem for path in images} - set(test))
    fit = [stem for i, stem in enumerate(train) if i % 8]
    stems = {"train": train, "fit": fit, "val": train[::8], "test": test}[split]
    masks = _pick(find_files(root / "SemanticLabels", {".mat"}), stems, root / "SemanticLabels")

    classes = [str(name.item()) for name in _variable(masks[0], "names").ravel()]
    return _from_masks(_pick(images, stems, root / "Images"), masks, _read_siftflow, classes)


def load_voc(root: PathLike, split: str = "train", *, xml_tags: bool = False) -> Dataset:
    """Load PASCAL VOC 2007 or 2012 segmentation.

    Parameters
    ----------
    root : path
        ``VOC2012`` or the like, or a folder up to two levels above it.
    split : str, default="train"
        The name of a list: ``"train"``, ``"val"``, ``"trainval"`` or ``"train_aug"``. The last is
        no part of the official archive. It may be in ``ImageSets/Segmentation``,
        ``ImageSets/SegmentationAug``, ``ImageSets``, ``list`` or beside those, and may be spelled
        ``trainaug.txt``. Its masks come from ``SegmentationClassAug``, or else from
        ``SegmentationClass``, and its photos need not have one.
    xml_tags : bool, default=False
        Whether all tags come from ``Annotations``, as in papers on learning from tags: difficult
        objects count, and parts such as heads and hands do not. Otherwise only photos without a
        mask are tagged so, and the others have the objects in their mask.

    Returns
    -------
    Dataset
        Class 0 is ``"background"``, which is not a tag.

    References
    ----------
    .. [1] M. Everingham, L. Van Gool, C. K. I. Williams, J. Winn and A. Zisserman, "The PASCAL
       Visual Object Classes (VOC) Challenge", International Journal of Computer Vision, 2010.

    Examples
    --------
    >>> from mimseg.datasets import load_voc
    >>> load_voc("data/VOCdevkit", "val").classes[:3]  # doctest: +SKIP
    ['background', 'aeroplane', 'bicycle']
    """
    root = _locate(root, "ImageSets", "PASCAL VOC")
    stems = _read_stems(listed := _voc_list(root, split))
    images = _pick(find_images(root / "JPEGImages"), stems, root / "JPEGImages")
    masks, xml = _voc_masks(root, stems, augmented=split.endswith("aug")), {}
    if from_xml := [stem for stem, mask in zip(stems, masks, strict=True) if xml_tags or not mask]:
        folder = root / "Annotations"
        xml = dict(
            zip(from_xml, _pick(find_files(folder, {".xml"}), from_xml, folder), strict=True)
        )

    def tags(i: int) -> Tags:
        if (mask := masks[i]) and not xml_tags:
            return _tags_in_file(read_mask, VOC_CLASSES, mask)
        return _voc_tags(xml[stems[i]])

    return Dataset(
        names=[path.name for path in images],
        images=ImageFiles(images),
        tags=read_all(tags, range(len(stems)), "annotations"),
        masks=LazySequence(len(masks), partial(_read_at, read_mask, masks)) if any(masks) else None,
        classes=list(VOC_CLASSES),
        has_mask=[mask is not None for mask in masks],
        files=frozenset([listed, *filter(None, masks), *xml.values()]),
        instances=LazySequence(len(masks), partial(_read_at, _voc_instances, masks)),
    )


def _voc_list(root: Path, split: str) -> Path:
    folders = [root / name for name in _VOC_LISTS if (root / name).is_dir()]
    paths = [path for folder in folders for path in find_files(folder, {".txt"}, recursive=False)]
    for path in paths:
        if path.stem.replace("_", "").lower() == split.replace("_", "").lower():
            return path
    if split == "train_aug":
        raise FileNotFoundError(
            f"{root} has no train_aug.txt, which is no part of the official archive. Put it in "
            'ImageSets/Segmentation, or learn from "train" alone (mimseg benchmark --train-split).'
        )
    known = ", ".join(dict.fromkeys(path.stem for path in paths))
    raise ValueError(f"split must be one of {known}, not {split!r}")


def _voc_masks(root: Path, stems: list[str], augmented: bool) -> Sequence[Path | None]:
    official = root / "SegmentationClass"
    if not augmented:
        return _pick(find_images(official), stems, official)
    folders = filter(Path.is_dir, (official, root / "SegmentationClassAug"))  # the later one wins
    by_stem = {path.stem: path for folder in folders for path in find_images(folder)}
    return [by_stem.get(stem) for stem in stems]


def _voc_instances(mask: Path) -> list[Instance] | None:
    path = objects_file(mask)
    return labelled_instances(read_objects(path), read_mask(mask), VOC_CLASSES) if path else None


def _voc_tags(path: Path) -> Tags:
    with reading(path):
        # A person's head, hands and feet are nested inside its <object>, so they are passed over.
        names = {child_text(element, "name") for element in LabelFile(path).xml.findall("object")}
        if unknown := names.difference(VOC_CLASSES[1:]):
            raise ValueError(f"{min(unknown)!r} is not one of PASCAL VOC's classes")
    return tuple(sorted(names))


def _read_msrc(path: Path) -> np.ndarray:
    indices = {colour: i for i, colour in enumerate(MSRC_COLOURS.values())}
    return relabel(pack_colours(read_values(path, colours=True)), indices)


def _read_siftflow(path: Path) -> np.ndarray:
    return np.ascontiguousarray(_variable(path, "S"), np.int16) - 1


def _variable(path: Path, name: str) -> np.ndarray:
    from scipy.io import loadmat

    try:
        return loadmat(path, variable_names=[name])[name]
    except Exception as error:  # SciPy has no one error for a damaged file
        raise ValueError(f"{path}: not a SIFT Flow label file ({error})") from error


def _read_at(read: Callable[[Path], Any], paths: Sequence[Path | None], i: int) -> Any:
    return read(path) if (path := paths[i]) else None


def _tags_in_file(read: Callable[[Path], np.ndarray], classes: Sequence[str], path: Path) -> Tags:
    mask = check_mask(read(path), len(classes), str(path))
    return tuple(name for name in tags_in(mask, classes) if name != BACKGROUND)


def _check_split(split: str, known: Collection[str]) -> None:
    if split not in known:
        raise ValueError(f"split must be one of {', '.join(known)}, not {split!r}")


def _locate(root: PathLike, marker: str, title: str) -> Path:
    """Find the folder that holds `marker`; archives unpack a level or two down."""
    for depth in range(3):
        if len(found := list(Path(root).glob("*/" * depth + marker))) == 1:
            return found[0].parent
    raise FileNotFoundError(f"{root} does not hold {title}: it has no folder named {marker}")


def _read_stems(path: Path) -> list[str]:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing: it lists the images of the split")
    lines = path.read_text("utf-8-sig").splitlines()
    return [PureWindowsPath(line.split()[0]).stem for line in lines if line.strip()]


def _pick(paths: list[Path], stems: list[str], folder: Path) -> list[Path]:
    """Return the file for each name in a split, whatever its extension."""
    by_stem = {path.stem: path for path in paths}
    if not stems:
        raise ValueError(f"the split names no file in {folder}")
    if missing := [stem for stem in stems if stem not in by_stem]:
        raise FileNotFoundError(f"{folder} lacks files of the split:{listing(missing, 10)}")
    return [by_stem[stem] for stem in stems]


def _from_masks(
    images: list[Path],
    masks: list[Path],
    read: Callable[[Path], np.ndarray],
    classes: Sequence[str],
) -> Dataset:
    return Dataset(
        names=[path.name for path in images],
        images=ImageFiles(images),
        tags=read_all(partial(_tags_in_file, read, classes), masks, "masks"),
        masks=LazySequence(len(masks), partial(_read_at, read, masks)),
        classes=list(classes),
    )
