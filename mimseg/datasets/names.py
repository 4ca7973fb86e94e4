"""From the names in a user's files to classes: synonyms, spellings, rare names and their order."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..io import BACKGROUND, VOID, name_key
from ..io.formats.spreadsheets import read_table
from ..io.index import PhotoIndex
from ..io.limits import check_classes
from ..io.shapes import IGNORE, class_name
from ..io.tables import split_lines
from ..io.tags import clean_name, spellings
from ..io.text import read_json, read_text, reading
from ..runtime.files import PathLike

# The words in the header of a table of synonyms.
_OLD = re.compile(
    "from|old|originals?|synonyms?|alias(es)?|source|src|raw|variants?|before|find|replace|input"
    "|wrong|incorrect|typo|current|existing"
)
_NEW = re.compile(
    "to|into|with|as|new|replacement|target|dst|canonical|keep|preferred|after|merged|output"
    "|right|correct(ed|ion)?|final|renamed?|standard|unified|normali[sz]ed"
)
_HEADER_WORD = re.compile(
    f"{_OLD.pattern}|{_NEW.pattern}|names?|labels?|class(es)?|tags?|category|terms?|keywords?"
    "|map(s|ped)?|merge|change"
)


class Classes:
    """The classes of a collection, and which of them each name in its files stands for.

    Parameters
    ----------
    declared : list of str
        The names that class lists and annotation files declare. They come first, in this order.
    per_photo : iterable of iterables of str
    synonyms : dict
        From `read_synonyms`.
    min_count : int
        Classes on fewer photos are dropped.

    Attributes
    ----------
    names : list of str
    """

    def __init__(
        self,
        declared: list[str],
        per_photo: Iterable[Iterable[str]],
        synonyms: dict[str, str],
        min_count: int,
    ) -> None:
        self._synonyms = synonyms
        rows = [tuple(set(names)) for names in per_photo]
        merged = {n: class_name(synonyms.get(name_key(n), n)) for n in set(declared).union(*rows)}
        keys = {name: name_key(result) for name, result in merged.items()}
        spelling = spellings(merged[name] for row in rows for name in row)
        spelling |= spellings(merged[name] for name in declared)
        counts = Counter(key for row in rows for key in {keys[name] for name in row})

        order = [keys[name] for name in declared]
        first = [BACKGROUND] if BACKGROUND in spelling and BACKGROUND not in order else []
        kept = [
            key
            for key in dict.fromkeys(first + order + sorted(spelling))
            if counts[key] >= min_count or min_count <= 1 or key == BACKGROUND
        ]
        check_classes(len(kept))
        self.names = [spelling[key] for key in kept]
        positions = {key: i for i, key in enumerate(kept)}
        self._indices = {name: positions.get(key, VOID) for name, key in keys.items()}

    def index(self, name: str) -> int:
        """Return the position of a name's class, or `VOID` if it was dropped."""
        return VOID if name == IGNORE else self._indices.get(name, VOID)

    def numbered(self, listed: Iterable[str | None]) -> tuple[str | None, ...]:
        """Return a class list with its synonyms replaced. A class keeps its first number alone."""
        seen: set[str] = set()
        numbered: list[str | None] = []
        for name in listed:
            name = name and class_name(self._synonyms.get(name_key(name), name))
            numbered.append(None if not name or name_key(name) in seen else name)
            seen.add(name_key(name or ""))
        return tuple(numbered)

    def of(self, names: Iterable[str]) -> set[str]:
        """Return the classes that some names stand for."""
        return {self.names[i] for i in map(self.index, set(names)) if i != VOID}


def read_synonyms(synonyms: PathLike | Mapping[str, Any] | None) -> dict[str, str]:
    """Return the name that replaces each `name_key`, at the end of any chain of synonyms."""
    table: dict[str, str] = {}
    spelt: dict[str, str] = {}  # names that are only given another spelling
    with reading(synonyms if isinstance(synonyms, str | os.PathLike) else "synonyms"):
        for kept, other in _pairs(synonyms or {}):
            if name_key(kept) == name_key(other):
                spelt[name_key(kept)] = clean_name(kept)
            elif name_key(table.setdefault(name_key(other), clean_name(kept))) != name_key(kept):
                raise ValueError(f"{other!r} is a synonym of two names")
        for key in table:
            chain = {key: None}
            while (step := name_key(table[key])) in table:
                if step in chain:
                    raise ValueError(
                        f"{list(chain)} are synonyms of each other: which one is kept?"
                    )
                chain[step], table[key] = None, table[step]
    return spelt | table


def _pairs(synonyms: PathLike | Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each name to keep with each of its synonyms."""
    if isinstance(synonyms, str | os.PathLike):
        if Path(synonyms).suffix.lower() != ".json":
            yield from _table_pairs(_rows(Path(synonyms)))
            return
        synonyms = dict(read_json(Path(synonyms)).items())
    for name, value in synonyms.items():
        yield from [(value, str(name))] if isinstance(value, str) else ((name, v) for v in value)


def _rows(path: Path) -> list[list[str]]:
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return list(read_table(path, PhotoIndex([])))
    lines = [line for line in read_text(path).splitlines(True) if not re.match("# |sep=", line)]
    lines = [re.sub("[;\t]", ",", line) for line in lines]
    # A colon separates in "car: auto, taxi" if every line has one, and never in "animal:cat".
    if all(re.match("[^,]+: ", line) for line in lines if line.strip(", \n")):
        lines = [line.replace(": ", ",", 1) for line in lines]
    return list(split_lines(lines, ","))


def _table_pairs(rows: list[list[str]]) -> Iterator[tuple[str, str]]:
    if not (rows := [row for row in rows if len(row) > 1]):
        raise ValueError("no row holds a name and its synonyms, with commas between them")
    keep, notes = 0, set[int]()
    for start, row in enumerate(rows[:3]):  # a title may stand above the header
        if layout := _read_header(row):
            (keep, notes), rows = layout, rows[start + 1 :]
            break
    for row in rows:
        if keep >= len(row) or not row[keep]:
            raise ValueError(f"the row of {row[-1]!r} has no name to keep in column {keep + 1}")
        for cell in (cell for c, cell in enumerate(row) if c != keep and c not in notes):
            yield from ((row[keep], name) for name in {cell, *cell.split(",")} if name.strip())


def _read_header(row: list[str]) -> tuple[int, set[int]] | None:
    """Return the column of the names to keep and those to pass over, if a row is a header."""
    titles = {c: {*re.findall(r"[^\W_]+", cell.casefold())} for c, cell in enumerate(row) if cell}
    known = [c for c, words in titles.items() if all(map(_HEADER_WORD.fullmatch, words))]
    new = [c for c in known if any(map(_NEW.fullmatch, titles[c]))]
    old = [c for c in known if any(map(_OLD.fullmatch, titles[c])) and c not in new]
    starts_like_one = name_key(row[0]) in ("from", "synonym", "alias")
    if not (starts_like_one or ((old or new) and len(known) > 1)):
        return None
    rest = [c for c in [*known, *titles] if c not in old + new]
    keep = (new or rest or [0])[0]
    return keep, set(titles) - set(old or known)
