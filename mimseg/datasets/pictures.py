"""Sorting the pictures in a folder into photos, masks and the rest."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..io import find_images
from ..io.formats import FORMATS
from ..io.formats.class_folders import is_generic, names_photos, split_in
from ..io.formats.mask_pictures import has_few_values, looks_like_mask
from ..io.images import open_image
from ..io.index import PhotoIndex
from ..io.origin import COLOUR_MASK, PHOTO_COPY, generated, is_output_folder, read_origin
from ..runtime.files import PathLike
from .mask_names import MASK_ENDING, OBJECT_ENDING, photo_name

_MASK_FOLDER = re.compile(r"mask|label|annot|truth|seg|(?<![a-z])(gt|ann)(?![a-z])", re.I)
_NEVER_A_CLASS = re.compile("masks|annotations|truth|^gt$", re.I)  # among drawings or icons
_DARK = 32  # a picture with no brighter value holds indices, and is not meant to be looked at
# Other views of the same photos, if their files have the photos' names.
_LAYER_FOLDER = re.compile(r".*visuali[sz]ations?|overlays|depth|normals|instances|panoptic", re.I)

Folders = dict[Path, list[Path]]  # the pictures in each folder


@dataclass
class Pictures:
    """The pictures in a folder, by their role. Other views of a photo, such as depth, have none."""

    photos: list[Path] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    extras: list[Path] = field(default_factory=list)  # previews and the like, by a format's marks
    generated: set[Path] = field(default_factory=set)  # mimseg's own unedited output


def find_photos(folder: PathLike) -> list[Path]:
    """List the photos in a folder, leaving out masks and whatever mimseg wrote there.

    Parameters
    ----------
    folder : path
        Searched with the folders inside it.

    Returns
    -------
    list of Path
        In the order of a file browser, as in `load_dataset`.
    """
    return sort_pictures(find_images(folder), Path(folder), None).photos


def sort_pictures(pictures: Sequence[Path], root: Path, named: Path | None) -> Pictures:
    """Sort the pictures under `root`, and under `named`, a folder that was given as annotations."""
    result = Pictures(generated=generated(pictures))
    folders: Folders = defaultdict(list)
    for path in pictures:
        if path not in result.generated:
            folders[path.parent].append(path)

    # First come the pictures that a format knows by their names, then the rest by their folders.
    for folder, paths in folders.items():
        top = root if folder.is_relative_to(root) and folder != named else named or root
        prefix = "".join(f"{part}/" for part in folder.relative_to(top).parts)
        paths[:] = [path for path in paths if not _sort_by_marks(path, prefix, result)]
    layout = _Layout({folder: paths for folder, paths in folders.items() if paths}, root, named)
    for folder, paths in layout.folders.items():
        paths = [path for path in paths if not layout.is_mask_by_name(path, OBJECT_ENDING)]
        if layout.is_layer(folder, paths):
            continue
        holds_masks, inside = layout.holds_masks(folder, paths), folder.is_relative_to(root)
        for path in paths:
            if holds_masks or layout.is_mask_by_name(path, MASK_ENDING):
                result.masks.append(path)
            elif inside:
                result.photos.append(path)
    _add_own(result, root, named)
    order = {path: i for i, path in enumerate(pictures)}
    result.photos.sort(key=order.__getitem__)
    result.masks.sort(key=order.__getitem__)
    return result


def _add_own(result: Pictures, root: Path, named: Path | None) -> None:
    """Add the masks that mimseg wrote if they were asked for, and its copies of absent photos."""
    kinds = defaultdict(list)
    for path in sorted(result.generated):
        if (not result.photos or (named and path.suffix in (".png", ".tif"))) and (
            own := read_origin(path)
        ):
            kinds[own.kind].append(path)
    for kind in ("mask", COLOUR_MASK) if named else ():
        if masks := [path for path in kinds[kind] if named and path.is_relative_to(named)]:
            result.masks += masks
            break
    if not result.photos:
        result.photos = [path for path in kinds[PHOTO_COPY] if path.is_relative_to(root)]


def _sort_by_marks(path: Path, prefix: str, result: Pictures) -> bool:
    """Add a picture to the masks or extras if a format knows its name; tell whether one did."""
    for kind in FORMATS:
        if kind.extras and kind.extras.search(prefix + path.name):
            result.extras.append(path)
            return True
        if prefix and kind.match_mask and kind.match_mask(path):
            result.masks.append(path)
            return True
    return False


class _Layout:
    """Tells what each folder of pictures holds.

    A folder's name is never enough, since "mask" and "normals" may be classes of photos. Its
    pictures, their names and the folders beside it decide.
    """

    def __init__(self, folders: Folders, root: Path, named: Path | None) -> None:
        self.folders, self._root, self._named = folders, root, named
        # The folders that are named like masks, and whose pictures have flat regions.
        self._flat = {
            folder
            for folder, paths in folders.items()
            if self._named_for_masks(folder) and looks_like_mask(paths[0])
        }
        # A view is a folder named like a layer. This maps "depth/town" to its view, "depth".
        self._views = {
            folder: above
            for folder in folders
            for above in self._ancestors(folder)
            if _LAYER_FOLDER.fullmatch(above.name) and above != named
        }
        # The rest surely hold photos.
        others = folders.keys() - self._flat - self._views.keys()
        self._plain = [folder for folder in others if folder.is_relative_to(root)]
        # For each folder, the names of its subfolders that lead to such photos.
        self._children: dict[Path, set[str]] = defaultdict(set)
        for above in (above for folder in self._plain for above in self._ancestors(folder)):
            self._children[above.parent].add(above.name)
        self._mask_parents = {folder.parent for folder in self._flat - self._views.keys()}
        self._classes = {view.name for view in set(self._views.values()) if self._is_class(view)}

    def is_layer(self, folder: Path, paths: list[Path]) -> bool:
        """Tell whether a folder holds other views of the photos, such as their depth."""
        view = self._views.get(folder)
        if not view or view.name in self._classes:
            return False
        if not folder.is_relative_to(self._root):
            return True
        paired = self._count_paired(paths)
        if paired and not (paired == len(paths) and self._is_among_layers(view)):
            warnings.warn(
                f"The pictures in {view.name!r} have the names of photos, so they are left out as "
                "other views of those. If they are photos too, rename the folder.",
                stacklevel=2,
            )
        return paired > 0

    def holds_masks(self, folder: Path, paths: list[Path]) -> bool:
        """Tell whether all the pictures in a folder are masks."""
        if folder not in self._flat:
            return False
        if not folder.is_relative_to(self._root):
            return True
        paired, beside = self._count_paired(paths), self._ordinary_beside(folder)
        if beside and not self._is_given(folder):  # it may be a class, as "label" beside "arrow"
            if len(beside) > 1 and self._photos_are_flat:
                return False
            if self._resembles_photos(paths[0]):
                if paired == len(paths) and len(beside) == 1:
                    warnings.warn(
                        f"The pictures in {folder.name!r} are taken for photos, since they look "
                        "like the others. If they are masks, give their folder as annotations= "
                        "(--annotations).",
                        stacklevel=2,
                    )
                return False
        # Masks whose names match no photo are reported later, and must not pass for photos.
        return paired > 0 or self._surely_masks(paths)

    def is_mask_by_name(self, path: Path, ending: re.Pattern[str]) -> bool:
        """Tell whether a picture looks like a mask, and is named like one by its ending."""
        stem, found = ending.subn("", path.stem)
        if not found:
            return False
        if self._photos.candidates(stem)[0]:
            return looks_like_mask(path)
        return ending is MASK_ENDING and self._surely_masks([path])

    @cached_property
    def _photos(self) -> PhotoIndex:
        classes = [folder for folder, view in self._views.items() if view.name in self._classes]
        homes = self._plain + [folder for folder in classes if folder not in self._flat]
        return PhotoIndex([path.name for folder in homes for path in self.folders[folder]])

    @cached_property
    def _photos_are_flat(self) -> bool:
        return all(looks_like_mask(self.folders[folder][0]) for folder in self._plain)

    @cached_property
    def _photo_mode(self) -> str:
        return _colours(self.folders[min(self._plain)][0])[0]

    def _ancestors(self, folder: Path) -> list[Path]:
        """Return a folder and those above it, up to but without the one that the user gave."""
        top = self._root if folder.is_relative_to(self._root) else self._named or self._root
        return [folder, *folder.parents][: len(folder.relative_to(top).parts)]

    def _is_given(self, folder: Path) -> bool:
        named = self._named
        return bool(named and folder.is_relative_to(named) and not self._root.is_relative_to(named))

    def _named_for_masks(self, folder: Path) -> bool:
        above = self._ancestors(folder)
        marked = any(_MASK_FOLDER.search(f.name) or is_output_folder(f) for f in above)
        return marked or self._is_given(folder)

    def _count_paired(self, paths: list[Path]) -> int:
        """Count the pictures that are named after a photo."""
        return sum(bool(self._photos.candidates(photo_name(p, self._photos))[0]) for p in paths)

    def _surely_masks(self, paths: list[Path]) -> bool:
        return all(map(has_few_values, paths[:3])) and not self._photos_are_flat

    def _resembles_photos(self, path: Path) -> bool:
        """Tell whether a flat picture is an icon among icons, or a photo with a plain backdrop."""
        mode, colours = _colours(path)
        if mode != self._photo_mode:
            return False
        if colours is None:
            return True
        indices = max(colours, default=0) < _DARK
        return self._photos_are_flat and not (indices or _NEVER_A_CLASS.search(path.parent.name))

    def _ordinary_beside(self, folder: Path) -> set[str]:
        return {name for name in self._children[folder.parent] if not is_generic(name)}

    def _is_among_layers(self, view: Path) -> bool:
        """Tell whether a folder lies beside the only folder of photos, such as "rgb"."""
        beside = self._children[view.parent]
        if len(beside) == 1 and view.parent in self._mask_parents:
            return True
        return bool(beside) and all(map(names_photos, beside))

    def _is_class(self, view: Path) -> bool:
        """Tell "normals" beside "tumours", which is a class, from "normals" beside "rgb"."""
        beside = self._children[view.parent]
        among_photos = any(is_generic(name) and not split_in(name) for name in beside)
        if not beside or among_photos or self._is_among_layers(view):
            return False
        first = next(paths[0] for f, paths in self.folders.items() if self._views.get(f) == view)
        return _colours(first)[0] not in {"I;16", "F"} - {self._photo_mode}  # as depth is stored


def _colours(path: Path) -> tuple[str, list[int] | None]:
    """Return a picture's mode, and the brightness of its colours if it has at most 256."""
    with suppress(ValueError, OSError), open_image(path) as image:  # damage is reported later
        # JPEG adds colours to any picture, so they tell nothing.
        colours = image.convert("RGB").getcolors(256) if image.format != "JPEG" else []
        return image.mode, None if colours is None else [int(np.max(rgb)) for _, rgb in colours]
    return "", []


def unnamed_masks(photos: Sequence[Path]) -> list[Path]:
    """Return a picture from each folder that seems to hold masks of the photos in another."""
    folders: Folders = defaultdict(list)
    for path in photos:
        folders[path.parent].append(path)
    flat = {f: paths for f, paths in folders.items() if all(map(has_few_values, paths[:3]))}
    rest = {path.stem for f, paths in folders.items() if f not in flat for path in paths}
    return [paths[0] for paths in flat.values() if all(path.stem in rest for path in paths)]
