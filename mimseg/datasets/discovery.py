"""Finding the photos in a folder, and matching annotation files and masks to them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PureWindowsPath

from ..io.class_lists import (
    ClassList,
    class_list_of,
    find_class_list,
    read_class_list,
)
from ..io.files import IMAGE_SUFFIXES, find_files, read_all
from ..io.formats import SUFFIXES, Context, Format, LabelFile, identify, yolo
from ..io.formats.class_folders import is_generic
from ..io.formats.mask_pictures import MaskFile, read_mask_files
from ..io.images import Source
from ..io.index import PhotoIndex, looks_like_photo
from ..io.origin import generated
from ..io.shapes import Annotation
from ..io.text import reading
from ..runtime.files import PathLike
from .mask_names import known_mask, match_masks
from .pictures import sort_pictures


@dataclass
class Found:
    """What a folder holds. Annotations and masks are keyed by the position of their photo."""

    photos: PhotoIndex
    sources: list[Source]  # the file of each photo, or its bytes if an annotation embeds it
    others: list[Path]  # the files that are no pictures, and might hold labels
    extras: list[Path]  # previews and the like, which an annotation tool wrote
    generated: set[Path]  # mimseg's own unedited output
    files: set[Path]  # all that were used, which no output may replace
    given_classes: PathLike | Sequence[str] | None
    annotations: dict[int, list[Annotation]] = field(default_factory=lambda: defaultdict(list))
    masks: dict[int, list[MaskFile]] = field(default_factory=lambda: defaultdict(list))
    classes: list[str] = field(default_factory=list)  # those that the files declare, in order
    unnamed: list[str] = field(default_factory=list)  # those of masks that have no class list
    numbered: list[str | None] = field(default_factory=list)  # the user's own class list
    kinds: dict[Path, Format | None] = field(default_factory=dict)  # of each file inspected so far

    def class_list(self, folder: Path, top: Path) -> ClassList | None:
        """Read the class list that was given, or else the nearest from `folder` up to `top`."""
        if (given := self.given_classes) is not None and not isinstance(given, str | os.PathLike):
            return ClassList.of(given) if len(given) else None
        # Tools put the list beside the folder of masks, and beside the folders of the splits.
        places = [place for place in (folder, *folder.parents) if place.is_relative_to(top)]
        above = list(top.parents[: int(top != self.photos.root)])
        outermost = (above or [top])[0]
        places += above + [outermost.parent] * is_generic(outermost.name)
        path = Path(given) if given else next(filter(None, map(find_class_list, places)), None)
        if path is None:
            return None
        self.files.add(path)
        return read_class_list(path)


def discover(
    root: Path,
    annotations: Path | bool,
    classes: PathLike | Sequence[str] | None,
    skip_missing: bool,
    n_jobs: int | None,
) -> Found:
    """Find the photos under `root`, and read their annotations; see `load_dataset`."""
    named = annotations if isinstance(annotations, Path) else None
    if named is not None and not named.exists():
        raise FileNotFoundError(f"{named}: no such file or folder")
    place = named or root
    is_folder = named is None or named.is_dir()
    top = place if is_folder else place.parent
    paths, others = _list_files(root)
    files = others if is_folder else [place]  # those that may hold annotations
    if is_folder and place != root:
        more, files = _list_files(place)
        paths = list(dict.fromkeys(paths + more))
    pictures = sort_pictures(paths, root, named if is_folder else None)

    start = len(os.path.join(root, ""))  # noqa: PTH118  (far quicker than Path.relative_to)
    names = [str(path)[start:].replace(os.sep, "/") for path in pictures.photos]
    own = pictures.generated | generated({*others, *files})
    used = {*pictures.photos, *pictures.masks}
    found = Found(
        PhotoIndex(names, root), [*pictures.photos], others, pictures.extras, own, used, classes
    )
    class_file = Path(classes) if isinstance(classes, str | os.PathLike) else None
    if classes is not None and (listed := found.class_list(root, root)):
        found.numbered = listed.for_masks
        found.classes += filter(None, listed.names) if listed.objects_only else ()
    if not annotations:
        return found

    near = partial(found.class_list, top=top)
    context = Context(
        found.photos, folders=(root, top), class_list_near=near, class_file=class_file
    )
    candidates = [path for path in files if named or path not in own]
    groups = read_all(
        lambda path: _read_file(LabelFile(path, not is_folder), context, found),
        candidates,
        "annotations",
        1,
    )
    read = [annotation for group in groups for annotation in group]
    _add_embedded(found, read, top)
    found.files.update(annotation.source for annotation in read)

    wanted = [path for path in pictures.masks if place == root or path.is_relative_to(place)]
    masks = {p: i for p, i in match_masks(wanted, found.photos).items() if i is not None}
    missing = [(str(path), path.stem) for path in wanted if path not in masks]
    for annotation in read:
        if (photo := _photo_of(annotation, found.photos)) is None:
            missing.append((str(annotation.source), annotation.reference))
        else:
            found.annotations[photo].append(annotation)
    if missing and not skip_missing:
        raise ValueError(
            f"Annotations name photos that are not in {root}:"
            f"{found.photos.describe_missing(missing)}\n"
            "Add the photos, or pass over them with skip_missing=True (--skip-missing)."
        )
    _read_masks(found, masks, top, n_jobs)
    found.classes += [name for group in groups if group for name in group[0].classes]
    if not found.numbered:  # so that YOLO labels are written with the numbers that they came with
        lists = (a.classes for a in read if a.format == yolo.FORMAT.name and a.classes)
        found.numbered = ClassList([*next(lists, ())], objects_only=True).for_masks
    return found


def _list_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the pictures under a folder, and the other files that may hold labels."""
    files: tuple[list[Path], list[Path]] = [], []
    for path in find_files(folder, IMAGE_SUFFIXES | SUFFIXES):
        if not path.name.startswith("~$"):  # the lock of a file that is open in Excel
            files[path.suffix.lower() not in IMAGE_SUFFIXES].append(path)
    return files


def _read_file(file: LabelFile, context: Context, found: Found) -> list[Annotation]:
    """Return the annotations in a file, which has none if it holds something else."""
    with reading(file.path):
        kind = found.kinds[file.path] = identify(file)
        annotations = kind.read(file, context) if kind and kind.read else []
    for annotation in annotations:
        if annotation.embedded and _photo_of(annotation, context.photos) is not None:
            annotation.embedded = None  # there is no need to hold a second copy in memory
    return annotations


def _photo_of(annotation: Annotation, photos: PhotoIndex) -> int | None:
    source = annotation.source
    with reading(source):
        if not annotation.sidecar:
            return photos.find_near(annotation.reference, source)
        # A photo and its annotation are often renamed together, leaving the old name inside.
        same_name = PureWindowsPath(annotation.reference).stem.casefold() == source.stem.casefold()
        photo = None if same_name else photos.find_near(source.stem, source)
        if photo is None or photos.candidates(source.stem)[1] < 2:
            photo = photos.find_near(annotation.reference, source)
        return photo


def _add_embedded(found: Found, annotations: list[Annotation], top: Path) -> None:
    """Add the photos that exist only inside labelme files."""
    names = found.photos.names.copy()
    for annotation in annotations:
        if annotation.embedded:
            suffix = Path(annotation.reference).suffix
            name = annotation.source.relative_to(top)
            name = name.with_suffix(suffix if looks_like_photo(f"a{suffix}") else ".jpg")
            annotation.reference = name.as_posix()
            names.append(annotation.reference)
            found.sources.append(annotation.embedded)
    if len(names) > len(found.photos.names):
        found.photos = PhotoIndex(names, found.photos.root)


def _read_masks(found: Found, masks: dict[Path, int], top: Path, n_jobs: int | None) -> None:
    """Read masks in groups that share a class list, since a group decides what its values mean."""
    lists: dict[Path, ClassList | None] = {}
    for path in masks:
        if path.parent not in lists:
            lists[path.parent] = found.class_list(path.parent, top) or _implied_classes(path)
    keys = {folder: repr(listed) for folder, listed in lists.items()}
    groups = defaultdict(list)
    for path in masks:
        groups[keys[path.parent]].append(path)
    for paths in groups.values():
        files, names = read_mask_files(paths, listed := lists[paths[0].parent], n_jobs)
        found.classes += names
        found.numbered = found.numbered or (listed.names if listed else [])
        found.unnamed += [] if listed else names
        for file in files:
            found.masks[masks[file.path]].append(file)


def _implied_classes(mask: Path) -> ClassList | None:
    """Return the classes of a mask that has no list near it, if its stamp or name tells them."""
    if path := class_list_of(mask):
        return read_class_list(path)
    standard = known_mask(mask)[1]
    return ClassList.of(standard) if standard else None
