"""Rows of text from a CSV, TSV, xlsx or JSON file.

Which separator, sheet or JSON layout is the right one is decided by what names the photos.
"""

import csv
import io
import json
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from . import limits
from .index import PhotoIndex
from .text import read_text

# The cells of each row that is not blank, by its line number.
Table = dict[int, list[str]]

TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json", ".jsonl"})
_SAMPLE = 5000  # rows that are enough to tell a layout by


def read_table(path: Path, photos: PhotoIndex) -> Table:
    """Read the table in a file, whatever its format."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError(f"{path.suffix} files are not read: save the table as xlsx or CSV")
    if zipfile.is_zipfile(path):
        return _sheet(path, photos)
    text = read_text(path, limits.MAX_TABLE_BYTES)
    if path.suffix.lower() in (".json", ".jsonl"):
        return _table(_json_rows(_parse_json(text), photos))

    def merit(separator: str) -> tuple[int, int]:
        sample = split_text(text[: 100 * _SAMPLE], separator, strict=False)
        return photo_column(sample, photos)[1], sum(len(row) > 1 for row in sample.values())

    merits = {separator: merit(separator) for separator in ",;\t|"}
    best = max(merits, key=merits.__getitem__)
    return split_text(text, " " if merit(" ")[0] > 2 * merits[best][0] else best)


def split_text(text: str, separator: str, strict: bool = True) -> Table:
    """Split delimited text into cells."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    table, start = {}, 1
    try:
        for row in reader:
            table[start], start = row, reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {start}: {error}") from None
    return _table(table.items())


def photo_column(table: Table, photos: PhotoIndex) -> tuple[int, int]:
    """Return the column that names the most photos, and a score that is 0 if none does."""
    found: dict[int, dict[int, int]] = {}
    for row in list(table.values())[:: 1 + len(table) // _SAMPLE]:
        for column, cell in enumerate(row):
            matches, quality = photos.candidates(cell) if cell else ([], 0)
            if matches:
                found.setdefault(column, {})[matches[0]] = quality
    scores = {column: sum(found[column].values()) for column in sorted(found)}
    return max(scores.items(), key=lambda item: item[1], default=(0, 0))


def _table(rows: Iterable[tuple[int, Iterable[Any]]]) -> Table:
    table = {}
    for line, values in rows:
        row = [_cell(value) for value in values]
        while row and not row[-1]:
            row.pop()
        if row:
            table[line] = row
    return table


def _cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value)
    # A byte-order mark turns up inside files that were joined, and spaces of no width in pastes.
    return "" if value is None else str(value).strip().strip("\ufeff\u200b\x1a")


def _sheet(path: Path, photos: PhotoIndex) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.check_bytes(size, limits.MAX_TABLE_BYTES)
        values, formulas = _workbook(path, computed=True), _workbook(path, computed=False)
    except Exception as error:  # openpyxl has no one error for a damaged file
        raise ValueError(f"not a readable xlsx workbook ({error})") from error
    tables = {}
    for title, rows in values.items():
        # A workbook that a script wrote has no computed value for text such as "=1+1".
        merged = (
            [written if value is None else value for value, written in zip(*pair, strict=False)]
            for pair in zip(rows, formulas[title], strict=False)
        )
        tables[title] = _table(enumerate(merged, 1))
    scores = {title: photo_column(table, photos)[1] for title, table in tables.items()}
    useful = [title for title in tables if 2 * scores[title] > max(scores.values())]
    if len(useful) > 1:
        raise ValueError(f"the sheets {useful} all name photos: keep the tags on one sheet")
    return tables[useful[0]] if useful else next(iter(tables.values()), {})


def _workbook(path: Path, computed: bool) -> dict[str, list[tuple[Any, ...]]]:
    import openpyxl

    sheets: dict[str, list[tuple[Any, ...]]] = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
        room = limits.MAX_TABLE_BYTES // 4
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=computed).worksheets:
            sheet.reset_dimensions()  # some programs record them wrongly
            for row in sheet.iter_rows():
                if (room := room - len(row) - 1) < 0:
                    raise ValueError("too many cells")
                sheets.setdefault(sheet.title, []).append(tuple(map(_value, row)))
    return sheets


def _value(cell: Any) -> Any:
    """Tell the empty text that a formula gave from a formula that was never computed."""
    return "" if cell.value is None and cell.data_type in ("s", "str") else cell.value


def _parse_json(text: str) -> Any:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for key, value in pairs:
            if merged.setdefault(key, value) != value:
                raise ValueError(f"the key {key!r} is there twice, with different values")
        return merged

    try:
        return json.loads(text, object_pairs_hook=once)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    lines = [line for line in text.split("\n") if line.strip()]  # JSON Lines
    return [json.loads(line, object_pairs_hook=once) for line in lines]


def _json_rows(content: Any, photos: PhotoIndex) -> Iterator[tuple[int, Iterable[Any]]]:
    records = _records(content, photos)
    if not all(isinstance(record, dict) for record in records):
        rows = (row if isinstance(row, list) else [row] for row in records)
        return enumerate(rows, 1)
    header = list(dict.fromkeys(key for record in records for key in record))
    limits.check_classes(len(header))
    return enumerate([header, *([_field(record, key) for key in header] for record in records)])


def _field(record: dict[str, Any], key: str) -> Any:
    return "?" if record.get(key, "") is None else record.get(key)  # null means unknown


def _records(content: Any, photos: PhotoIndex) -> list[Any]:
    """Bring the usual JSON layouts to one: a list with a record for each photo or tag."""
    if isinstance(content, list):
        return content
    if not isinstance(content, dict):
        raise ValueError("expected an object that maps photos to tags, or a list of records")

    def count(names: Any) -> int:
        names = names if isinstance(names, list | dict) else [names]
        return sum(isinstance(name, str) and bool(photos.candidates(name)[0]) for name in names)

    lists = {key: value for key, value in content.items() if isinstance(value, list | dict)}
    if count(content) >= max(1, sum(map(count, lists.values())) / 2):
        return [
            {"image": name} | (value if isinstance(value, dict) else {"tags": value})
            for name, value in content.items()
        ]
    if any(isinstance(value, str) and count(value) for value in content.values()):
        return [content]
    for key, value in lists.items():  # the table inside a wrapper
        nested = isinstance(value, dict) or any(isinstance(item, dict | list) for item in value)
        if nested and key not in ("info", "meta", "metadata", "categories", "classes"):
            return _records(value, photos)
    return [{"image": name, "tags": [tag]} for tag, names in lists.items() for name in names]
