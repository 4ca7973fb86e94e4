"""Reading the run folders of earlier releases. Their files are never rewritten.

In format 1 (0.2.0), tensors have no checksums, and run.json names no network and hashes the data in
another way. Hashes cannot be converted, so a request is hashed the old way to compare with it.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hypergraph.data.files import list_layer, listed_classes
from hypergraph.data.frames import Frames
from hypergraph.data.meta import Meta, read_meta
from hypergraph.data.store import is_intact, load_json, load_tensors
from hypergraph.training.request import FORMAT, Request
from mimseg.runtime.stages import digest

SAME_PIXELS = 0.99  # a model's predictions may round differently from one release to the next
METHOD_OF_FORMAT_1 = {"until_level": False, "scored": False, "consistency": 0}


def upgraded(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the contents of a run.json with every entry that the present format has."""
    if record.get("format") == 1:
        settings = record["settings"]
        settings["network"] = {"kind": "unet", "settings": {"width": settings["width"]}}
        settings |= METHOD_OF_FORMAT_1
    elif record.get("format") != FORMAT:
        raise ValueError(
            f"{folder} has format {record.get('format')}; this release reads 1 to {FORMAT}."
        )
    return record


def defaults_of(record: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults that a run began with, where they are not today's."""
    if record["format"] == FORMAT:
        return {}
    return {"network": "unet", "steps": 1000, **METHOD_OF_FORMAT_1}


def comparable(request: Request, record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return the record of a request, with its data identified as in the `record` of a run."""
    if record["format"] == FORMAT:
        return request.record
    old = record["data"]["expert"]
    data = {
        "labeled": _frames_hash(request.frames),
        "unlabeled": list(map(_frames_hash, request.unlabelled)),
        "expert": old if old and _same_expert(request, old, folder) else request.expert and "other",
        "start_from": _files_hash(request.start.values()) if request.start else None,
    }
    return request.record | {"data": data}


def is_old_teacher(folder: Path, frames: Frames, tags: tuple[Any, ...]) -> bool:
    """Return whether a run of format 1 made `folder`, its teacher, of these photos and tags."""
    with suppress(FileNotFoundError, KeyError):
        # The teacher hashed only the tags and the photos' names, but its run hashed the photos.
        record = load_json(folder.parent / "run.json")
        photos = Frames(frames.path, record["settings"]["stride"], Meta(**record["meta"]))
        hashes = load_json(folder / "meta.json")["source"], record["data"]["labeled"]
        return hashes == (digest(ascii(tags).encode()), _frames_hash(photos))
    return False


def _same_expert(request: Request, recorded: list[Any], folder: Path) -> bool:
    """Compare experts by content. Format 1 knew a function or a model in memory only by name."""
    if (expert := request.expert) is None or recorded[1] != expert.mapping:
        return False
    # An unfinished run still has the targets that its expert gave.
    stored = {n: folder / "cache" / "labeled" / path.name for n, path in request.taught.items()}
    if stored := {n: path for n, path in stored.items() if is_intact(path)}:
        kind = request.graph.outputs["sseg"]
        pairs = (
            [kind.unpack(load_tensors(each[n])["sseg"]) for each in (stored, request.taught)]
            for n in stored
        )
        return bool(np.mean([np.mean(old == new) for old, new in pairs]) >= SAME_PIXELS)
    if (path := expert.path) is None:
        return False
    if path.is_file():
        return recorded[0] == _files_hash([path])
    masks = list_layer(path / "sseg" if (path / "sseg").is_dir() else path)
    # Format 1 ignored classes.txt, so it learned other classes if meta.json disagrees with that.
    agrees = listed_classes(path) in ([], read_meta(path).classes)
    return agrees and recorded[0] == _files_hash(masks.values())


def _frames_hash(frames: Frames) -> str:
    files = [(layer + n, path) for layer, each in frames.files.items() for n, path in each.items()]
    files += [("", frames.video)] if frames.video else []
    parts = (ascii(name).encode() + bytes.fromhex(digest(path)) for name, path in files)
    return digest(repr((frames.names, frames.meta)).encode() + b"".join(parts))


def _files_hash(paths: Iterable[Path]) -> str:
    return digest(b"".join(bytes.fromhex(digest(path)) for path in paths))
