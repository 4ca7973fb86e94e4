"""Stages, the replaceable steps of both packages, and the one hash that identifies content."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

#: Metadata for a dataclass field that is no setting, such as a thread count or a cache folder.
LOCAL = MappingProxyType({"local": True})

_KINDS: dict[str, type[Stage]] = {}


class NoFingerprintError(TypeError):
    """A value has no content that can be hashed. A function is the usual case."""


class UnknownKindError(LookupError):
    """A file names a kind of stage that no class in this process has."""


class Stage:
    """A step that can say what it is, so that files, caches and runs need not know its class.

    A subclass names its `kind`, which files store, and is usually a dataclass whose fields are its
    settings. A subclass does not inherit its parent's kind, since it may compute something else.
    One without a kind works all the same, but is never cached, and cannot be restored from a file.

    Attributes
    ----------
    kind : str or None
        A stable name. Give your own a prefix, and a new name when its output changes.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass
    ... class Blur(Stage, kind="example.blur"):
    ...     radius: int = 2
    >>> Blur(3).settings()
    {'radius': 3}
    >>> Stage.restore("example.blur", {"radius": 3}).fingerprint == Blur(3).fingerprint
    True
    """

    kind: ClassVar[str | None] = None

    def __init_subclass__(cls, kind: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.kind = kind
        if kind is not None:
            # The same class may be defined again, as when a notebook's cell is run twice.
            known = _KINDS.get(kind, cls)
            if (known.__module__, known.__qualname__) != (cls.__module__, cls.__qualname__):
                raise ValueError(f"The kind {kind!r} already belongs to {known.__qualname__}.")
            _KINDS[kind] = cls

    def settings(self) -> dict[str, Any]:
        """Return all that defines the stage: plain data, learned arrays and other stages.

        By default these are the dataclass fields, except those marked `LOCAL`. The keys are part
        of the file formats. To rename a field, keep its key here and in `from_settings`.
        """
        if not is_dataclass(self):
            raise TypeError(f"{type(self).__name__} must be a dataclass, or define settings().")
        return {f.name: getattr(self, f.name) for f in fields(self) if "local" not in f.metadata}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Build the stage that `settings` describe."""
        return cls(**settings)

    @classmethod
    def restore(cls, kind: str, settings: Mapping[str, Any]) -> Self:
        """Build a stage of a kind that derives from this class. Nothing is imported to find it.

        `LOCAL` fields are left at their defaults: a file must not decide where its reader writes.
        """
        found = _KINDS.get(kind)
        if found is None or not issubclass(found, cls):
            raise UnknownKindError(
                f"No stage of the kind {kind!r} is defined. Import the code that defines it first."
            )
        local = (
            {f.name for f in fields(found) if "local" in f.metadata} if is_dataclass(found) else ()
        )
        return found.from_settings({k: v for k, v in settings.items() if k not in local})

    @property
    def fingerprint(self) -> str:
        """A hash of everything that the stage's output depends on.

        Raises
        ------
        NoFingerprintError
            If the stage has no kind, or holds something opaque, such as a function.
        """
        return digest(self.required_kind(), self.settings())

    def required_kind(self) -> str:
        """Return `kind`, or raise `NoFingerprintError` if the class does not name one."""
        if self.kind is None:
            raise NoFingerprintError(f"{type(self).__name__} does not name its kind.")
        return self.kind

    def set_local(self, **values: Any) -> None:
        """Set those of these fields that the stage has and that are marked `LOCAL`."""
        if is_dataclass(self):
            for name in values.keys() & {f.name for f in fields(self) if "local" in f.metadata}:
                setattr(self, name, values[name])


def digest(*values: Any) -> str:
    """Hash values by their content, as 64 hexadecimal digits.

    Parameters
    ----------
    *values
        Numbers, text, None, bytes, arrays, stages, and lists, tuples and dicts of those. A
        `pathlib.Path` stands for the bytes in that file. The order of a dict's keys is ignored.
        One file or bytes object alone gives its ordinary SHA-256.

    Raises
    ------
    NoFingerprintError
        For any other value.
    """
    match values:
        case [Path() as path]:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        case [bytes() as data]:
            return hashlib.sha256(data).hexdigest()
    state = hashlib.sha256()
    for part in _parts(values):
        state.update(part)
    return state.hexdigest()


def _parts(value: Any) -> Iterator[Any]:
    """Yield buffers that spell out a value, so that no two values give the same bytes."""
    match value:
        case np.generic():
            yield from _parts(value.item())
        case None | bool() | int() | float() | str():
            yield f"{value!a},".encode()
        case Path() | bytes():
            yield f"<{digest(value)}>".encode()
        case Stage():
            yield f"<stage {value.fingerprint}>".encode()
        case np.ndarray() if not value.dtype.hasobject:
            yield f"<{value.dtype.str} {value.shape}>".encode()
            yield np.ascontiguousarray(value).data
        case Mapping():
            yield b"{"
            yield from _parts([[key, value[key]] for key in sorted(value, key=repr)])
        case list() | tuple():
            yield f"[{len(value)},".encode()
            for item in value:
                yield from _parts(item)
        case _:
            raise NoFingerprintError(f"A {type(value).__name__} has no content to hash.")
