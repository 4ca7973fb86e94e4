"""Reading text, JSON, YAML and XML files within the size limits, with errors that name the file."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree

from . import limits

_MAX_YAML_BYTES = 1_000_000


class NoTagsError(ValueError):
    """A folder or a table holds no tags, or none that can be read."""


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn any error that malformed contents cause into a ValueError that starts with `path`."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path}: the field {error} is missing") from error
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise ValueError(f"{path}: a field has the wrong kind of value ({error})") from error
    except RecursionError:
        raise ValueError(f"{path}: nested too deeply") from None
    except UnicodeError:
        raise ValueError(
            f'{path}: not Unicode text. If it is text, save it as UTF-8 ("CSV UTF-8" in Excel)'
        ) from None
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}: not valid JSON ({error})") from None
    except yaml.YAMLError as error:
        raise ValueError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from None
    except DefusedXmlException:
        raise ValueError(f"{path}: declares XML entities, which are not expanded") from None
    except ParseError as error:
        raise ValueError(f"{path}: not valid XML ({error})") from None
    except (ValueError, csv.Error) as error:
        kind = type(error) if isinstance(error, NoTagsError) else ValueError
        raise kind(f"{path}: {error}") from error


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a file that is no larger than `limit`."""
    limits.check_bytes(path.stat().st_size, limit)
    return path.read_bytes()


def open_text(path: Path) -> TextIO:
    """Open Unicode text that is within the limit for tables, with or without a byte-order mark."""
    limits.check_bytes(path.stat().st_size, limits.MAX_TABLE_BYTES)
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)))


def read_text(path: Path) -> str:
    """Read all the text in a file; see `open_text`."""
    with open_text(path) as text:
        return text.read()


def read_json(path: Path) -> Any:
    """Parse a JSON file."""
    return json.loads(read_bytes(path, limits.MAX_JSON_BYTES))


def read_yaml(path: Path) -> Any:
    """Parse a YAML file. Every value stays text, so that a class may be called ``no`` or ``01``."""
    return yaml.load(read_bytes(path, _MAX_YAML_BYTES), yaml.BaseLoader)


def parse_xml(data: bytes) -> Element:
    """Parse XML without expanding entities."""
    events, depth = ElementTree.iterparse(io.BytesIO(data.lstrip()), ("start", "end")), 0
    try:
        for event, element in events:  # noqa: B007  (the root ends last)
            depth += 1 if event == "start" else -1
            if depth > limits.MAX_XML_DEPTH:
                raise ValueError(f"nested more than {limits.MAX_XML_DEPTH} deep")
    except LookupError as error:  # an encoding that does not exist
        raise ValueError(str(error)) from None
    return element


def child_text(element: Element, path: str) -> str:
    """Return the trimmed text of an XML element's child, which is empty if there is none."""
    return (element.findtext(path) or "").strip()


def as_cell(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
