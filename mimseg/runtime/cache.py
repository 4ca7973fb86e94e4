"""Results of slow stages on disk, for a later fit, or one that resumes after it was killed."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from .. import __version__
from .files import PathLike, atomic_write
from .stages import NoFingerprintError, digest
from .user_cache import user_cache

Arrays = dict[str, np.ndarray]
Folder = PathLike | None

#: As a folder, stands for the user's cache; see `mimseg.runtime.user_cache`.
AUTO = "auto"
# What takes long enough, for its size, to be kept without being asked for.
_AUTOMATIC_STEPS = ("networks", "maps", "outlines")


def named_folder(folder: Folder) -> Path | None:
    """Return the folder that the user named, if any. "off" is another word for None."""
    return None if folder is None or folder in (AUTO, "off") else Path(folder)


def write_arrays(path: PathLike, arrays: Arrays, **header: str) -> None:
    """Write named arrays as a safetensors file with a checksum, whole or not at all."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    with atomic_write(path) as temporary:
        temporary.write_bytes(save(arrays, header | {"checksum": checksum(arrays)}))


def read_arrays(path: PathLike) -> tuple[Arrays, dict[str, str]]:
    """Return the arrays and the header that `write_arrays` wrote; ValueError if it is damaged."""
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error}).") from error
    if header.get("checksum") != checksum(arrays):
        raise ValueError(f"{path} is damaged: its checksum does not match.")
    return arrays, header


def checksum(arrays: Arrays) -> str:
    """Return a CRC-32 of the arrays with their names, types and shapes."""
    value = 0
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), value)
        value = zlib.crc32(array.reshape(-1).view(np.uint8).data, value)
    return f"{value:08x}"


class Entry:
    """The place in a cache folder for the result of one step on some inputs.

    With no folder, or with inputs that cannot be hashed, nothing is kept.

    Parameters
    ----------
    folder : path, "auto" or None
        "auto" is the user's cache, which keeps only the slowest steps, and whose faults are
        ignored.
    step : str
        The subfolder.
    inputs : object
        Everything that the result depends on, stages included, as `digest` takes it.
    """

    def __init__(self, folder: Folder, step: str, inputs: Any) -> None:
        self.path = None
        self._cache = user_cache() if folder == AUTO and step in _AUTOMATIC_STEPS else None
        if (root := self._cache.folder if self._cache else named_folder(folder)) is not None:
            with suppress(NoFingerprintError):
                self.path = root / step / f"{digest(__version__, inputs)}.safetensors"

    def read(self) -> Arrays | None:
        """Return the result, or None if it is missing or damaged."""
        if self.path is None:
            return None
        try:
            arrays = read_arrays(self.path)[0]
        except OSError, ValueError:
            return None
        if self._cache:
            self._cache.mark_used(self.path)
        return arrays

    def write(self, arrays: Arrays) -> None:
        """Keep the result."""
        if self.path and self._cache:
            with suppress(OSError):  # a full disk must not stop work that asked for no cache
                if self._cache.make_room(sum(array.nbytes for array in arrays.values())):
                    write_arrays(self.path, arrays)
        elif self.path:
            write_arrays(self.path, arrays)


def cached(folder: Folder, step: str, inputs: Any, compute: Callable[[], Arrays]) -> Arrays:
    """Return ``compute()``, from the cache if it has run on the same inputs; see `Entry`."""
    entry = Entry(folder, step, inputs)
    if (arrays := entry.read()) is None:
        entry.write(arrays := compute())
    return arrays
