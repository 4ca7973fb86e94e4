"""Models in one file, without pickle.

The file is safetensors. Its header has the format's version and a checksum. Its array
"description" is a JSON tree, in which lists and plain values stand for themselves, and each object
has one key that says what it is:

==========  ================================================================================
"stage"     A stage's kind and its settings. Only stages that are already defined are built.
"array"     The name of another array in the file.
"bytes"     A range of the array "bytes".
"csr"       The parts of a sparse matrix.
"tuple"     Its items.
"dict"      Its items.
"code"      The parameter and the name of a user's function, which must be passed to `load`.
==========  ================================================================================
"""

import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from scipy import sparse

from ..runtime.cache import Arrays, read_arrays, write_arrays
from ..runtime.files import PathLike
from ..runtime.stages import Stage, UnknownKindError
from .migrations import migrate

FORMAT = 3
MAX_BYTES = 98_000_000
#: Parameters that belong to one machine. A file must not decide where its reader writes.
LOCAL_PARAMETERS = ("cache_dir", "n_jobs", "verbose")
#: Parameters that may be a user's function, which a file cannot hold.
FUNCTION_PARAMETERS: tuple[str, ...] = ("features", "segmenter", "bands")


class MissingCodeError(ValueError):
    """A model was fitted with a user's own code, which was not passed to `load`."""


def write_model(path: PathLike, model: Stage) -> None:
    """Write a fitted estimator. Its training masks are left out if the file would pass 100 MB."""
    if model.kind is None:
        raise _unsavable(model)
    settings = model.settings()
    writer = _Writer(model.kind, settings)
    if writer.n_bytes > MAX_BYTES and settings.pop("training", None) is not None:
        warnings.warn(
            "The training masks do not fit in a 100 MB model file, and are not in it. "
            "Write them out from masks_.",
            stacklevel=3,
        )
        settings.pop("questions", None)  # they are about those masks
        writer = _Writer(model.kind, settings)
    write_arrays(path, writer.arrays, mimseg=str(FORMAT))


def read_model(path: PathLike, code: Callable[[str, str], Any], local: dict[str, Any]) -> Any:
    """Read a file of this or any earlier format.

    Parameters
    ----------
    path : path
    code : callable
        From a parameter and a name to the user's own object, or a `MissingCodeError`.
    local : dict
        Values for the fields of stages that belong to this machine.
    """
    version = _version(Path(path))
    arrays, header = read_arrays(path)
    try:
        tree = migrate(json.loads(arrays["description"].tobytes()), version, header, arrays)
        return _Reader(arrays, code, local).read(tree)
    except (MissingCodeError, UnknownKindError) as error:
        raise ValueError(f"{path} cannot be loaded yet. {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error


def _version(path: Path) -> int:
    path.open("rb").close()  # for the usual errors, which name the file
    try:
        with safe_open(path, "np") as file:
            version = (file.metadata() or {}).get("mimseg", "")
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged, or is not a mimseg model ({error}).") from error
    if not version.isdecimal():
        raise ValueError(f"{path} is not a mimseg model.")
    if int(version) > FORMAT:
        raise ValueError(
            f"{path} is in model format {version}, and this mimseg reads up to {FORMAT}. "
            "Upgrade mimseg."
        )
    return int(version)


def _unsavable(value: Any) -> ValueError:
    return ValueError(
        f"This model holds a {type(value).__name__}, which cannot be saved without pickle. A stage "
        'of your own needs a kind, as in class Mine(Term, kind="my.term"), and settings that are '
        'plain data or arrays. In place of your own classifier, use appearance="softmax", "erhf" '
        'or "histogram". Or pickle the model yourself.'
    )


class _Writer:
    """Splits an estimator's settings into arrays and a description."""

    def __init__(self, kind: str, settings: dict[str, Any]) -> None:
        self.arrays: Arrays = {}
        self._blob = bytearray()
        self._code = _own_code(settings["parameters"])
        tree = {"stage": [kind, self._items(settings)]}
        description = json.dumps(tree, separators=(",", ":")).encode()
        self.arrays["bytes"] = np.frombuffer(self._blob, np.uint8)
        self.arrays["description"] = np.frombuffer(description, np.uint8)
        self.n_bytes = sum(array.nbytes for array in self.arrays.values())

    def _items(self, items: dict[str, Any]) -> dict[str, Any]:
        if not all(isinstance(key, str) for key in items):  # JSON would turn them into text
            raise _unsavable(items)
        return {key: self._write(item) for key, item in items.items()}

    def _write(self, value: Any) -> Any:
        match value:
            case None | bool() | int() | float() | str():
                return value
            case np.generic():
                return value.item()
            case os.PathLike():
                return os.fspath(value)
            case list():
                return [self._write(item) for item in value]
            case tuple():
                return {"tuple": self._write(list(value))}
            case dict():
                return {"dict": self._items(value)}
            case bytes():
                self._blob += value
                return {"bytes": [len(self._blob) - len(value), len(self._blob)]}
            case np.ndarray() if value.dtype.kind in "biuf":
                self.arrays[name := str(len(self.arrays))] = value
                return {"array": name}
            case sparse.csr_array():
                return {"csr": self._write([value.data, value.indices, value.indptr, value.shape])}
            case Stage() if value.kind is not None:
                return {"stage": [value.kind, self._items(value.settings())]}
        if id(value) not in self._code:
            raise _unsavable(value)
        return {"code": self._code[id(value)]}


def _own_code(parameters: dict[str, Any]) -> dict[int, list[str]]:
    """Return, by its identity, the parameter and name of each object that may be left out."""
    code = {id(metric): ["metrics", metric.name] for metric in parameters["metrics"]}
    named = [(p, parameters[p]) for p in FUNCTION_PARAMETERS if callable(parameters[p])]
    if isinstance(parameters["appearance"], list | tuple):  # those that lost are not needed again
        named += [("appearance", choice) for choice in parameters["appearance"]]
    return code | {id(v): [p, getattr(v, "__name__", type(v).__name__)] for p, v in named}


class _Reader:
    """Puts together what `_Writer` took apart."""

    def __init__(
        self, arrays: Arrays, code: Callable[[str, str], Any], local: dict[str, Any]
    ) -> None:
        self._arrays, self._code, self._local = arrays, code, local

    def read(self, node: Any) -> Any:
        match node:
            case list():
                return [self.read(item) for item in node]
            case {"tuple": items}:
                return tuple(self.read(items))
            case {"dict": items}:
                return {key: self.read(item) for key, item in items.items()}
            case {"bytes": [start, stop]}:
                return self._arrays["bytes"][start:stop].tobytes()
            case {"array": name}:
                return self._arrays[name]
            case {"csr": items}:
                *parts, shape = self.read(items)
                matrix = sparse.csr_array(tuple(parts), shape)
                matrix.check_format()
                return matrix
            case {"code": [parameter, name]}:
                return self._code(parameter, name)
            case {"stage": [kind, settings]}:
                stage = Stage.restore(kind, self.read({"dict": settings}))
                stage.set_local(**self._local)
                return stage
            case dict():
                raise ValueError(f"an unknown entry {list(node)}")
        return node
