"""What a format is, and what its reader is given."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from ..class_lists import ClassList
from ..files import find_images
from ..images import Source
from ..index import PhotoIndex
from ..limits import MAX_XML_BYTES
from ..shapes import Annotation
from ..text import parse_xml, read_bytes, read_json

#: The tags of each photo, by its position in a `PhotoIndex`. A photo that is left out is unknown.
PhotoTags = dict[int, list[str]]


@dataclass
class LabelFile:
    """A file that may hold labels. However many formats inspect it, it is parsed only once."""

    path: Path
    named: bool = False  # the user gave this very file, as opposed to its folder

    @cached_property
    def head(self) -> bytes:
        """The first 64 kB, without zero bytes, so that ASCII marks are found in UTF-16 too."""
        with self.path.open("rb") as file:
            return file.read(1 << 16).replace(b"\0", b"")

    @cached_property
    def json(self) -> Any:
        """The contents, parsed as JSON."""
        return read_json(self.path)

    @cached_property
    def xml(self) -> Element:
        """The root element of the contents, parsed as XML."""
        return parse_xml(read_bytes(self.path, MAX_XML_BYTES))


@dataclass
class Context:
    """The photos that are being labelled, and the options of `mimseg.load_dataset`."""

    photos: PhotoIndex
    sources: Sequence[Source] = ()  # the file of each photo
    folders: Sequence[Path] = ()  # where a reader may look for files that an annotation names
    columns: Sequence[str] | None = None
    separator: str | None = None
    no_tag: Collection[str] = ()  # the `name_key` of each name that means "none of the classes"
    skip_missing: bool = False
    n_jobs: int | None = -1
    class_list: Callable[[], ClassList | None] | None = None  # reads the one that applies
    class_list_near: Callable[[Path], ClassList | None] | None = None  # for the files in a folder
    class_file: Path | None = None  # the list that the user named
    memo: dict[Any, Any] = field(default_factory=dict)  # for what many files of a format share

    @cached_property
    def classes(self) -> list[str | None] | None:
        """The names of the classes, for tags that are given as numbers."""
        listed = self.class_list() if self.class_list else None
        return listed.names if listed else None

    @cached_property
    def pictures(self) -> dict[str, list[Path]]:
        """The pictures in `folders` by file name, for an annotation that names its mask."""
        by_name: dict[str, list[Path]] = {}
        for path in {path for folder in self.folders for path in find_images(folder)}:
            by_name.setdefault(path.name, []).append(path)
        return by_name


@dataclass(frozen=True)
class Format:
    """One way to store labels. Each module of this package defines its own as ``FORMAT``.

    Attributes
    ----------
    name : str
        As shown in messages and in `Dataset.origins`.
    suffixes : collection of str
        The lower-case extensions of its files.
    recognises : callable
        Tells whether a file with one of `suffixes` has the marks of this format. It should look
        at ``file.head`` before it parses anything, since the file may be another program's.
    read : callable, optional
        For a format of drawings: returns an `Annotation` for each photo in the file.
    read_tags : callable, optional
        For a format of tags alone: returns the tags of the photos that the file lists.
    match_mask : callable, optional
        For a format with its own way to name masks: returns None for any other picture, or else
        the name of the photo, without its extension, and the classes that the mask indexes.
    extras : compiled pattern, optional
        Found in the path of each picture that is neither a photo nor a mask, such as a preview.
    advice : str, optional
        For files that are recognised but yield no labels: what the user can do about it.
    """

    name: str
    suffixes: Collection[str] = ()
    recognises: Callable[[LabelFile], Any] = bool
    read: Callable[[LabelFile, Context], list[Annotation]] | None = None
    read_tags: Callable[[LabelFile, Context], PhotoTags] | None = None
    match_mask: Callable[[Path], tuple[str, Sequence[str]] | None] | None = None
    extras: re.Pattern[str] | None = None
    advice: str = ""

    def refusal(self, path: Path) -> str:
        """Say what a file of this format is, and what to do about it."""
        return f"{path} ({self.name}): {self.advice}"
