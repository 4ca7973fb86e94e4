"""The one guard through which both command lines write every file.

A command makes one `Guard`, and tells it which files it reads. It *reserves* its outputs before
the long work, so that a mistake costs no time, and *writes* them afterwards::

    guard = Guard(inputs=[model, *photos], overwrite=False)
    guard.reserve(video, "video")
    guard.reserve(mask_paths, "mask", photos=photos)
    ...  # the long work
    with guard.lock(folder):
        for path, mask in zip(mask_paths, masks):
            guard.write_mask(path, mask, classes)
    with guard.write(video) as temporary:
        encode(temporary)

Both steps apply these rules to whatever is at the path:

=============================================================  ==========================
Nothing, or an empty file                                      Written
Our own intact output, of the same kind and of the same photo  Replaced
Any other file, and any read-only one                          Replaced with `overwrite`
An input, a folder or a device                                 Never replaced
=============================================================  ==========================

Each file appears whole or not at all, and already carries its origin when it does (see
`mimseg.io.origin`). So after a kill, the same command recognises its files and finishes.
"""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..runtime.files import PathLike, atomic_write, file_identity, temporary_prefix
from ..runtime.stages import digest
from ..runtime.threads import thread_map
from .files import listing
from .masks import encode_mask, stored_values
from .origin import Origin, classes_id, log_origin, photo_id, read_origin, stamp, stamp_file
from .text import reading

LOCK = ".mimseg.lock"


@dataclass(frozen=True)
class _Reservation:
    origin: Origin
    leftovers: list[tuple[Path, int]]  # temporary files for this path, and when they last changed


class Guard:
    """Writes files without destroying any that a user may want. Any thread may write.

    Parameters
    ----------
    inputs : iterable of paths, optional
        Files that are never replaced, under any name or link, even with `overwrite`.
    overwrite : bool, default False
        Whether to replace files other than our own unedited outputs.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mimseg.io import Guard
    >>> guard = Guard()
    >>> guard.reserve("page.html", "report")
    >>> guard.write_bytes("page.html", b"<p>Written by a program</p>")
    >>> _ = Path("page.html").write_text("<p>Written by hand</p>")
    >>> guard.write_bytes("page.html", b"<p>Written again</p>")
    Traceback (most recent call last):
    FileExistsError: These files would be lost:
      page.html (not written by mimseg, or changed since)
    Write somewhere else, or replace them with --overwrite (overwrite=True).
    """

    def __init__(self, inputs: Iterable[PathLike] = (), overwrite: bool = False) -> None:
        self.inputs, self.overwrite = list(inputs), overwrite
        self._inputs: set[object] = set()
        self._reserved: dict[Path, _Reservation] = {}
        self._cleared: dict[Path, str] = {}  # the hash of each text file that may be replaced
        self._places: set[str] = set()  # where the reserved files really are,
        self._folders: set[str] = set()  # and every folder above them
        self._inspect, self._file_id = cache(self._inspect_folder), cache(photo_id)
        self.protect(self.inputs)

    def protect(self, inputs: Iterable[PathLike]) -> None:
        """Add files that are never replaced. The photos given to `reserve` are added already."""
        for path in inputs:
            with suppress(OSError):  # its reader will report that it is missing
                self._inputs.add(file_identity(path))

    def reserve(
        self,
        paths: PathLike | Iterable[PathLike],
        kind: str,
        *,
        photos: Sequence[Any] | None = None,
        names: Sequence[str] | None = None,
        recognise: Callable[[Path], bool] | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        """Check that files can be written, and note what they will be.

        Parameters
        ----------
        paths : path, or iterable of paths
        kind : str
            A noun, such as "mask", "report" or "video", that stays the same from release to
            release. Two are special: "model" is for the files of `MIM.save`, and "example" for
            generated data, which readers accept as photos and true labels.
        photos : sequence of paths or arrays, optional
            What each file is made from: its photo, or the video that holds its frame. Give these
            whenever the output takes its name from the photo, since two may have one name.
        names : sequence of str, optional
            The name of each photo. By default, that of its file.
        recognise : callable, optional
            Tells whether an existing file with no origin is our unedited output all the same,
            as when a table was copied without the hidden log. If so, it is logged again.
        n_jobs : int, default -1

        Raises
        ------
        FileExistsError
            Naming the files that would be lost.
        OSError, ValueError
            If a folder cannot be written, or two outputs have one name.
        """
        files = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))

        def describe(i: int) -> Origin:
            photo, name = None if photos is None else photos[i], "" if names is None else names[i]
            if isinstance(photo, str | os.PathLike):
                self.protect([photo])
                return Origin(kind, name or Path(photo).name, self._file_id(Path(photo)))
            return Origin(kind, name, "" if photo is None else photo_id(photo))

        origins = thread_map(describe, range(len(files)), n_jobs if photos is not None else 1)
        for path, origin in zip(files, origins, strict=True):
            if not path.name:  # such as "."
                _refuse_special(path)
            folder, leftovers = self._inspect(path.parent)
            place = os.path.normcase(folder / path.name)
            if place in self._places or place in self._folders:
                raise ValueError(f"two outputs have the same name, {path}")
            self._places.add(place)
            own = leftovers.get(temporary_prefix(path), [])
            self._reserved[path] = _Reservation(origin, own)
            if recognise and path.exists() and not read_origin(path):
                with suppress(ValueError, OSError), reading(path):
                    if recognise(path):
                        log_origin(path, replace(origin, sha256=digest(path)))
        self.check(files)

    def check(self, paths: Iterable[PathLike]) -> None:
        """Raise FileExistsError if writing these reserved files now would lose anything."""
        reasons = ((path, self._objection(Path(path))) for path in paths)
        if lost := [f"{path} ({reason})" for path, reason in reasons if reason]:
            raise FileExistsError(
                f"These files would be lost:{listing(lost, 5)}\n"
                "Write somewhere else, or replace them with --overwrite (overwrite=True)."
            )

    @contextmanager
    def write(self, path: PathLike, **details: Any) -> Iterator[Path]:
        """Yield a temporary file with the same extension, which becomes the reserved `path`.

        What is at `path` is checked again when the block ends, in case it changed meanwhile.
        `details` set further fields of its `Origin`.
        """
        with self._write(path := Path(path), None) as temporary:
            yield temporary
            stamp_file(temporary, path, replace(self._reserved[path].origin, **details))

    def write_bytes(self, path: PathLike, data: bytes, **details: Any) -> None:
        """Write a reserved file from memory. `details` set further fields of its `Origin`."""
        with self._write(path := Path(path), ".part") as temporary:
            temporary.write_bytes(
                stamp(data, path, replace(self._reserved[path].origin, **details))
            )

    def write_mask(self, path: PathLike, mask: np.ndarray, classes: Sequence[str | None]) -> None:
        """Write a reserved PNG as `mimseg.io.write_mask` does, with a hash of its values.

        With that hash, a program that only compresses the file again cannot turn it into truth.
        """
        values = stored_values(mask, len(classes))
        self.write_bytes(
            path, encode_mask(values), pixels=digest(values), classes=classes_id(classes)
        )

    @contextmanager
    def lock(self, folder: PathLike) -> Iterator[None]:
        """Wait until no other run writes to `folder`, and keep the others out during the block.

        Use it around files that depend on each other, such as masks and their list of classes.
        The system releases the lock of a process that is killed.
        """
        from filelock import FileLock

        Path(folder).mkdir(parents=True, exist_ok=True)
        with FileLock(Path(folder, LOCK)):
            yield

    @contextmanager
    def _write(self, path: Path, suffix: str | None) -> Iterator[Path]:
        for leftover, changed in self._reserved[path].leftovers:
            with suppress(OSError):
                if leftover.stat().st_mtime_ns == changed:  # or else its run is still alive
                    leftover.unlink()
        with atomic_write(path, suffix) as temporary:
            yield temporary
            self.check([path])

    def _objection(self, path: Path) -> str | None:
        """Say why `path` needs `overwrite`, if it does; raise if it may not be replaced at all."""
        if not os.path.lexists(path):
            return None
        if not path.exists():
            return None if self.overwrite else "a broken link"
        _refuse_special(path)
        if file_identity(path) in self._inputs:
            raise FileExistsError(f"{path} is an input: write somewhere else")
        if self.overwrite:
            return None
        if not (status := path.stat()).st_mode & 0o222:
            return "read-only"
        if not status.st_size:
            return None
        # The log grows with each text file, so reading it again for each would take quadratic time.
        contents = digest(path) if path.suffix == ".txt" else ""
        if self._cleared.get(path) == contents:
            return None
        if (found := read_origin(path)) is None:
            return "not written by mimseg, or changed since"
        if found.state != "intact":
            return "changed since mimseg wrote it"
        if found.kind != (wanted := self._reserved[path].origin).kind:
            return f"another kind of output: {found.kind}"
        if not found.same_photo(wanted):
            return f"made from another photo, called {found.photo}"
        if contents:
            self._cleared[path] = contents
        return None

    def _inspect_folder(self, folder: Path) -> tuple[Path, dict[str, list[tuple[Path, int]]]]:
        """Check that a folder can be written. Return its real path, and what killed runs left."""
        real = folder.resolve()
        above = {os.path.normcase(parent) for parent in (real, *real.parents)}
        if clash := above & self._places:
            raise ValueError(f"two outputs have the same name, {clash.pop()}")
        self._folders |= above
        nearest = next(parent for parent in (real, *real.parents) if parent.exists())
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            reason = error.strerror if nearest.is_dir() else f"{nearest} is a file"
            raise OSError(f"The folder {folder} cannot be written: {reason}") from None
        leftovers: dict[str, list[tuple[Path, int]]] = {}
        for path in real.glob(".mimseg-*-*"):
            with suppress(OSError):
                entry = path, path.stat().st_mtime_ns
                leftovers.setdefault(path.name[: len(temporary_prefix(path))], []).append(entry)
        return real, leftovers


def _refuse_special(path: Path) -> None:
    if path.exists() and not path.is_file():
        what = "a folder" if path.is_dir() else "not an ordinary file"
        raise IsADirectoryError(f"{path} is {what}: give the name of a file to write")
