"""Results of slow stages on disk, so that a fit that was killed resumes where it stopped."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from . import __version__
from .io import atomic_write

Arrays = dict[str, np.ndarray]
Folder = str | os.PathLike | None


def digest(*values: Any) -> str:
    """Hash arrays, plain values, and containers and dataclasses of them."""
    state = hashlib.sha256()
    pending = list(values)
    while pending:
        value = pending.pop()
        if isinstance(value, np.ndarray):
            state.update(f"{value.dtype}{value.shape}".encode())
            state.update(np.ascontiguousarray(value).data)
        elif is_dataclass(value):
            pending.append([getattr(value, field.name) for field in fields(value)])
        elif isinstance(value, dict):
            pending.append(list(value.items()))
        elif isinstance(value, list | tuple):
            state.update(f"[{len(value)}".encode())
            pending += value
        else:
            state.update(f"{value!r},".encode())
    return state.hexdigest()[:32]


def recall(path: Path) -> Arrays | None:
    """Return what `store` wrote; None if it is not there, or is damaged."""
    try:
        return load_file(path)
    except (FileNotFoundError, SafetensorError):
        return None


def store(path: Path, arrays: Arrays) -> None:
    """Write arrays, whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary:
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, temporary)


def cached(folder: Folder, stage: str, inputs: Any, compute: Callable[[], Arrays]) -> Arrays:
    """Return ``compute()``, from `folder` if it has been done for the same inputs."""
    if folder is None:
        return compute()
    path = Path(folder) / stage / f"{digest(__version__, inputs)}.safetensors"
    if (arrays := recall(path)) is None:
        store(path, arrays := compute())
    return arrays
