"""Masks as pictures, whose pixels hold class indices, grey levels or colours.

One file cannot tell what its values mean: 255 may be void, or the object in a two-class mask. So
that is decided for all the masks that share a class list.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..class_lists import ClassList
from ..files import read_all
from ..images import open_image, read_image
from ..limits import MAX_CLASSES, check_classes
from ..masks import pack_colours, palette, read_values, relabel, runs, values_in
from ..tags import BACKGROUND
from .base import Format

_COLOUR = 1 << 24  # added to a packed colour, to keep it apart from the indices
_VOID_VALUES: dict[int, str | None] = {255: None, 65535: None}

# The class of each stored value, and the classes in order. None is void.
Meaning = tuple[dict[int, str | None], list[str | None]]


@dataclass
class MaskFile:
    """One mask picture, and the class of each value in it; other values are void."""

    path: Path
    size: tuple[int, int]
    names: dict[int, str]

    def read(self, indices: dict[int, int]) -> np.ndarray:
        """Return the mask, with each stored value replaced by its entry in `indices`."""
        return relabel(_stored(self.path), indices)


def looks_like_mask(path: Path) -> bool:
    """Tell a picture of flat regions from a photo."""
    try:
        if _is_jpeg(path):
            return _black_and_white(read_image(path, 512).max(axis=2))
        values = _stored(path).ravel()
    except ValueError, OSError:
        return path.suffix.lower() == ".png"  # a damaged mask, which the reader will name
    return len(runs(values)[0]) < len(values) / 4 or len(values_in(values)) <= 16


def has_few_values(path: Path) -> bool:
    """Tell whether a picture is surely no photo, since it has only a few values or colours."""
    if _is_jpeg(path):
        return False
    with suppress(ValueError, OSError), open_image(path) as image:
        return image.mode not in ("I;16", "F") and image.getcolors(32) is not None
    return False


def read_mask_files(
    paths: Sequence[Path], listed: ClassList | None, n_jobs: int | None = -1
) -> tuple[list[MaskFile], list[str]]:
    """Scan masks; return them, and their classes in the order of their indices."""

    def scan(path: Path) -> tuple[tuple[int, int], list[int]]:
        stored = _stored(path)
        if len(values := values_in(stored)) > MAX_CLASSES:
            raise ValueError(f"{path}: has {len(values):,} colours, so it is not a mask")
        return stored.shape, values.tolist()

    scans = read_all(scan, paths, "masks", n_jobs)
    found = {value for _, values in scans for value in values}
    meaning, classes = _meaning(found, listed, _has_own_palette(paths[0]))
    check_classes(len(classes))
    files = []
    for path, (size, values) in zip(paths, scans, strict=True):
        if odd := [value for value in values if value not in meaning]:
            what = f"colour {_hex(odd[0])}" if odd[0] >= _COLOUR else f"value {odd[0]}"
            raise ValueError(
                f"{path}: holds the {what}, which is not in the list of {len(classes)} classes. "
                "A mask must be saved without smoothing, and the list must name every class."
            )
        names = {value: meaning[value] for value in values}
        files.append(MaskFile(path, size, {v: n for v, n in names.items() if n}))
    return files, [name for name in classes if name]


def _hex(value: int) -> str:
    return f"#{value - _COLOUR:06x}"


def _is_jpeg(path: Path) -> bool:
    return path.suffix.lower() in (".jpg", ".jpeg")


def _has_own_palette(path: Path) -> bool:
    """Tell whether a mask has mimseg's palette, in which 255 is always void."""
    with open_image(path) as image:
        return image.mode == "P" and (image.getpalette() or [])[:6] == palette(2).ravel().tolist()


def _black_and_white(values: np.ndarray) -> bool:
    return bool(((values > 40) & (values < 215)).mean() < 0.05)


def _stored(path: Path) -> np.ndarray:
    """Return indices, or packed colours plus `_COLOUR`."""
    values = read_values(path)
    if values.dtype.kind == "f":
        raise ValueError(f"{path}: holds fractions, where a mask holds class indices")
    if values.ndim == 3:
        if not (values == values[..., :1]).all() and not _is_jpeg(path):
            return pack_colours(values) + _COLOUR
        values = values.max(axis=2)
    levels = values_in(values)
    # Black and white with smoothed edges has many levels on few pixels, some nearly white.
    smoothed = len(levels) > 8 and levels[-1] == 255 and levels[-2] > 215
    smoothed = smoothed and values.dtype == np.uint8 and not _has_own_palette(path)
    if (smoothed or _is_jpeg(path)) and _black_and_white(values) and not 0 < levels[-1] < 215:
        return (values > 127) * np.uint8(255)
    if _is_jpeg(path):
        raise ValueError(f"{path}: JPEG blurs class values, so save masks as PNG")
    return values


def _meaning(found: set[int], listed: ClassList | None, own_palette: bool) -> Meaning:
    """Decide what the values that were `found` in a group of masks stand for."""
    lit = set() if own_palette and found <= {0, 255} else found - {0}
    if listed is None:
        return _meaning_without_list(found, lit)
    names, colours = listed.names, listed.colours
    if _is_binary(lit) and len(names) <= 2 and not (colours or own_palette):
        names = names if len(names) == 2 else [BACKGROUND, *names]
        return {0: names[0], min(lit): names[1]}, names
    meaning = _VOID_VALUES | dict(enumerate(names))
    if not colours:  # a paint program may save one of mimseg's masks without its palette
        own = zip(pack_colours(palette(len(names))).tolist(), names, strict=True)
        colours = {0: None, **dict(own)}
    else:  # `_stored` gives grey levels for a mask whose colours are all grey
        greys = {c & 255: name for c, name in colours.items() if c == (c & 255) * 0x010101}
        meaning |= greys if max(found) >= _COLOUR or found <= set(greys) else {}
    return meaning | {colour + _COLOUR: name for colour, name in colours.items()}, names


def _meaning_without_list(found: set[int], lit: set[int]) -> Meaning:
    """Take 0 or black for the background, and name the other classes by their value or colour."""
    meaning: dict[int, str | None]
    if _is_binary(lit):
        meaning = {0: BACKGROUND, min(lit): "object"}
    elif max(found) >= _COLOUR:
        hexes = {v: _hex(v if v >= _COLOUR else v * 0x010101 + _COLOUR) for v in sorted(found)}
        meaning = {v: BACKGROUND if name == "#000000" else name for v, name in hexes.items()}
    elif lit and min(lit) >= 32 and max(lit) <= 255 and len(lit) <= 8:
        # Grey levels that were chosen to be visible, such as 0, 128 and 255, are not indices.
        meaning = {0: BACKGROUND, **{value: str(value) for value in sorted(lit)}}
    else:
        check_classes(n_classes := 1 + max(found - _VOID_VALUES.keys(), default=0))
        meaning = {0: BACKGROUND, **{value: str(value) for value in range(1, n_classes)}}
    return _VOID_VALUES | meaning, list(dict.fromkeys(meaning.values()))


def _is_binary(lit: set[int]) -> bool:
    return lit in ({1}, {255}, {65535})


FORMAT: Format = Format("mask files")
