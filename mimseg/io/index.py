"""Which photo a name in a table or an annotation means.

A name is only ever looked up among the files that were found in the user's folders. It is never
opened as a path, so it cannot lead anywhere else.
"""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from .files import IMAGE_SUFFIXES, listing


class PhotoIndex:
    """Photos by name, whatever the letter case, path separator or missing extension.

    Parameters
    ----------
    names : sequence of str
        Paths within `root`, with forward slashes.
    root : Path
    """

    def __init__(self, names: Sequence[str], root: Path = Path()) -> None:
        self.names = list(names)
        self.root = root.resolve()
        self._parts = [_split(name) for name in names]
        self._exact = {name: i for i, name in enumerate(names)}
        self._root_parts = _split(str(self.root))
        self._tables: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(3)]
        for i, parts in enumerate(self._parts):
            stem = _stem(parts[-1])
            for table, key in zip(self._tables, (parts[-1], stem, _number(stem)), strict=True):
                table[key].append(i)

    def candidates(self, reference: str) -> tuple[list[int], int]:
        """Return the photos with this file name, and how fully it is written, from 3 down to 0."""
        name = _split(reference)[-1]
        for level, key in enumerate((name, name, _number(name))):
            if key and key in self._tables[level]:
                return self._tables[level][key], 3 - level
        return [], 0

    def find(self, reference: str) -> int | None:
        """Find the photo whose folders agree with those in `reference`, as far as both go."""
        if (photo := self._exact.get(reference.replace("\\", "/"))) is not None:
            return photo
        folders, ranks = _split(reference)[:-1], {}
        for i in self.candidates(reference)[0]:
            own = self._parts[i][:-1]
            if (shared := _common_ending(folders, own)) == min(len(folders), len(own)):
                ranks[i] = shared, shared == len(own)
        return self._best(reference, ranks)

    def find_near(self, reference: str, source: Path) -> int | None:
        """Find the photo that the annotation file `source` means by `reference`.

        Annotations get moved and photos get converted, so any photo of that name will do, in
        any format. Among several, the one whose folders are most like the annotation's is meant.
        """
        *folders, name = _split(reference)
        found = self.candidates(name)[0] or self._tables[1].get(_stem(name), [])
        if len(found) < 2:
            return found[0] if found else None
        as_written = (source.parent / reference).as_posix().removeprefix(f"{self.root.as_posix()}/")
        if as_written in self._exact:
            return self._exact[as_written]
        home, root = _split(str(source.parent.resolve())), self._root_parts
        folders = [folder for folder in folders if folder != ".."]
        ranks = {}
        for i in found:
            own = self._parts[i][:-1]
            beside = root + own == home and not folders
            known = set(own) & {*folders, *home[_common_start(home, root) :]}
            ranks[i] = beside, _common_ending(folders, own), len(known), -len(own)
            if not known and own:  # nothing speaks for this folder, however short its path
                ranks[i] = False, 0, -1, 0
        return self._best(reference, ranks)

    def foreign_folder(self, reference: str, photo: int) -> tuple[str, ...]:
        """Return the folders in `reference` if they are not those that lead to the photo."""
        folders = tuple(part for part in _split(reference)[:-1] if part != "..")
        own = self._root_parts + self._parts[photo][:-1]
        return () if _common_ending(folders, own) == len(folders) else folders

    def describe_missing(self, missing: Sequence[tuple[str, str]]) -> str:
        """List (place, reference) pairs that name no photo, the first with their nearest match."""
        lines = [f"{place}: {reference[:200]!r}" for place, reference in missing]
        by_file = {parts[-1]: name for parts, name in zip(self._parts, self.names, strict=True)}
        for i, (_, reference) in enumerate(missing[:10]):
            for match in difflib.get_close_matches(_split(reference)[-1][:200], by_file, 1, 0.3):
                lines[i] += f" (the nearest match is {by_file[match]!r})"
        return listing(lines, 10)

    def _best(self, reference: str, ranks: dict) -> int | None:
        top = max(ranks.values(), default=None)
        best = [i for i, rank in ranks.items() if rank == top]
        if len(best) > 1:
            options = " or ".join(repr(self.names[i]) for i in best[:3])
            raise ValueError(f"{reference!r} could be {options}: give its folder and extension")
        return best[0] if best else None


def looks_like_photo(text: str) -> bool:
    """Tell whether text ends in the extension of a picture."""
    return PurePosixPath(_split(text)[-1]).suffix in IMAGE_SUFFIXES


def _split(reference: str) -> tuple[str, ...]:
    text = unicodedata.normalize("NFC", reference).casefold().replace("\\", "/")
    parts = (" ".join(part.split()) for part in text.split("/"))
    return tuple(part for part in parts if part not in ("", ".")) or ("",)


def _stem(name: str) -> str:
    return name.rpartition(".")[0] or name


def _number(text: str) -> str:
    """Return digits without the leading zeros that a spreadsheet drops, or else nothing."""
    match = re.fullmatch(r"([0-9]+)(\.0)?", text)
    return (match[1].lstrip("0") or "0") if match else ""


def _common_start(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))


def _common_ending(first: Sequence[str], second: Sequence[str]) -> int:
    return _common_start(first[::-1], second[::-1])
