"""The ``classes.txt`` of an output folder, which must stay right for every mask in it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .class_lists import class_list_text, read_class_list
from .files import find_files
from .formats.mask_pictures import looks_like_mask
from .formats.writers import CLASS_LIST
from .guard import Guard
from .origin import generated, is_output_folder, read_origin, still_names

_OWN_LISTS = (
    CLASS_LIST,
    "labelmap.txt",
    "data.yaml",
    "annotations.xml",
)  # of the formats that hold pictures
Names = Sequence[str | None]


class MaskFolder:
    """Reserves and writes the class list for some masks, in a folder that may hold others.

    Parameters
    ----------
    folder : Path
    masks : sequence of Path
        The masks that are to be written.
    guard : Guard
    classes : sequence of str, optional
        If they are known already, they are checked now.
    """

    def __init__(
        self, folder: Path, masks: Sequence[Path], guard: Guard, classes: Names | None
    ) -> None:
        self.folder, self.masks, self.guard = folder, set(masks), guard
        self.path = folder / CLASS_LIST
        if classes is not None:
            self.check(classes)
        guard.reserve(self.path, "classes", recognise=lambda _: self._is_ours(classes))

    def check(self, classes: Names) -> None:
        """Raise FileExistsError before the long work if `writing` will."""
        if not self.guard.overwrite:
            self._check_others(classes)

    def in_use(self) -> Names:
        """Return our own list if masks that are not to be replaced depend on it, or else ()."""
        others = (path for path in self._pictures() if path not in self.masks)
        needed = generated([self.path]) and any(map(looks_like_mask, others))
        return read_class_list(self.path).names if needed else ()

    @contextmanager
    def writing(self, classes: Names) -> Iterator[None]:
        """Write the list around the block that writes the masks, so that a kill misnames none."""
        self.guard.check([self.path])
        self._check_others(classes)
        data = class_list_text(classes).encode()
        if self._lists(classes):
            yield
        elif any(map(Path.exists, self.masks)) and not self._extends(classes):
            self.path.unlink(missing_ok=True)  # no list is right while old and new masks are mixed
            yield
            self.guard.write_bytes(self.path, data)
        else:
            self.guard.write_bytes(self.path, data)
            yield

    def _lists(self, classes: Names) -> bool:
        return self.path.is_file() and self.path.read_bytes() == class_list_text(classes).encode()

    def _extends(self, classes: Names) -> bool:
        """Tell whether `classes` start with our own list, so that no value changes its meaning."""
        old = read_class_list(self.path).names if generated([self.path]) else [None]
        return any(old) and old == list(classes[: len(old)])

    def _is_ours(self, classes: Names | None) -> bool:
        """Tell whether the list is the one to be written, or that of our masks beside it."""
        if classes is not None and self._lists(classes):
            return True
        names = read_class_list(self.path).names
        origins = filter(None, map(read_origin, self._pictures()))
        return self._lists(names) and any(still_names(o.classes, names) for o in origins)

    def _pictures(self) -> Iterator[Path]:
        """Yield the pictures that the list applies to: those that have no nearer one."""
        for path in find_files(self.folder, {".png", ".tif"}):
            inner = path.relative_to(self.folder).parents[:-1]
            if not any((self.folder / f / name).exists() for f in inner for name in _OWN_LISTS):
                yield path

    def _check_others(self, classes: Names) -> None:
        """Refuse to give new names to the values in the masks of other photos."""
        listed = self.path.exists()
        if self._lists(classes) or self._extends(classes):
            return
        if not (listed or is_output_folder(self.folder)):
            return

        def misnamed(path: Path) -> bool:
            if (origin := read_origin(path)) and origin.classes:
                return not still_names(origin.classes, classes)
            return listed and looks_like_mask(path)

        others = (path for path in self._pictures() if path not in self.masks)
        if other := next(filter(misnamed, others), None):
            message = (
                f"{self.folder} holds masks with other classes, such as {other.name}, which a "
                f"new {CLASS_LIST} misnames. Write to another folder, or delete them."
            )
            if not self.guard.overwrite:
                raise FileExistsError(message)
            warnings.warn(message, stacklevel=2)
