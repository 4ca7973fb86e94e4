"""Masks in the formats that other tools open, in a folder that mirrors the photos' folder."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.files import PathLike
from ..runtime.progress_bars import progress
from ..runtime.threads import thread_map
from .formats import WRITERS
from .formats.writers import (
    FolderWriter,
    Job,
    PhotoFiles,
    PhotoWriter,
    Prediction,
    distinct_stems,
    with_tiffs,
)
from .guard import Guard
from .images import ImageFiles
from .instances import Instance, MasksWithObjects
from .mask_folder import MaskFolder
from .masks import check_mask
from .numbering import Numbering, number_classes
from .origin import read_origin
from .tags import is_background, name_key
from .tiff_masks import MaskRows

FORMATS = tuple(WRITERS)


def export(
    folder: PathLike,
    names: Sequence[str],
    masks: Sequence[np.ndarray],
    classes: Sequence[str],
    *,
    images: Sequence[Any] | None = None,
    formats: Collection[str] = ("masks",),
    instances: Sequence[Sequence[Instance]] | None = None,
    coco_ids: PathLike | None = None,
    overwrite: bool = False,
    n_jobs: int | None = -1,
) -> None:
    """Write masks to a folder, in any of the formats that other tools open.

    Parameters
    ----------
    folder : path
        Made if it is missing. Earlier results for other photos stay in it.
    names : sequence of str
        Each photo's path within its own folder, as in `Dataset.names`. The output mirrors these.
    masks : sequence of ndarray of shape (H, W)
        Indices into `classes`, or `VOID`. Only one for each thread is held in memory.
    classes : sequence of str
        The written masks keep this order.
    images : sequence of paths or arrays, optional
        The photos. Overlays, labelme and YOLO need them. With them, the mask of another photo of
        the same name is never replaced, so give them whenever you have them.
    formats : collection of str, default masks only
        Out of "masks", "overlays", "areas", "coco", "labelme", "yolo", "yolo-boxes", "cvat",
        "cvat-masks" and "label-studio".
    instances : sequence of sequences of Instance, optional
        Each photo's objects, for all formats but masks and overlays. ``model.masks_`` and the
        result of ``predict`` bring their own. In other masks, every connected region is an object
        with the score 1, however small.
    coco_ids : path, optional
        Your COCO file of these photos, whose image and category ids the format "coco" keeps. By
        default, any that lies with `images`; without one, ids count from 1.
    overwrite : bool, default False
        Whether to replace files that mimseg did not write, or that were changed since.
    n_jobs : int, default -1
        The number of threads; -1 is one for each core.

    Raises
    ------
    FileExistsError
        If a file would be lost. See `Guard` for the rules.

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.io import export, read_mask
    >>> mask = np.array([[0, 0, 1], [0, 1, 1]])
    >>> export("masks", ["trip/a.jpg"], [mask], ["sky", "sea"], formats=["masks", "areas"])
    >>> read_mask("masks/trip/a.png").tolist()
    [[0, 0, 1], [0, 1, 1]]
    """
    guard, classes = Guard(overwrite=overwrite), list(classes)
    exporter = Exporter(
        folder,
        names,
        images,
        formats,
        classes=classes,
        coco_ids=coco_ids,
        guard=guard,
        n_jobs=n_jobs,
    )
    exporter.write(masks, classes, instances=instances, n_jobs=n_jobs)


class Exporter:
    """`export` in two steps. Make one before the long work: it raises if a file would be lost.

    Parameters
    ----------
    folder, names, images, formats, coco_ids, n_jobs
        As for `export`.
    classes : sequence of str, optional
        If known already, they are checked against the masks that are in the folder.
    tiffs : bool, default False
        Whether the mask of a TIFF is a TIFF, with its georeferencing. It may then be given as the
        result of ``predict_rows``, if no other format is written.
    guard : Guard, optional
        The one that guards the command's other outputs, and knows its inputs.

    Attributes
    ----------
    files : dict of str to list of Path
        For each format that has a file for each photo, those files.
    """

    def __init__(
        self,
        folder: PathLike,
        names: Sequence[str],
        images: Sequence[Any] | None = None,
        formats: Collection[str] = ("masks",),
        *,
        classes: Sequence[str | None] | None = None,
        coco_ids: PathLike | None = None,
        tiffs: bool = False,
        guard: Guard | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        formats = {formats} if isinstance(formats, str) else set(formats)
        if unknown := formats - set(FORMATS):
            raise ValueError(f"formats must be among {', '.join(FORMATS)}, not {unknown.pop()!r}")
        if images is not None and len(images) != len(names):
            raise ValueError(f"there are {len(names)} names, but {len(images)} images")
        self.folder, self.names, self.guard = Path(folder), list(map(str, names)), guard or Guard()
        self._photos: Any = images.paths if isinstance(images, ImageFiles) else images
        stems, uses = distinct_stems(self.names), Counter(self.names)
        # The tables know photos by name, so a name that is given twice becomes that of its mask.
        self.names = [s if uses[n] > 1 else n for n, s in zip(self.names, stems, strict=True)]
        self.guard.protect(filter(None, [coco_ids]))
        job = Job(self.folder, self.names, stems, self._photos, self.guard.inputs, coco_ids)
        self.files: dict[str, list[Path]] = {}
        self._per_photo: list[PhotoFiles] = []
        self._tables: list[tuple[FolderWriter, list[Path]]] = []
        for name in filter(formats.__contains__, FORMATS):
            if isinstance(writer := WRITERS[name], PhotoWriter):
                groups: Sequence[PhotoFiles] = [writer.files(job)]
                if tiffs and name == "masks" and self._photos is not None:
                    groups = [with_tiffs(groups[0], self._photos)]
            else:
                table, paths = writer(job), [self.folder / file for file in writer.names]
                self.guard.reserve(paths, table.kind, recognise=table.recognise)
                self._tables.append((table, paths))
                groups = table.per_photo
            for files in groups:
                if files.needs_photos and images is None:
                    raise ValueError(f"the format {name!r} needs the photos: pass images=")
                self.guard.reserve(
                    files.paths, files.kind, photos=self._photos, names=self.names, n_jobs=n_jobs
                )
                self._per_photo.append(files)
                self.files.setdefault(name, files.paths)
        masks = self.files.get("masks")
        self._masks = None if masks is None else MaskFolder(self.folder, masks, self.guard, classes)

    def numbered(
        self, classes: Iterable[str], listed: Sequence[str | None] = ()
    ) -> list[str | None]:
        """Return ``number_classes(classes, listed)``, or raise if that would misname other labels.

        Without a list, earlier masks of these classes that stay in the folder set the numbers.
        """
        classes = [str(name) for name in classes]
        values = number_classes(classes, listed)
        in_use = self._masks.in_use() if self._masks and not listed else ()
        if in_use and {*map(name_key, filter(None, in_use))} <= {*map(name_key, values)}:
            values = number_classes(classes, in_use)
        if self._masks:
            self._masks.check(values)
        self._check(Numbering(classes, values))
        return values

    def write(
        self,
        masks: Sequence[np.ndarray],
        classes: Iterable[str],
        *,
        instances: Sequence[Sequence[Instance]] | None = None,
        numbered: Sequence[str | None] | None = None,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        """Write the files. The arguments are those of `export`; `verbose` shows progress.

        `numbered`, from the method of that name, renumbers the classes in the written files.
        """
        for what, given in (("masks", masks), ("lists of instances", instances)):
            if given is not None and len(given) != len(self.names):
                raise ValueError(f"there are {len(self.names)} names, but {len(given)} {what}")
        names = [str(name) for name in classes]
        if instances is None and isinstance(masks, MasksWithObjects):
            instances = masks.instances(names)
        numbering = Numbering(names, names if numbered is None else list(numbered))

        def write_photo(i: int) -> list[Any]:
            mask: Any = masks[i]
            if isinstance(mask, MaskRows):
                mask = mask.map(numbering.renumber)
            else:
                mask = numbering.renumber(check_mask(mask, len(names), f"masks[{i}]"))
            photo = None if self._photos is None else self._photos[i]
            prediction = Prediction(self.names[i], photo, mask, numbering)
            if instances is not None:
                prediction.find_objects = partial(_checked, instances, i, mask.shape, names)
            for files in self._per_photo:
                files.write(self.guard, files.paths[i], prediction)
            advance()
            return [table.summarise(prediction) for table, _ in self._tables]

        with self.guard.lock(self.folder):
            # Another run, or the user, may have written here during the long work.
            self.guard.check(path for files in self._per_photo for path in files.paths)
            self.guard.check(path for _, paths in self._tables for path in paths)
            self._check(numbering)
            with (
                self._masks.writing(numbering.values) if self._masks else nullcontext(),
                progress("writing", len(masks), verbose) as advance,
            ):
                summaries = thread_map(write_photo, range(len(masks)), n_jobs)
            for i, (table, paths) in enumerate(self._tables):
                by_name = {name: row[i] for name, row in zip(self.names, summaries, strict=True)}
                found = read_origin(paths[0])
                ours = found and found.kind == table.kind and found.state != "edited"
                contents = table.encode(by_name, numbering, paths[0] if ours else None)
                for path, data in zip(paths, contents, strict=True):
                    self.guard.write_bytes(path, data)

    def _check(self, numbering: Numbering) -> None:
        for table, _ in self._tables:
            table.check(numbering)


def _checked(
    instances: Sequence[Sequence[Instance]], i: int, size: tuple[int, ...], classes: list[str]
) -> list[Instance]:
    """Return a photo's objects, with their classes spelt as in the masks."""
    spelling = {name_key(name): name for name in classes}
    objects = [each for each in instances[i] if not is_background(each.name)]
    for each in objects:
        if name_key(each.name) not in spelling:
            raise ValueError(f"instances[{i}] has a {each.name!r}, which is not among the classes")
        if each.size != size:
            raise ValueError(f"instances[{i}] is of a photo of shape {each.size}, not {size}")
    return [replace(each, name=spelling[name_key(each.name)]) for each in objects]
