"""Finding the photo that a name in a table or an annotation refers to.

A name is only ever looked up among the files that were found in the user's folders. It is never
opened as a path, so it cannot lead anywhere else.
"""

import copy
import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from .files import IMAGE_SUFFIXES, listing

# Label Studio puts eight random digits before the name of each file that is uploaded to it, or that
# it exports. Outside its own folders, eight that could be a date are part of the name.
_UPLOAD = re.compile(
    r"(?:/upload/[0-9]+/|(?:^|[/\\])(?!(?:19|20)[0-9]{2}[01][0-9][0-3][0-9]))"
    r"(?:[0-9a-f]{8}(?:-|__))+([^/\\]+)$"
)


class PhotoIndex:
    """Photos by name, whatever the letter case, path separator or missing extension.

    Parameters
    ----------
    names : sequence of str
        Paths within `root`, with forward slashes.
    root : Path
        The folder of the collection.

    Attributes
    ----------
    exact : dict
        The position of each of `names`.
    """

    def __init__(self, names: Sequence[str], root: Path = Path()) -> None:
        self.names = list(names)
        self.root = root.resolve()
        self._parts = [_split(name) for name in names]
        self.exact = {name: i for i, name in enumerate(names)}
        self._root_parts = _split(str(self.root))
        self._home: Collection[str] = ()
        self._strict = False
        # Three tables of the photos: by "007.jpg", by "007" and by "7".
        self._tables: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(3)]
        for i, parts in enumerate(self._parts):
            stem = _stem(parts[-1])
            for table, key in zip(self._tables, (parts[-1], stem, _number(stem)), strict=True):
                table[key].append(i)

    @cached_property
    def folders(self) -> set[str]:
        """The folders that hold photos, each with a slash at its end."""
        return set(map(_folder, self.names))

    @cached_property
    def _uploaded(self) -> dict[str, list[int]]:
        """The photos by the names that Label Studio gives them, with and without extensions."""
        table = defaultdict(list)
        for i, parts in enumerate(self._parts):
            name = re.sub(r"[^-\w.]", "", parts[-1].replace(" ", "_"))
            for key in {name, _stem(name)}:
                table[key].append(i)
        return table

    def within(self, folders: Collection[str], strict: bool) -> Self:
        """Return an index that prefers the photos in `folders` or, if `strict`, has no others."""
        view = copy.copy(self)
        view._home, view._strict = folders, strict
        return view

    def candidates(self, reference: str) -> tuple[list[int], int]:
        """Return the photos with this file name, in any folder, and the quality of the match.

        That is 3 for the whole name, 2 without its extension, 1 for a number without its leading
        zeros, and 0 if there is no such photo.
        """
        name = _fold(reference.replace("\\", "/").rpartition("/")[2])
        for level, key in enumerate((name, name, _number(name))):
            found = self._tables[level].get(key) if key else None
            if found and (found := list(filter(self._at_home, found)) if self._strict else found):
                return found, 3 - level
        if not (upload := _UPLOAD.search(reference)):
            return [], 0
        found, quality = self.candidates(upload[1])
        renamed = self._uploaded.get(_fold(upload[1]), [])
        return (found, quality) if found else (renamed, 2 * bool(renamed))

    def find(self, reference: str) -> int | None:
        """Find the photo whose folders agree with those in `reference`, as far as both go."""
        photo = self.exact.get(reference.replace("\\", "/"))
        if photo is not None and (not self._home or self._at_home(photo)):
            return photo
        uploaded = "/upload/" in reference and _UPLOAD.search(reference)
        folders, ranks = () if uploaded else _split(reference)[:-1], {}
        for i in self.candidates(reference)[0]:
            own = self._parts[i][:-1]
            if (shared := _common_ending(folders, own)) == min(len(folders), len(own)):
                ranks[i] = shared, self._at_home(i), shared == len(own), self._spelt(i, reference)
        return self._best(reference, ranks)

    def find_near(self, reference: str, source: Path) -> int | None:
        """Find the photo that the annotation or mask `source` means by `reference`.

        Annotations get moved and photos get converted, so any photo of that name will do, in
        any format. Among several, the one whose folders are most like the annotation's is meant.
        """
        *folders, name = _split(reference)
        found = self.candidates(name)[0] or self._tables[1].get(_stem(name), [])
        found = found or self.candidates(reference)[0]
        if len(found) < 2:
            return found[0] if found else None
        as_written = (source.parent / reference).as_posix().removeprefix(f"{self.root.as_posix()}/")
        if as_written in self.exact:
            return self.exact[as_written]
        top, _, below = reference.partition("/")
        if top == self.root.name and below in self.exact and reference not in self.exact:
            return self.exact[below]
        home, root = _split(str(source.parent.resolve())), self._root_parts
        folders = [folder for folder in folders if folder != ".."]
        ranks = {}
        for i in found:
            own = self._parts[i][:-1]
            beside = root + own == home and not folders
            mirrored = len(own) if _common_ending(home, own) == len(own) else 0
            known = set(own) & {*folders, *home[_common_start(home, root) :]}
            # Best is a photo beside the annotation; then one in the folders that the reference
            # states; then one whose folders recur in either path; then the least nested.
            rank = beside, _common_ending(folders, own), len(known), mirrored, -len(own)
            if not known and own:  # nothing speaks for this folder, however short its path
                rank = False, 0, -1, 0, 0
            ranks[i] = rank, self._spelt(i, reference)
        return self._best(reference, ranks)

    def foreign_folder(self, reference: str, photo: int) -> tuple[str, ...]:
        """Return the folders in `reference` if the photo does not lie in them, or else ()."""
        folders = tuple(part for part in _split(reference)[:-1] if part != "..")
        own = self._root_parts + self._parts[photo][:-1]
        return () if _common_ending(folders, own) == len(folders) else folders

    def describe_missing(self, missing: Sequence[tuple[str, str]]) -> str:
        """Format (place, reference) pairs that name no photo, each with its nearest match."""
        lines = [f"{place}: {reference[:200]!r}" for place, reference in missing]
        by_file = {parts[-1]: name for parts, name in zip(self._parts, self.names, strict=True)}
        for i, (_, reference) in enumerate(missing[:10]):
            for match in difflib.get_close_matches(_split(reference)[-1][:200], by_file, 1, 0.3):
                lines[i] += f" (the nearest match is {by_file[match]!r})"
        return listing(lines, 10)

    def _at_home(self, photo: int) -> bool:
        return _folder(self.names[photo]) in self._home

    def _spelt(self, photo: int, reference: str) -> tuple[bool, ...]:
        """Rank a photo by whether its name is in `reference` letter for letter."""
        path, ending = f"/{self.names[photo]}", f"/{reference}"
        return path.endswith(ending), path.rpartition(".")[0].endswith(ending)

    def _best(self, reference: str, ranks: dict) -> int | None:
        top = max(ranks.values(), default=None)
        best = sorted(i for i, rank in ranks.items() if rank == top)
        if len(best) > 1:
            options = " or ".join(repr(self.names[i]) for i in best[:3])
            raise ValueError(f"{reference!r} could be {options}: give its folder and extension")
        return best[0] if best else None


def from_url(reference: str) -> str:
    """Return the path in a URL, or in one of Label Studio's addresses. Other text is unchanged."""
    if not re.match("/data/|https?://", reference):
        return reference
    url = urlsplit(reference)
    local = url.query.removeprefix("d=") if url.query.startswith("d=") else ""
    return unquote(local or url.path, errors="surrogateescape")


def looks_like_photo(text: str) -> bool:
    """Tell whether text ends in the extension of a picture."""
    return text[text.rfind(".") :].rstrip().lower() in IMAGE_SUFFIXES


def _fold(name: str) -> str:
    """Write a name in lower case, with its spaces and accents in one way."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _split(reference: str) -> tuple[str, ...]:
    parts = map(_fold, reference.replace("\\", "/").split("/"))
    return tuple(part for part in parts if part not in ("", ".")) or ("",)


def _folder(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _stem(name: str) -> str:
    return name.rpartition(".")[0].rstrip() or name


def _number(text: str) -> str:
    """Return digits without the leading zeros that a spreadsheet drops, or else nothing."""
    match = re.fullmatch(r"([0-9]+)(\.0)?", text)
    return (match[1].lstrip("0") or "0") if match else ""


def _common_start(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))


def _common_ending(first: Sequence[str], second: Sequence[str]) -> int:
    return _common_start(first[::-1], second[::-1])
