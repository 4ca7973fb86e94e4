"""Finding files, and reading many at once."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from ..runtime.files import PathLike
from ..runtime.threads import thread_map

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".avif", ".heic", ".heif", ".hif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"}
)
# Folders of thumbnails and deleted files that archivers, file servers and Windows leave behind.
_CLUTTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle"})


def natural_key(name: PathLike) -> tuple[list[str | int], str]:
    """Return a key that sorts ``img2`` before ``img10``, as a file browser does."""
    text = os.fspath(name).replace(os.sep, "/")
    parts = re.split(r"([0-9]{1,30})", text.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], text


def find_files(folder: PathLike, suffixes: Collection[str], recursive: bool = True) -> list[Path]:
    """List the files with one of `suffixes` in any letter case, passing over hidden ones."""
    if not Path(folder).is_dir():
        kind = NotADirectoryError if Path(folder).exists() else FileNotFoundError
        raise kind(f"{folder} is not a folder")

    def walk(parent: Path, above: frozenset[Path]) -> Iterator[Path]:
        if (real := parent.resolve()) in above:  # a link back to a folder that holds it
            return
        for entry in list(os.scandir(parent)):
            path = parent / entry.name
            if entry.name.startswith(".") or entry.name in _CLUTTER:
                continue
            if not entry.is_dir():
                if path.suffix.lower() in suffixes:
                    yield path
            elif recursive:
                yield from walk(path, above | {real})

    return sorted(walk(Path(folder), frozenset()), key=natural_key)


def find_images(folder: PathLike, recursive: bool = True) -> list[Path]:
    """List the pictures in a folder, in natural order.

    Parameters
    ----------
    folder : path
        The folder to search.
    recursive : bool, default=True
        Whether to look in the folders inside it too.

    Returns
    -------
    list of Path
        Hidden files, such as ``._a.jpg``, are passed over.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mimseg.io import find_images
    >>> Path("shots").mkdir()
    >>> for name in ("img10.JPG", "img2.png", "notes.txt"):
    ...     Path("shots", name).touch()
    >>> [path.name for path in find_images("shots")]
    ['img2.png', 'img10.JPG']
    """
    return find_files(folder, IMAGE_SUFFIXES, recursive)


def listing(items: Iterable[object], most: int | None = None) -> str:
    """Format items as indented lines for a message; only the first `most`, if that is given."""
    lines = [f"\n  {item}" for item in items]
    if most is not None and len(lines) > most:
        lines[most:] = [f"\n  and {len(lines) - most} more"]
    return "".join(lines)


def read_all[Item, Result](
    read: Callable[[Item], Result], items: Sequence[Item], what: str, n_jobs: int | None = -1
) -> list[Result]:
    """Read every item in threads, and raise one ValueError that names all that failed."""

    def attempt(item: Item) -> Result | Exception:
        try:
            return read(item)
        except (ValueError, OSError) as error:
            return error.with_traceback(None)

    results = thread_map(attempt, items, n_jobs)
    errors = [result for result in results if isinstance(result, Exception)]
    if len(errors) == 1:
        raise ValueError(str(errors[0])) from errors[0]
    if errors:
        raise ValueError(f"{len(errors)} of {len(items)} {what} cannot be read:{listing(errors)}")
    return [result for result in results if not isinstance(result, Exception)]
