"""Cleaning class names, and checking tags that are given as Python objects."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from .limits import check_classes

Tags = tuple[str, ...] | None

BACKGROUND = "background"

_UNWRITABLE = re.compile("[\\x00-\\x1f\\x7f-\\x9f\\ud800-\\udfff]")


def clean_name(name: object) -> str:
    """Trim a class name, and write its spaces and accents in one way."""
    return _clean(str(name))


@lru_cache(1 << 14)
def _clean(name: str) -> str:
    name = " ".join(name.strip("\0").split())
    return unicodedata.normalize("NFC", _UNWRITABLE.sub("\ufffd", name))


def name_key(name: object) -> str:
    """Return the key by which class names are compared, so that ``Sky`` matches `` sky``."""
    return clean_name(name).casefold()


def is_background(name: object) -> bool:
    """Tell whether a class is the background, in any letter case."""
    return name_key(name) == BACKGROUND


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each `name_key` to its commonest spelling; lower case wins a tie."""
    counts = Counter(map(clean_name, names))
    return {name_key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}


def clean_tags(tags: Iterable[Any] | None, n_images: int) -> list[Tags]:
    """Check tags, and give each class one spelling.

    Parameters
    ----------
    tags : sequence or None
        For each image, a collection of class names, one name, or None where nothing is known.
        An empty collection says that no tagged class is there.
    n_images : int
        The number of entries that `tags` must have.

    Returns
    -------
    list of (tuple of str or None)
        The sorted names of each image.

    Examples
    --------
    >>> from mimseg.io import clean_tags
    >>> clean_tags([["Sky", "cat"], " sky", None], 3)
    [('cat', 'sky'), ('sky',), None]
    """
    if tags is None:
        return [None] * n_images
    if isinstance(tags, str | bytes | Mapping | set) or not isinstance(tags, Iterable):
        raise ValueError(
            "tags must be a sequence with the class names of each image, such as "
            f"[['cat', 'grass'], ['dog']], not {type(tags).__name__}"
        )
    entries = list(tags)
    if len(entries) != n_images:
        raise ValueError(f"tags has {len(entries)} entries, but there are {n_images} images")
    rows = [_names(entry, f"tags[{i}]") for i, entry in enumerate(entries)]
    spelling = spellings(name for row in rows for name in row or ())
    check_classes(len(spelling))
    return [
        None if row is None else tuple(sorted({spelling[name_key(name)] for name in row}))
        for row in rows
    ]


def _names(entry: Any, where: str) -> list[str] | None:
    if entry is None or (isinstance(entry, float) and np.isnan(entry)):  # pandas' empty cell
        return None
    if isinstance(entry, str) and ("," in entry or ";" in entry):
        raise ValueError(
            f"{where} is {entry!r}: split it into a list of names, or write [{entry!r}] for one"
        )
    if isinstance(entry, Mapping):
        entry = [name for name, present in entry.items() if present]
    names = [entry] if isinstance(entry, str | bytes) or not np.iterable(entry) else list(entry)
    flags = [name for name in names if not isinstance(name, str)]
    if any(isinstance(name, bool) or not isinstance(name, Integral) for name in flags):
        raise ValueError(f"{where} must hold class names, not {entry!r}")
    if len(set(flags)) < len(flags) and set(flags) <= {0, 1}:
        raise ValueError(f"{where} looks like a row of 0/1 flags: give the names of its classes")
    return [clean_name(name) for name in names if clean_name(name)]
