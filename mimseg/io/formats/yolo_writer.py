"""Writing a data set that Ultralytics YOLO trains on: photos, labels, splits and ``data.yaml``."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import numpy as np
import yaml

from ...runtime.stages import digest
from ..class_lists import read_class_list
from ..files import find_files
from ..guard import Guard
from ..instances import Instance
from ..numbering import Numbering
from ..polygons import bridged, polygons
from .class_folders import is_generic, split_in
from .photo_copies import photo_copies
from .writers import FolderWriter, Job, PhotoFiles, Prediction, check_extends, distinct_stems

_SPLITS = {"tra": "train", "val": "val", "dev": "val", "eva": "val", "tes": "test", "hol": "test"}
_VAL_SHARE = 0.2
_LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif", ".heic", ".heif", ".hif", ".avif", ".webp")


class Writer(FolderWriter):
    """Writes a polygon for each object, to train segmentation."""

    kind = "yolo"
    names: ClassVar[tuple[str, ...]] = ("yolo/data.yaml",)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._description = job.folder / self.names[0]
        self._labels = self._description.with_name("labels")
        places = _places(job.names, self._labels)
        copies = [
            self._labels.with_name("images") / f"{place}{_copy_suffix(name)}"
            for place, name in zip(places, job.names, strict=True)
        ]
        labels = [self._labels / f"{place}.txt" for place in places]
        self.per_photo = [PhotoFiles(self.kind, labels, self._write_labels), photo_copies(copies)]

    def check(self, numbering: Numbering) -> None:
        """Refuse to renumber the classes in the labels of other photos."""
        if self._description.is_file() and self._description.stat().st_size:
            old = read_class_list(self._description).names
            check_extends(old, numbering.things, self._labels, self.per_photo[0])

    def encode(
        self, summaries: dict[str, Any], numbering: Numbering, earlier: Path | None
    ) -> list[bytes]:
        """Return ``data.yaml``. It has no ``path``, so that the folder may be moved."""
        splits = [name for name in ("train", "val", "test") if (self._labels / name).is_dir()]
        content = {name: f"images/{name}" for name in ("train", "val", *splits)}
        names = {"names": dict(enumerate(numbering.things))}
        return [yaml.safe_dump(content | names, sort_keys=False, allow_unicode=True).encode()]

    def coordinates(self, objects: Sequence[Instance]) -> list[np.ndarray]:
        """Return the (n, 2) values of each object's line, in pixels."""
        # Some readers round, and some truncate. A quarter gives both the same pixel.
        return [bridged(pieces) + 0.25 for pieces in polygons(objects)]

    def _write_labels(self, guard: Guard, path: Path, prediction: Prediction) -> None:
        ids = {name: i for i, name in enumerate(prediction.numbering.things)}
        lines = [
            " ".join([str(ids[each.name]), *map("{:.6f}".format, (values / each.size[::-1]).flat)])
            for each, values in zip(
                prediction.objects, self.coordinates(prediction.objects), strict=True
            )
        ]
        guard.write_bytes(path, "".join(f"{line}\n" for line in lines).encode())


class BoxWriter(Writer):
    """Writes a box for each object, to train detection."""

    kind, names = "yolo-boxes", ("yolo-boxes/data.yaml",)

    def coordinates(self, objects: Sequence[Instance]) -> list[np.ndarray]:
        """Return each object's centre, and its width and height."""
        boxes = (np.reshape(each.box, (2, 2)) for each in objects)
        return [np.array([box.mean(axis=0), box[1] - box[0]]) for box in boxes]


def _places(names: Sequence[str], labels: Path) -> list[str]:
    """Return each photo's split, a slash, and its path within the split without an extension.

    A photo stays in the split that it was exported to before, so that none ends up in two. Next,
    it keeps the split that its folder names. The rest are divided by a hash of their names.
    """
    splits: list[str | None] = []
    inner = []
    for *folders, file in (PurePosixPath(name.replace(os.sep, "/")).parts for name in names):
        named = [_SPLITS[split] for f in folders if is_generic(f) and (split := split_in(f))]
        splits.append(named[0] if named else None)
        # YOLO finds a photo's labels by replacing the last "images" in its path.
        inner.append([f for f in folders if f not in ("images", "labels")] + [file])

    files = find_files(labels, {".txt"}) if labels.is_dir() else []
    earlier = {path.relative_to(labels).with_suffix("").as_posix() for path in files}
    if "val" in splits:
        inner = [[f for f in parts[:-1] if not _is_split(f)] + parts[-1:] for parts in inner]
    else:  # "train" alone is yet to be divided, or is a class
        splits = [None if split == "train" else split for split in splits]
    stems = [""] * len(names)
    for split in set(splits):
        chosen = [i for i in range(len(names)) if splits[i] == split]
        for i, stem in zip(
            chosen, distinct_stems(["/".join(inner[i]) for i in chosen]), strict=True
        ):
            stems[i] = stem

    draws = {}
    for i in (i for i, split in enumerate(splits) if split is None):
        splits[i] = next((s for s in ("train", "val") if f"{s}/{stems[i]}" in earlier), None)
        if splits[i] is None:
            draws[i] = int(digest(stems[i])[:8], 16) / 16**8
            splits[i] = "val" if draws[i] < _VAL_SHARE else "train"
    # YOLO needs both splits, however few photos there are.
    for split, pick in (("val", min), ("train", max)):
        if draws and split not in splits and not any(p.startswith(f"{split}/") for p in earlier):
            splits[pick(draws, key=draws.__getitem__)] = split
    return [f"{split}/{stem}" for split, stem in zip(splits, stems, strict=True)]


def _is_split(folder: str) -> bool:
    return bool(is_generic(folder) and split_in(folder))


def _copy_suffix(name: str) -> str:
    return ".jpg" if name.lower().endswith(_LOSSY) else ".png"
