"""Adding the answers about looks to a data set, as points.

Unlike other annotations they say nothing about the rest of a photo. So they replace none of the
folder's own labels, and a photo whose tags are unknown stays so.
"""

from dataclasses import replace
from pathlib import Path

from ..io import BACKGROUND, image_size, name_key
from ..io.files import find_files, read_all
from ..io.formats import SUFFIXES, answers
from ..io.text import reading
from .dataset import Dataset
from .discovery import Found


def only_answers(place: Path | bool) -> list[Path]:
    """Return the files at `place`, if it is a file of answers or a folder of nothing else."""
    if isinstance(place, bool) or not place.exists():
        return []
    files = find_files(place, SUFFIXES | {".png"}) if place.is_dir() else [place]
    return files if all(map(answers.is_answers, files)) else []


def take_answers(found: Found, named: list[Path]) -> list[Path]:
    """Return the `named` files of answers and any that were found, and mark them as read."""
    files = {path for path, kind in found.kinds.items() if kind is answers.FORMAT}.union(named)
    found.files |= files
    found.kinds |= dict.fromkeys(files)
    return sorted(files)


def with_answers(
    data: Dataset,
    files: list[Path],
    found: Found,
    synonyms: dict[str, str],
    skip_missing: bool,
    n_jobs: int | None,
) -> Dataset:
    """Add the points of these files. `synonyms` maps a `name_key` to the name that replaces it."""
    if not files:
        return data
    classes = {BACKGROUND: BACKGROUND} | {name_key(name): name for name in data.classes}
    places: dict[int, dict[tuple[float, float], str]] = {}
    missing = []
    for path in files:
        for name, points in answers.read_answers(path):
            key = name_key(synonyms.get(name_key(name), name))
            with reading(path):
                for reference, x, y in points:
                    if (photo := found.photos.find(reference)) is None:
                        missing.append((str(path), reference))
                    elif key not in classes:
                        raise ValueError(
                            f"the answer {name!r} is not a class of these photos. If it was "
                            "renamed, give its new name with synonyms= (--synonyms)."
                        )
                    elif places.setdefault(photo, {}).setdefault((x, y), key) != key:
                        raise ValueError(
                            f"a point in {reference} is {name!r}, but it was also answered as "
                            f"{places[photo][x, y]!r}. Delete the file that is out of date."
                        )
    if missing and not skip_missing:
        raise ValueError(
            f"Answers name photos that are not in {found.photos.root}:"
            f"{found.photos.describe_missing(missing)}\n"
            "Add the photos, or pass over them with skip_missing=True (--skip-missing)."
        )
    rows = [list(row) for row in data.points or [[]] * len(data)]
    sizes = read_all(lambda photo: image_size(found.sources[photo]), list(places), "images", n_jobs)
    for (photo, marks), (height, width) in zip(places.items(), sizes, strict=True):
        rows[photo] += [(classes[key], x * width, y * height) for (x, y), key in marks.items()]
    origins = (*data.origins, answers.FORMAT.name)
    return replace(data, points=rows if any(rows) else None, origins=origins)
