"""Class lists: the files that say which class each value or colour in a mask stands for."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from .files import find_files
from .limits import MAX_XML_BYTES, check_classes
from .origin import read_origin, still_names
from .shapes import IGNORE, class_name
from .tables import split_lines
from .tag_columns import flag
from .tags import BACKGROUND, clean_name
from .text import parse_xml, read_bytes, read_json, read_text, read_yaml, reading

#: The names that tools give their lists, in order of preference.
CLASS_LISTS = (
    "classes.txt", "class_names.txt", "labelmap.txt", "label_colors.txt", "class_dict.csv",
    "_classes.csv", "classes.csv", "labels.txt", "obj_class_to_machine_color.json",
    "id2label.json", "classes.json", "meta.json", "metadata.json",
)  # fmt: skip

#: The (256, 3) colours of VOC's masks. The bits of an index are dealt out to red, green and blue in
#: turn, from their highest bit down.
VOC_PALETTE = sum(
    (np.arange(256)[:, None] >> 3 * bit + np.arange(3) & 1) << 7 - bit for bit in range(3)
).astype(np.uint8)  # type: ignore[union-attr]
YAML_SUFFIXES = (".yaml", ".yml")
_VOID_NAMES = (IGNORE, "void", "unlabeled", "unlabelled", "ignore")
_JSON_KEYS = ("id2label", "default_mask_targets", "classes")
_BYTE = "([0-9]{1,3})"
_COLOUR = re.compile(
    rf"(?<![^\s,;:\"(\[])(?:{_BYTE}[\s,;]+{_BYTE}[\s,;]+{_BYTE}|#([0-9a-fA-F]{{6}}))(?![^\s,;:\")\]])"
)
_COMMENT = re.compile(r"# .*[^\W\d]|sep=.?$")  # "# classes" is one, but "# 1" is a name
_INDEX_FIRST = re.compile(r"(?P<index>[0-9]{1,5})(?P<mark> *[:=,;\t]|\.? )\s*(?P<name>.+)")
_INDEX_LAST = re.compile(r"(?P<name>.+?)(?P<mark> *[:=,;\t])\s*(?P<index>[0-9]{1,5})")
# name:colour:parts:actions. A spreadsheet may quote it, or put its own separator in the colour.
_LABEL_MAP = re.compile(r'([^:]+):([0-9.Ee+\s,;"]*):[^:]*:[^:]*')
_NAME_TITLE = re.compile(r"(class|label|category)?[ _]?(name|title)s?|class(es)?|labels?|category")
_INDEX_TITLE = re.compile(r"(pixel|class|label|category)?[ _]?(value|id|index|idx)")


@dataclass
class ClassList:
    """The meaning of the values in mask pictures.

    Attributes
    ----------
    names : list of (str or None)
        The class of each index. None marks an index that is void.
    colours : dict
        The class of each colour 0xRRGGBB, if the list gives colours.
    objects_only : bool
        Whether it numbers the kinds of objects, as YOLO's does, and so has no place for background.
    skipped : set of int
        The indices that a numbered list leaves out, as against those that it calls void.
    """

    names: list[str | None]
    colours: dict[int, str | None] = field(default_factory=dict)
    objects_only: bool = False
    skipped: set[int] = field(default_factory=set)

    @property
    def for_masks(self) -> list[str | None]:
        """The class of each value in written masks. A list of objects leaves 0 for background."""
        shifted = self.objects_only and self.names and BACKGROUND not in self.names
        return [None, *self.names] if shifted else self.names

    @classmethod
    def of(cls, names: Iterable[object]) -> Self:
        """Make a list from names in the order of their indices. ``void`` and the like are void."""
        return cls([_name(name) for name in names])


def find_class_list(folder: Path) -> Path | None:
    """Return the class list that lies directly in `folder`, if there is one."""
    files = {p.name.lower(): p for p in find_files(folder, {".txt", ".csv", ".json"}, False)}
    for path in (files[name] for name in CLASS_LISTS if name in files):
        # Some of these names are also given to other things.
        with path.open("rb") as file:
            head = file.read(1 << 20).replace(b"\0", b"")
        if path.stem.lower().startswith("meta"):
            if re.search(rb'"(classes"\s*:\s*\[|default_mask_targets": ?\{)\s*["{0-9]', head):
                return path
        elif path.name.lower() == CLASS_LISTS[0] or not re.search(rb"(?i)\.(jpe?g|png)\b", head):
            return path
    return None


def class_list_of(mask: Path) -> Path | None:
    """Return the ``classes.txt`` that mimseg wrote with a mask, however many folders above it."""
    if (origin := read_origin(mask)) and origin.classes:
        for path in (folder / CLASS_LISTS[0] for folder in mask.resolve().parents):
            with suppress(ValueError, OSError):
                if still_names(origin.classes, read_class_list(path).names):
                    return path
    return None


def read_class_list(path: Path) -> ClassList:
    """Read a class list.

    Parameters
    ----------
    path : Path
        Text with a line for each class: its name, perhaps with an index, a colour or both, and
        perhaps under a header. A name in double quotes is taken literally. Or JSON: a list of
        names, or an object that pairs names with indices or colours. Or YOLO's ``data.yaml``, or
        a labelling configuration of Label Studio.

    Returns
    -------
    ClassList
    """
    with reading(path):
        if path.suffix.lower() in (".pbtxt", ".xlsx", ".npy"):
            raise ValueError("this kind of class list is not read: write one name on each line")
        if path.suffix.lower() == ".json":
            return _from_json(read_json(path))
        if path.suffix.lower() in YAML_SUFFIXES:
            return _from_yaml(read_yaml(path)["names"])
        if path.suffix.lower() == ".xml":
            labels = parse_xml(read_bytes(path, MAX_XML_BYTES)).iter()
            names = [e.attrib["value"] for e in labels if e.tag in ("Label", "Choice")]
            entries = [(i, name, None) for i, name in enumerate(dict.fromkeys(names))]
            return ClassList(_build(entries).names, objects_only=True)
        text, origin = read_text(path), read_origin(path)
        # mimseg 0.2.0, whose origins name no file, quoted no names and left no gaps.
        if origin and origin.state == "intact" and not origin.file:
            return ClassList([*text.splitlines()])
        # Elsewhere, lines in quotes are names, whatever they look like.
        if path.stem.lower().startswith("labelmap") and (found := _from_label_map(text)):
            return found
        return _from_text(text, is_table=path.suffix.lower() in (".csv", ".tsv"))


def class_list_text(classes: Iterable[str | None]) -> str:
    r"""Return the contents of a ``classes.txt`` that `read_class_list` reads back the same.

    Line ``i`` names class ``i``. If any name would be taken for something else, such as a
    comment or void, all are put in double quotes. None leaves a number unused. Write the text
    as UTF-8.

    Examples
    --------
    >>> from mimseg.io import class_list_text
    >>> class_list_text(["cat", "1 euro"])
    'cat\n1 euro\n'
    >>> class_list_text(["cat", "void"])
    '"cat"\n"void"\n'
    """
    names = [None if name is None else str(name) for name in classes]
    if not all(map(clean_name, names)):
        raise ValueError(f"a class has an empty name, in {names}")
    plain = "".join(f"{name or 'void'}\n" for name in names)
    with suppress(ValueError), reading("classes"):
        if not names or (_from_text(plain).names == names and not plain.startswith("\ufeff")):
            return plain
    # JSON leaves some line breaks, such as U+2028, as they are unless it writes ASCII.
    return "".join(f"{json.dumps(n, ensure_ascii=not str(n).isprintable())}\n" for n in names)


def _name(name: object) -> str | None:
    return None if (name := class_name(name)).casefold() in _VOID_NAMES else name


def _build(entries: Sequence[tuple[Any, Any, int | None]]) -> ClassList:
    """Make a list from (index, name, colour) entries."""
    by_index: dict[int, str | None] = {}
    for index, name, _ in entries:
        if not re.fullmatch("-?[0-9]+", number := flag(str(index))):
            raise ValueError(f"the index of {name!r} is {index!r}, which is no whole number")
        if by_index.setdefault(int(number), _name(name)) != _name(name):
            raise ValueError(f"the index {index} has two names")
    # 255, 65535 and -1 are void anyway, and must not make the list that long.
    length = 1 + max((i for i, name in by_index.items() if name or i < 255), default=-1)
    if length < 1:
        raise ValueError("the list of classes is empty")
    check_classes(length)
    colours = {colour: _name(name) for _, name, colour in entries if colour is not None}
    names = [by_index.get(i) for i in range(length)]
    return ClassList(names, colours, skipped=set(range(length)) - set(by_index))


def _colour(text: str) -> int | None:
    if not (match := _COLOUR.search(text[:500])):
        return None
    if match[4]:
        return int(match[4], 16)
    red, green, blue = map(int, match.groups()[:3])
    return red << 16 | green << 8 | blue if max(red, green, blue) < 256 else None


def _from_text(text: str, is_table: bool = False) -> ClassList:
    lines = [line.strip().rstrip(",;" * is_table) for line in text.splitlines()]
    lines = [line for line in lines if line and not _COMMENT.match(line)]
    check_classes(len(lines))
    named = [line for line in lines if line != "null"]
    if named and all(re.fullmatch(r'"([^"\\]|\\.)+"', line) for line in named) and not is_table:
        return ClassList([json.loads(line) for line in lines])
    if found := _from_label_map(text):
        return found
    if (entries := _under_header(lines, is_table)) is not None:
        return _build(entries)

    colours = [_colour(line) for line in lines]
    names = [_COLOUR.sub("", line, 1).strip(" \t,;:=()[]") for line in lines]
    if len(lines) > 1 and None not in colours[1:] and all(names):
        header = colours[0] is None
        lines, colours = names[header:], colours[header:]
    else:
        if len(lines) == 1 and not _INDEX_FIRST.fullmatch(lines[0]):  # "background, cat, dog"
            lines = list(filter(None, re.split("[,;\t]", lines[0])))
        lines = lines[lines[:1] == [IGNORE] :]  # labelme's list starts with this, at index -1
        colours = [None] * len(lines)
    entries = [(*entry, colour) for entry, colour in zip(_numbered(lines), colours, strict=True)]
    return _build(entries)


def _from_label_map(text: str) -> ClassList | None:
    """Read the list of CVAT and Datumaro, if it is one. One without colours stands for VOC's."""
    stripped = (line.strip(' \t,;"') for line in text.splitlines())
    lines = [line for line in stripped if line and not _COMMENT.match(line)]
    check_classes(len(lines))
    if sum(_LABEL_MAP.fullmatch(line) is not None for line in lines) <= len(lines) / 2:
        return None
    names, colours = [], []
    for line in lines:
        if not (match := _LABEL_MAP.fullmatch(line)):
            raise ValueError(f"the line {line[:60]!r} is not like the others: name:r,g,b::")
        numbers = [f"{float(cell):g}" for cell in re.findall(r'[^\s,;"]+', match[2])]
        names.append(match[1])
        colours.append(_colour(" ".join(numbers)))
        if numbers and colours[-1] is None:
            raise ValueError(f"the colour of {match[1]!r} is not three numbers from 0 to 255")
    if set(colours) == {None}:
        names = [BACKGROUND, *(name for name in names if name != BACKGROUND)]
        usual = [int.from_bytes(colour.tobytes()) for colour in VOC_PALETTE]
        colours = [usual[i] if i < 255 else None for i in range(len(names))]
    return _build(list(zip(range(len(names)), names, colours, strict=True)))


def _under_header(lines: list[str], is_table: bool) -> list[tuple[Any, str, int | None]] | None:
    """Read a table such as Roboflow's ``Pixel Value, Class``; None if there is no header."""
    for start, line in enumerate(lines[:5]):
        separator = max(",;\t", key=line.count)
        titles = [title.strip(' "').casefold() for title in line.split(separator)]
        if titles[0] in ("filename", "file_name", "image") and len(titles) > 1:
            raise ValueError("this is a table of tags: give it as tags= (--tags)")
        named = [c for c, title in enumerate(titles) if _NAME_TITLE.fullmatch(title)]
        if not named or not (is_table or len(titles) > 1) or any(map(str.isdigit, titles)):
            continue
        rows = list(split_lines(lines[start + 1 :], separator))
        numbers = [c for c, title in enumerate(titles) if _INDEX_TITLE.fullmatch(title)]
        if short := [row for row in rows if len(row) <= max(named + numbers[:1])]:
            raise ValueError(f"the row {short[0]} has fewer cells than the header")
        # Of "label,name", the first holds numbers.
        numbers += [c for c in named[:-1] if all(row[c].isdigit() for row in rows)]
        name = next(c for c in named if c not in numbers)
        rest = [c for c in range(len(titles)) if c != name and c not in numbers]
        return [
            (
                row[numbers[0]] if numbers else i,
                row[name],
                _colour(" ".join(row[c] for c in rest if c < len(row))),
            )
            for i, row in enumerate(rows)
        ]
    return None


def _numbered(lines: list[str]) -> list[tuple[int, str]]:
    """Return the index and name in each line: as it states them, or else by its position."""
    for pattern in (_INDEX_FIRST, _INDEX_LAST):
        matches = [match for line in lines if (match := pattern.fullmatch(line[:500]))]
        entries = [(int(match["index"]), match["name"].strip('"')) for match in matches]
        # "0 road" and "1 car" are numbered; "1 euro" and "2 euro", or "10 mm", are names.
        stated = sum(match["mark"].strip(". ") != "" for match in matches)
        counted = min(entries, default=(2,))[0] <= 1 and all(
            len(set(column)) == len(entries) > 1 for column in zip(*entries, strict=True)
        )
        if len(entries) == len(lines) and (stated == len(lines) or counted):
            return entries
        if len(entries) < len(lines) and stated > max(1, len(lines) / 2):
            odd = next(n for n in lines if not pattern.fullmatch(n[:500]))
            raise ValueError(f"the line {odd!r} has no index, as the others have")
    return list(enumerate(lines))


def _from_yaml(names: Any) -> ClassList:
    """Read YOLO's names, all of which are classes, even ``void``."""
    if isinstance(names, str):
        raise ValueError("names must be a list, such as [cat, dog], or numbers with their names")
    numbered = {
        int(i): n for i, n in (names.items() if isinstance(names, dict) else enumerate(names))
    }
    check_classes(length := 1 + max(numbered, default=-1))
    listed = [class_name(numbered[i]) if i in numbered else None for i in range(length)]
    return ClassList(listed, objects_only=True, skipped=set(range(length)) - set(numbered))


def _from_json(content: Any) -> ClassList:
    if isinstance(content, dict):
        targets = content.get("default_mask_targets") or {}
        if any(map(str.isdecimal, targets)):
            return _from_json({"0": BACKGROUND} | targets)  # FiftyOne leaves it out
        content = next((content[key] for key in _JSON_KEYS if content.get(key)), content)
    if isinstance(content, list):
        if not content or not isinstance(content[0], dict):
            return _build([(i, name, None) for i, name in enumerate(content)])
        if "title" not in content[0]:
            return _build([(c.get("id", i), c["name"], None) for i, c in enumerate(content)])
        content = {item["title"]: item["color"] for item in content}  # Supervisely's classes
    if all(
        re.fullmatch("-?[0-9]+", key) and isinstance(v, str) and v[:1] != "#"
        for key, v in content.items()
    ):
        return _build([(index, name, None) for index, name in content.items()])
    if all(isinstance(index, int) for index in content.values()):
        return _build([(index, name, None) for name, index in content.items()])
    pairs = [(v, key) if key.startswith("#") else (key, v) for key, v in content.items()]
    colours = [(name, _colour(str(colour))) for name, colour in pairs]
    if any(colour is None for _, colour in colours):
        raise ValueError("expected a list of names, or names with their indices or colours")
    if all(colour and class_name(name) != BACKGROUND for name, colour in colours):
        colours.insert(0, (BACKGROUND, 0))  # Supervisely leaves it out, and counts from 1
    return _build([(i, name, colour) for i, (name, colour) in enumerate(colours)])
