"""Writing COCO JSON, with the ids of the user's own COCO file so that it can be scored on that."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from pycocotools import mask as coco_mask

from ...runtime.files import PathLike
from ..files import find_files
from ..index import PhotoIndex
from ..numbering import Numbering
from ..origin import generated
from ..run_lengths import run_lengths
from ..shapes import class_name
from ..tags import name_key
from ..text import read_json, reading
from .base import LabelFile
from .class_folders import names_photos
from .coco import recognises
from .writers import FolderWriter, Job, Prediction

# With a box too, pycocotools would take the box's area for the object's.
_RESULT_KEYS = ("image_id", "category_id", "segmentation", "score")


class _Source(NamedTuple):
    """The ids in one of the user's files."""

    path: Path
    images: list[tuple[str, Any]]
    categories: dict[str, Any]  # by `_key`


class Writer(FolderWriter):
    """Writes a data set, for ``COCO(path)``, and a list of results, for ``truth.loadRes(path)``."""

    kind, names = "coco", ("coco.json", "coco_results.json")

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        folders = _photo_folders(job)
        self._root = min(folders, default=Path())
        if job.coco_ids is None:
            sources = list(_find_sources(job.inputs, folders))
        else:
            sources = [_read_source(Path(job.coco_ids))]
        self._sources = [source for source in sources if _match(source, job.names, self._root)]
        if job.coco_ids is not None and not self._sources:
            raise ValueError(
                f"{job.coco_ids} lists none of these photos, so it has no ids for them"
            )

    def summarise(self, prediction: Prediction) -> dict[str, Any]:
        """Return a photo's size, and each object in COCO's run-length form."""
        size, objects = prediction.mask.shape, []
        for each in prediction.objects:
            counts = run_lengths(each.crop.T, each.corner[::-1], size[::-1]).tolist()
            rle = coco_mask.frPyObjects({"size": size, "counts": counts}, *size)
            objects.append({
                "category_id": each.name,  # a name, until `encode`
                "segmentation": {"size": list(size), "counts": rle["counts"].decode()},
                "area": each.area,
                "bbox": coco_mask.toBbox(rle).tolist(),
                "iscrowd": 0,
                "score": each.score,
            })  # fmt: skip
        return {"height": size[0], "width": size[1], "objects": objects}

    def encode(
        self, summaries: dict[str, Any], numbering: Numbering, earlier: Path | None
    ) -> list[bytes]:
        """Return both files."""
        kept, old_images, old_categories = _read_earlier(earlier, summaries)
        photos, reserved = kept | summaries, set()
        known: dict[str, Any] = {}  # the ids that the user's files give to these photos
        categories: dict[str, Any] = {}
        for source in reversed(self._sources):
            known |= _match(source, list(photos), self._root)
            reserved |= {number for _, number in source.images}
            categories |= source.categories
        image_ids = _number(photos, [known, old_images], reserved)
        names = [*old_categories, *numbering.classes]
        ours = {name: categories[_key(name)] for name in names if _key(name) in categories}
        category_ids = _number(names, [ours, old_categories], categories.values())
        wanted = [*(old_images | known).items()]
        if clash := next((name for name, number in wanted if image_ids[name] != number), None):
            warnings.warn(
                f"Photos from several COCO files share ids, so some, such as {clash}, got new "
                "ones. To score against a file, write its photos to a folder of their own.",
                stacklevel=2,
            )

        images, results, objects = [], [], list[dict[str, Any]]()
        for name, photo in photos.items():
            size = {"height": photo["height"], "width": photo["width"]}
            images.append({"id": image_ids[name], "file_name": name, **size})
            for item in photo["objects"]:
                ids = {
                    "image_id": image_ids[name],
                    "category_id": category_ids[item["category_id"]],
                }
                objects.append({**item, **ids, "id": len(objects) + 1})
                # loadRes refuses the whole list if one photo is not in the truth.
                if not known or known.get(name) == image_ids[name]:
                    results.append({key: objects[-1][key] for key in _RESULT_KEYS})
        data_set = {
            "info": {"description": "Written by mimseg"},
            "images": images,
            "annotations": objects,
            "categories": [{"id": number, "name": name} for name, number in category_ids.items()],
        }
        return [json.dumps(content).encode() for content in (data_set, results)]


def _key(name: object) -> str:
    return name_key(class_name(name))


def _read_source(path: Path) -> _Source:
    with reading(path):
        content = read_json(path)
        images = [(str(i.get("file_name") or i["coco_url"]), i["id"]) for i in content["images"]]
        # Of two categories with one name the later counts: the first is Roboflow's unused root.
        return _Source(path, images, {_key(c["name"]): c["id"] for c in content["categories"]})


def _photo_folders(job: Job) -> set[Path]:
    """Return the folder that the photos' names start from, and those on the way to each photo."""
    folders: set[Path] = set()
    for name, photo in zip(job.names, () if job.photos is None else job.photos, strict=False):
        if not isinstance(photo, str | os.PathLike):
            break
        folders.update(Path(photo).absolute().parents[: len(PurePosixPath(name).parts)])
    return folders


def _find_sources(inputs: Iterable[PathLike], folders: set[Path]) -> Iterator[_Source]:
    """Yield the COCO files that the command reads, then those that lie with the photos."""
    files = sorted(Path(path) for path in inputs if Path(path).suffix.lower() == ".json")
    for folder in sorted(folders):
        files += _json_in(folder)
    # COCO and CVAT keep "annotations/instances_val.json" beside "val" or "images/val".
    for split in sorted(folders)[:1]:
        top = split.parent.parent if names_photos(split.parent.name) else split.parent
        if names_photos(split.name):
            files += _json_in(split.parent)
        files += [path for path in _json_in(top) if split.name in re.split("[_.-]", path.stem)]
    for path in dict.fromkeys(path.resolve() for path in files):
        with suppress(ValueError, OSError), reading(path):  # it may be any program's file
            if recognises(LabelFile(path)) and not generated([path]):
                yield _read_source(path)


def _json_in(folder: Path) -> list[Path]:
    """Return the JSON files directly in a folder, and those in its ``annotations``."""
    with suppress(OSError):  # a folder above the photos may not be ours to read
        places = filter(Path.is_dir, (folder, folder / "annotations"))
        return [path for place in places for path in find_files(place, {".json"}, recursive=False)]
    return []


def _match(source: _Source, names: Sequence[str], root: Path) -> dict[str, Any]:
    """Return the id that a file gives to each of these photos that it lists."""
    index, ids = PhotoIndex(names, root), dict[str, Any]()
    for reference, number in source.images:
        with suppress(ValueError):  # a reference that fits several photos
            if (photo := index.find_near(reference, source.path)) is not None:
                exact = reference.replace("\\", "/") == names[photo]
                ids[names[photo]] = number if exact else ids.get(names[photo], number)
    return ids


def _read_earlier(path: Path | None, renewed: Iterable[str]) -> tuple[dict, dict, dict]:
    """Return the other photos in an earlier export, and all its ids of photos and of classes."""
    content = read_json(path) if path else {"images": []}
    images = {
        i["id"]: i | {"objects": []} for i in content["images"] if i["file_name"] not in renewed
    }
    if not images:
        return {}, {}, {}
    names = {category["id"]: category["name"] for category in content["categories"]}
    for item in content["annotations"]:
        if item["image_id"] in images:
            images[item["image_id"]]["objects"].append(
                item | {"category_id": names[item["category_id"]]}
            )
    return (
        {image["file_name"]: image for image in images.values()},
        {image["file_name"]: image["id"] for image in content["images"]},
        {name: number for number, name in names.items()},
    )


def _number(names: Iterable[str], wishes: list[dict], reserved: Iterable[Any]) -> dict[str, Any]:
    """Give each name the first id in `wishes` that is free, or else one that nobody uses."""
    owners: dict[Any, str] = {}
    ids: dict[str, Any] = {}
    for wished in wishes:
        for name, number in wished.items():
            if name not in ids and owners.setdefault(number, name) == name:
                ids[name] = number
    fresh = count(1 + max((n for n in (*owners, *reserved) if isinstance(n, int)), default=0))
    return {name: ids[name] if name in ids else next(fresh) for name in dict.fromkeys(names)}
