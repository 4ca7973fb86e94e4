"""How an output says that mimseg wrote it, from which photo, and whether it was edited since.

`Guard` gives every file a *stamp*, one line of ASCII::

    mimseg-origin:1?kind=mask&photo=a.jpg&photo_id=file%3A9c1f...&sha256=5be0...;

The stamp lies inside the file (see `stamps`), so it survives a copy, and a killed run leaves no
file without one. ``sha256`` is the hash of all the bytes before it. A text file has no room for
one, so its stamp is appended to a hidden log in its folder, before the file itself appears.
A model needs none, since its header has a checksum.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from urllib.parse import parse_qsl, urlencode

import numpy as np

from ..runtime.cache import read_arrays
from ..runtime.files import PathLike
from ..runtime.stages import digest
from .images import open_image
from .masks import read_values
from .stamps import KEY, slot_for
from .text import read_json, reading

MODEL = "model"  # the kind of a model file
EXAMPLE = "example"  # the kind of generated photos and their true labels, which are no predictions
COLOUR_MASK = "colour mask"  # a mask in another tool's colours
PHOTO_COPY = "photo"  # a photo in an exported data set

LOG = ".mimseg-origins"
MANIFEST = ".mimseg.json"  # mimseg 0.2.0 stamped nothing, and listed the files' hashes in this

_PREFIX = "mimseg-origin:1?"
_STAMP = re.compile(re.escape(_PREFIX).encode() + rb"([\w.~%+=&]*);")
_CLOSING = 16  # enough of a file's end to choose its slot by
_WINDOW = 16_384  # a stamp lies within this many bytes of one end of its file


@dataclass(frozen=True)
class Origin:
    """What an output says about itself.

    Attributes
    ----------
    kind : str
        Such as "mask", "labelme", "report" or "model".
    photo : str
        The name of the photo that the file was made from, if there is one.
    photo_id : str
        A hash of that photo's content, if the writer was given it.
    state : {"intact", "resaved", "edited"}
        "resaved" means that the bytes have changed but not the labels, as when a PNG is
        compressed again or a JSON file is indented.
    """

    kind: str
    photo: str = ""
    photo_id: str = ""
    state: Literal["intact", "resaved", "edited"] = "intact"
    classes: str = ""  # for a mask, the hash of the names that its values index
    pixels: str = ""  # for a mask, the hash of its values
    file: str = ""  # in the log, the name of the file that is meant
    sha256: str = ""

    def same_photo(self, other: Origin) -> bool:
        """Compare two outputs' photos: by content if possible, or else by name, if known."""
        ours, theirs = (origin.photo_id.partition(":")[0] for origin in (self, other))
        if ours and ours == theirs:  # both are files, or both are arrays
            return self.photo_id == other.photo_id
        return len({PurePosixPath(origin.photo).name for origin in (self, other)} - {""}) < 2


Records = list[tuple[Path, dict[str, list[Origin]]]]


def read_origin(path: PathLike) -> Origin | None:
    """Tell whether mimseg wrote a file, and whether anyone has edited it since.

    Parameters
    ----------
    path : path

    Returns
    -------
    Origin or None
        None if the file is someone else's, or was saved by a program that dropped its stamp.

    Examples
    --------
    >>> import numpy as np
    >>> from mimseg.io import export, read_origin
    >>> export("predicted", ["a.jpg"], [np.zeros((4, 6), int)], ["sky"])
    >>> origin = read_origin("predicted/a.png")
    >>> origin.kind, origin.photo, origin.state
    ('mask', 'a.jpg', 'intact')
    """
    return _read_origin(Path(path), _records_above)


def generated(paths: Iterable[Path]) -> set[Path]:
    """Return those files that are unedited outputs, and so neither photos nor true labels."""
    records = cache(_records_above)
    origins = ((path, _read_origin(path, records)) for path in paths)
    return {path for path, o in origins if o and o.state != "edited" and o.kind != EXAMPLE}


def is_output_folder(folder: Path) -> bool:
    """Tell whether masks or tables were ever written to a folder."""
    return (folder / LOG).exists() or (folder / MANIFEST).exists()


def stamp(data: bytes, path: Path, origin: Origin) -> bytes:
    """Give its origin to the contents that are about to become `path`, and return them."""
    if origin.kind == MODEL:
        return data
    if slot := slot_for(path, data[-_CLOSING:]):
        body = data[: len(data) - len(slot.closing)]
        return body + slot.ending(_encode(replace(origin, sha256=digest(body))))
    log_origin(path, replace(origin, sha256=digest(data)))
    return data


def stamp_file(temporary: Path, path: Path, origin: Origin) -> None:
    """Apply `stamp` in place to a finished temporary file, which may be too large for memory."""
    if origin.kind == MODEL:
        return
    with temporary.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _CLOSING))
        if slot := slot_for(path, file.read()):
            file.seek(file.truncate(size - len(slot.closing)))
            file.write(slot.ending(_encode(replace(origin, sha256=digest(temporary)))))
        else:
            log_origin(path, replace(origin, sha256=digest(temporary)))


def log_origin(path: Path, origin: Origin) -> None:
    """Note a file's origin in the log beside it."""
    # One short append needs no lock, and damage to one line of the log spares the others.
    with (path.parent / LOG).open("ab") as log:
        log.write(_encode(replace(origin, file=path.name)) + b"\n")


def photo_id(photo: Any) -> str:
    """Hash a photo's file or array; empty if it is unreadable, which its reader will report."""
    if not isinstance(photo, str | bytes | os.PathLike):
        return f"array:{digest(np.asarray(photo))}"
    with suppress(ValueError, OSError):
        if isinstance(photo, bytes):
            return f"file:{digest(photo)}"
        if Path(photo).suffix.lower() in (".jpg", ".jpeg", ".png"):
            with open_image(photo) as image:
                # Pillow has read the header. Skip it: new keywords do not make another photo.
                if image.format in ("JPEG", "PNG"):
                    return f"file:{digest(image.fp.read())}"  # type: ignore[attr-defined]
        return f"file:{digest(Path(photo))}"
    return ""


def still_names(stamped: str, classes: Sequence[object]) -> bool:
    """Tell whether a list starts with the classes that a mask's `Origin.classes` is the hash of."""
    return stamped in _ids_of_beginnings(tuple(map(str, classes)))


@lru_cache(4)
def _ids_of_beginnings(classes: tuple[str, ...]) -> set[str]:
    return {classes_id(classes[:n]) for n in range(len(classes) + 1)}


def classes_id(classes: Iterable[object]) -> str:
    """Hash the names that the values in a mask index."""
    return digest("\n".join(map(str, classes)))


def _read_origin(path: Path, records_above: Callable[[Path], Records]) -> Origin | None:
    if not path.is_file():
        return None
    with suppress(ValueError, OSError):  # a file that cannot be read is not known to be ours
        with path.open("rb") as file:
            head = tail = file.read(_WINDOW)
            if (size := file.seek(0, os.SEEK_END)) > _WINDOW:
                file.seek(size - _WINDOW)
                tail = file.read()
        # An editor that keeps a stamp may move it to the front.
        if match := _STAMP.search(tail) or _STAMP.search(head):
            origin, slot = _decode(match[1]), slot_for(path, tail)
            if slot and tail.endswith(ending := slot.ending(match[0])):
                with path.open("rb") as file:
                    if digest(file.read(size - len(ending))) == origin.sha256:
                        return origin
            return replace(origin, state="resaved" if _same_labels(path, origin) else "edited")
        path = path.absolute()
        listed = [
            origin
            for folder, record in records_above(path.parent)
            for origin in record.get(path.relative_to(folder).as_posix(), ())
        ]
        if listed:
            sha256, edited = digest(path), replace(listed[0], state="edited")
            return next((origin for origin in listed if origin.sha256 == sha256), edited)
        if head[8:10] == b'{"' and "mimseg" in read_arrays(path)[1]:
            return Origin(MODEL)
    return None


def _same_labels(path: Path, origin: Origin) -> bool:
    """Tell whether a file whose bytes have changed still holds the labels that were written."""
    with suppress(ValueError), reading(path):
        if origin.pixels:
            return digest(read_values(path)) == origin.pixels
        if path.suffix.lower() == ".json":
            content = {key: value for key, value in read_json(path).items() if key != KEY}
            return digest(json.dumps(content)[:-1].encode()) == origin.sha256
    return False


_STORED = [field.name for field in fields(Origin) if field.name != "state"]


def _encode(origin: Origin) -> bytes:
    pairs = [(name, value[-1000:]) for name in _STORED if (value := getattr(origin, name))]
    # Two hyphens would end an XML comment.
    return f"{_PREFIX}{urlencode(pairs, errors='surrogatepass').replace('-', '%2D')};".encode()


def _decode(query: bytes) -> Origin:
    values: dict[str, Any] = dict(parse_qsl(query.decode(), errors="surrogatepass"))
    return Origin(**{name: values.get(name, "") for name in _STORED})


def _records_above(folder: Path) -> Records:
    """Return the log in `folder`, and the manifests there and above, each with its own folder."""
    records = []
    for path in (folder / LOG, *(parent / MANIFEST for parent in (folder, *folder.parents))):
        with suppress(ValueError, OSError):  # a damaged record vouches for nothing
            status = path.stat()
            records.append((path.parent, _read_record(path, status.st_mtime_ns, status.st_size)))
    return records


@lru_cache(8)
def _read_record(path: Path, *version: int) -> dict[str, list[Origin]]:
    record = defaultdict(list)
    with reading(path):
        if path.name == LOG:
            for origin in map(_decode, _STAMP.findall(path.read_bytes())):
                record[origin.file].append(origin)
        else:
            for name, sha256 in read_json(path)["files"].items():
                kind = _MANIFEST_KINDS.get(name) or _MANIFEST_KINDS.get(Path(name).suffix, "")
                record[name].append(Origin(kind, sha256=sha256))
    return record


_MANIFEST_KINDS = {
    ".png": "mask",
    ".jpg": "overlay",
    ".json": "labelme",
    "classes.txt": "classes",
    "areas.csv": "areas",
    "coco.json": "coco",
}
