"""`load_dataset`, which reads a user's own folder of photos, tags and annotations."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from ..io import BACKGROUND, name_key
from ..io.class_lists import CLASS_LISTS, read_class_list
from ..io.formats import Context, PhotoTags
from ..io.text import NoTagsError
from ..runtime.files import PathLike
from .answers import only_answers, take_answers, with_answers
from .assembly import assemble
from .dataset import Dataset
from .discovery import Found, discover
from .names import read_synonyms
from .tag_sources import NAMED_SOURCES, Tagged, find_tags, given_tags, unread_files

_LABEL_SUFFIXES = (".png", ".json", ".xml", ".txt")


def load_dataset(
    folder: PathLike,
    tags: PathLike | Literal[False] | None = None,
    *,
    annotations: PathLike | bool = True,
    classes: PathLike | Sequence[str] | None = None,
    undrawn: Literal["auto", "background", "void"] = "auto",
    synonyms: PathLike | Mapping[str, Any] | None = None,
    no_tag: Sequence[str] = (),
    min_count: int = 1,
    columns: Sequence[str] | None = None,
    separator: str | None = None,
    skip_missing: bool = False,
    n_jobs: int | None = -1,
) -> Dataset:
    r"""Load a folder of photos, with whatever tags and annotations it has.

    Each format is recognised by its own marks, so most folders need no options. What is ambiguous
    is refused, with a message that names the option that settles it. ``docs/formats.md`` describes
    the formats.

    Parameters
    ----------
    folder : path
        Searched with all the folders inside it. To load one split, give the split's folder.
    tags : path, "folders", "keywords" or False, default=None
        Where the tags are. A path names a CSV, TSV, xlsx or JSON table, or a folder of tables,
        from the working directory or from `folder`. "folders" takes the name of each photo's
        folder, and "keywords" the keywords stored in the photo. None uses whichever of these the
        folder has, and False reads none. The classes drawn on a photo are always added to its tags.
    annotations : path or bool, default=True
        A file or folder of drawings or mask pictures. True looks in `folder`, and False uses
        none. Give a path if they lie elsewhere, if the folder holds several sets, or if they are
        mimseg's own unedited predictions, which are otherwise passed over. The answers that a
        report saves are read as points, and add to the folder's own annotations.
    classes : path or sequence of str, default=None
        The class of each value in the mask pictures, and of each tag that is a number. By
        default, the nearest class list, such as ``classes.txt``. It also names the classes of YOLO
        labels that have no ``data.yaml``.
    undrawn : {"auto", "background", "void"}, default="auto"
        What the pixels outside all polygons are: the class "background", or void, which is
        ignored in training and scoring. "auto" chooses background, except in LabelMe XML, where
        the polygons cover 95% of the photos, and in a photo with a tag that is not outlined.
        Choose "void" if only some of the objects were drawn.
    synonyms : path or dict, default=None
        Names to merge into one class: ``{"automobile": "car"}``, ``{"car": ["automobile",
        "taxi"]}``, or a table whose rows each start with the name to keep.
    no_tag : sequence of str, default=()
        Names that mean "none of the classes", such as a folder called "none" or "no_cat". They
        are left out of the tags, wherever those come from, and are background in a mask.
    min_count : int, default=1
        Classes on fewer photos than this are dropped, and their pixels become void. Raise it for
        free-form tags, most of which are too rare to learn.
    columns : sequence of str, default=None
        The titles of the table's columns that hold tags. Needed only if the header leaves that
        unclear.
    separator : str, default=None
        What stands between the tags in one cell. By default a comma, semicolon or bar; pass " "
        for tags such as ``cat grass``.
    skip_missing : bool, default=False
        Whether to ignore rows and annotations whose photo is not in `folder`, as when it holds
        only part of a data set.
    n_jobs : int, default=-1
        The number of threads that read masks and photos. -1 uses all cores.

    Returns
    -------
    Dataset

    Raises
    ------
    ValueError
        If there are no labels, or a file is damaged or ambiguous.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> import mimseg
    >>> Path("pets").mkdir()
    >>> for name in ("a.jpg", "b.jpg", "c.jpg"):
    ...     Image.new("RGB", (64, 48)).save(f"pets/{name}")
    >>> _ = Path("pets/tags.csv").write_text('image,tags\na.jpg,"kitten, sofa"\nb.jpg,cat\n')
    >>> data = mimseg.load_dataset("pets", synonyms={"kitten": "cat"})
    >>> data.tags
    [('cat', 'sofa'), ('cat',), None]
    >>> data.images[0].shape
    (48, 64, 3)
    """
    if undrawn not in ("auto", "background", "void"):
        raise ValueError(f"undrawn must be auto, background or void, not {undrawn!r}")
    if not (isinstance(tags, str | os.PathLike | None) or tags is False):
        raise ValueError('tags must be a path, "folders" or "keywords"; give lists of tags to fit')
    replacements, root = read_synonyms(synonyms), _absolute(folder)
    place = annotations if isinstance(annotations, bool) else _absolute(annotations)
    if answers := only_answers(place):
        place = True
    found = discover(root, place, classes, skip_missing, n_jobs)
    answers = take_answers(found, answers)
    found.files |= {_absolute(p) for p in (synonyms, classes) if isinstance(p, str | os.PathLike)}
    if not (found.sources or found.generated):
        raise ValueError(f"{folder} holds no photos")
    drawn, unread = bool(found.annotations or found.masks), unread_files(found)
    if isinstance(place, Path) and not drawn:
        raise ValueError(
            "\n".join(unread) or f"{annotations} holds no annotations or masks of these photos"
        )

    columns = [columns] if isinstance(columns, str) else columns
    negatives = set(map(name_key, [no_tag] if isinstance(no_tag, str) else no_tag))
    negatives |= {old for old, new in replacements.items() if name_key(new) in negatives}
    context = Context(
        found.photos,
        found.sources,
        columns=columns,
        separator=separator,
        no_tag=negatives,
        skip_missing=skip_missing,
        n_jobs=n_jobs,
    )
    listed, origins = _read_tags(tags, found, context)
    if not (listed or drawn or (tags is False and found.sources)):
        raise _no_labels(folder, found)
    if listed and not drawn and tags is None:
        for message in unread:
            warnings.warn(message, stacklevel=2)
    _check_masks_are_named(found, listed, replacements)
    found.numbered = found.numbered or _list_at_top(found, listed)
    data = assemble(found, listed, origins, replacements, negatives, min_count, undrawn, n_jobs)
    replacements |= dict.fromkeys(negatives, BACKGROUND)
    return with_answers(data, answers, found, replacements, skip_missing, n_jobs)


def _list_at_top(found: Found, listed: PhotoTags) -> list[str | None]:
    """Return the names in a ``classes.txt`` that lies with tagged photos, if it is about them."""
    path, names = found.photos.root / CLASS_LISTS[0], []
    with suppress(ValueError, OSError):  # nothing depends on it, so it may be anything
        names = read_class_list(path).names if path in found.others else []
    tagged = {name_key(name) for row in listed.values() for name in row}
    return [] if tagged.isdisjoint(map(name_key, names)) else names


def _no_labels(folder: PathLike, found: Found) -> NoTagsError:
    labels = (path for path in found.generated if path.suffix in _LABEL_SUFFIXES)
    if predictions := [path for path in labels if path.name != CLASS_LISTS[0]]:
        return NoTagsError(
            f"The only labels in {folder} are mimseg's own predictions, such as "
            f"{min(predictions).name}. Give tags with tags= (--tags), or true masks with "
            "annotations= (--annotations). To use the predictions, name them with that option."
        )
    return NoTagsError(
        f"Found no tags for the {len(found.sources)} photos in {folder}. Give a table with "
        f'tags="tags.csv" (--tags), with rows such as: IMG_1.jpg,"cat, grass".'
        f"{_folders_hint(found)}"
    )


def _folders_hint(found: Found) -> str:
    hint = '\nIf the folders are the classes, pass tags="folders" (--tags folders).'
    return hint if len(found.photos.folders) > 1 else ""


def _absolute(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def _read_tags(tags: PathLike | Literal[False] | None, found: Found, context: Context) -> Tagged:
    if tags is False:
        return {}, []
    if tags is None:
        try:
            listed, origins = find_tags(found, context)
        except ValueError as error:
            error.args = (f"{error}{_folders_hint(found)}",)
            raise
    elif source := NAMED_SOURCES.get(tags):  # type: ignore[arg-type]
        listed, origins = source.read_tags(context), [source.FORMAT.name]
    else:
        root = found.photos.root
        if not (paths := [p for p in (_absolute(tags), _absolute(root / tags)) if p.exists()]):
            raise FileNotFoundError(f"{tags}: no such file, here or in {root}")
        listed, origins = given_tags(paths[0], found, context)
    return listed, origins if listed else []


def _check_masks_are_named(found: Found, listed: PhotoTags, synonyms: dict[str, str]) -> None:
    """Warn if classes named after mask values, such as "3", would be mixed with real tags."""
    unnamed = [
        name for name in found.unnamed if name != BACKGROUND and name_key(name) not in synonyms
    ]
    if unnamed and listed and {name for row in listed.values() for name in row}.isdisjoint(unnamed):
        warnings.warn(
            f"The masks have no class list, so they add the classes {unnamed[:5]} to the tags. "
            "Name their values with classes= (--classes).",
            stacklevel=3,
        )
