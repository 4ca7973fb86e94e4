"""What a format's writer is, and what it is given.

A format has a file for each photo (`PhotoWriter`), or files for the whole folder and perhaps some
for each photo too (`FolderWriter`). `mimseg.io.Exporter` guards the files and spreads the photos
over threads.
"""

import os
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...runtime.files import PathLike
from ..files import find_files
from ..guard import Guard
from ..instances import Instance, connected_instances
from ..numbering import Numbering
from ..tiff_masks import write_tiff_mask
from ..windows import is_tiff

CLASS_LIST = "classes.txt"  # written with the masks


@dataclass
class Prediction:
    """The result for one photo."""

    name: str
    photo: Any  # its file or its array; None if the writer was given no photos
    mask: np.ndarray  # indices into `classes`
    numbering: Numbering
    find_objects: Callable[[], Sequence[Instance]] | None = None
    _objects: Sequence[Instance] | None = None

    @property
    def classes(self) -> Sequence[str | None]:
        """The class of each value in `mask`."""
        return self.numbering.values

    @property
    def objects(self) -> Sequence[Instance]:
        """The objects in the photo. Unless they were given, the connected regions of the mask."""
        if self._objects is None:  # cached_property would make threads take turns
            find = self.find_objects
            self._objects = find() if find else connected_instances(self.mask, self.classes)
        return self._objects


class Job(NamedTuple):
    """What is known of an export before the long work."""

    folder: Path
    names: Sequence[str]
    stems: Sequence[str]  # the names without their extensions, all different
    photos: Sequence[Any] | None  # files or arrays
    inputs: Sequence[PathLike]  # the other files that the command reads
    coco_ids: PathLike | None


class PhotoFiles(NamedTuple):
    """A file for each photo of a job, and the function that writes one."""

    kind: str  # as stored in each file's origin
    paths: list[Path]
    write: Callable[[Guard, Path, Prediction], None]
    needs_photos: bool = False


class PhotoWriter(NamedTuple):
    """Writes one file for each photo, in folders that mirror the photos'."""

    kind: str
    pattern: str  # the file's path, with {} for the photo's path without its extension
    write: Callable[[Guard, Path, Prediction], None]
    needs_photos: bool = True

    def files(self, job: Job) -> PhotoFiles:
        """Return the files of a job."""
        paths = [job.folder / self.pattern.format(stem) for stem in job.stems]
        return PhotoFiles(self.kind, paths, self.write, self.needs_photos)


class FolderWriter(ABC):
    """Writes files about all the photos. One is made for each export, before the long work."""

    kind: ClassVar[str]
    names: ClassVar[tuple[str, ...]]  # the files; a later export is merged with the first
    per_photo: Sequence[PhotoFiles] = ()

    def __init__(self, job: Job) -> None:
        self.job = job

    def check(self, numbering: Numbering) -> None:  # noqa: B027
        """Raise FileExistsError if these classes would misname what the folder keeps."""

    def summarise(self, prediction: Prediction) -> Any:
        """Return what the files need of one photo, small enough to keep for all of them."""
        return None

    @abstractmethod
    def encode(
        self, summaries: dict[str, Any], numbering: Numbering, earlier: Path | None
    ) -> list[bytes]:
        """Return each file's contents, keeping what the `earlier` file says of other photos."""

    def recognise(self, path: Path) -> bool:
        """Tell whether a file that has lost its origin is our unedited output all the same."""
        return False


def check_extends(old: Sequence[Any], new: Sequence[Any], folder: Path, files: PhotoFiles) -> None:
    """Refuse to renumber classes while `folder` has more files of a kind than will be rewritten."""
    if list(old) == list(new[: len(old)]) or not (files.paths and folder.is_dir()):
        return
    if others := set(find_files(folder, {files.paths[0].suffix})).difference(files.paths):
        raise FileExistsError(
            f"{folder} holds labels with other classes, such as {min(others).name}, which the "
            "new ones would misname. Write to another folder, or delete them."
        )


def distinct_stems(names: Sequence[str]) -> list[str]:
    """Drop each name's extension, unless two would then be equal on some file system."""

    def key(stem: str) -> str:
        return unicodedata.normalize("NFC", stem).casefold()

    paths = [PurePosixPath(name.replace(os.sep, "/")) for name in names]
    for path in paths:
        if path.is_absolute() or ".." in path.parts or not path.name or Path(path).drive:
            raise ValueError(f"names must be paths within a folder, not {str(path)!r}")
    stems = [str(path.with_suffix("")) for path in paths]
    uses, taken = Counter(map(key, stems)), set()
    for i, path in enumerate(paths):
        if uses[key(stems[i])] > 1:
            stems[i], number = str(path), 1
            while key(stems[i]) in taken or key(stems[i]) in uses:
                stems[i] = f"{path}~{(number := number + 1)}"
            taken.add(key(stems[i]))
    return stems


def with_tiffs(masks: PhotoFiles, photos: Sequence[Any]) -> PhotoFiles:
    """Make the mask of each TIFF a TIFF."""
    pairs = zip(masks.paths, photos, strict=True)
    return masks._replace(paths=[p.with_suffix(".tif") if is_tiff(f) else p for p, f in pairs])


def _write_mask(guard: Guard, path: Path, prediction: Prediction) -> None:
    if is_tiff(path):
        write_tiff_mask(guard, path, prediction.mask, prediction.classes, prediction.photo)
    else:
        guard.write_mask(path, prediction.mask, prediction.classes)


MASKS: PhotoWriter = PhotoWriter("mask", "{}.png", _write_mask, needs_photos=False)
