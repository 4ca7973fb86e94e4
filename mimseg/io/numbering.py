"""Which value each class has in the masks that are written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .limits import check_classes
from .masks import VOID
from .tags import is_background, name_key


def number_classes(classes: Iterable[str], listed: Sequence[str | None] = ()) -> list[str | None]:
    """Return the class of each value in written masks, as the command line numbers them.

    Parameters
    ----------
    classes : sequence of str
        Such as ``model.classes_``.
    listed : sequence of (str or None), optional
        A class list, whose numbers are kept. None marks a number that is not used.

    Returns
    -------
    list of (str or None)
        Background is 0, unless `listed` gives that to another class. Classes that are not listed
        follow in their own order, so one that is added to a model renumbers no other.

    Examples
    --------
    >>> from mimseg.io import number_classes
    >>> number_classes(["cat", "dog", "background"])
    ['background', 'cat', 'dog']
    >>> number_classes(["cat", "dog", "background"], [None, "dog", "bird"])
    ['background', 'dog', 'bird', 'cat']
    """
    spelling = {name_key(name): str(name) for name in classes}
    numbered = [name and spelling.pop(name_key(name), name) for name in listed]
    for name in spelling.values():
        if is_background(name) and not any(numbered[:1]):
            numbered[:1] = [name]
    numbered += [name for name in spelling.values() if name not in numbered[:1]]
    check_classes(len(numbered))
    return numbered


@dataclass(frozen=True)
class Numbering:
    """The classes that given masks index, and the class of each value in the written ones."""

    classes: list[str]
    values: Sequence[str | None]

    @property
    def things(self) -> list[str]:
        """The written classes in order, without the background."""
        return [name for name in self.values if name is not None and not is_background(name)]

    def renumber(self, mask: np.ndarray) -> np.ndarray:
        """Turn indices into `classes` into indices into `values`."""
        return mask if self.classes == self.values else self._table[mask]

    @cached_property
    def _table(self) -> np.ndarray:
        return np.array([*map(self.values.index, self.classes), VOID], np.int16)
