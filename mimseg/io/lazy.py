"""Sequences whose items are made when they are asked for."""

import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np


class LazySequence[Item](Sequence[Item]):
    """A read-only sequence that calls ``function(i)`` for item ``i``, and stores no results.

    A slice, a list of indices or a boolean array selects another lazy sequence. It can be
    pickled if its function can: a module's function, a method or a `functools.partial` of those.

    Parameters
    ----------
    length : int
    function : callable

    Examples
    --------
    >>> from mimseg.io import LazySequence
    >>> list(LazySequence(10, hex)[[2, -1]])
    ['0x2', '0x9']
    """

    def __init__(self, length: int, function: Callable[[int], Item]) -> None:
        self._indices = np.arange(length)
        self._function = function

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or np.ndim(index):
            return self._select(index)
        return self._function(int(self._indices[operator.index(index)]))

    def __iter__(self) -> Iterator[Item]:
        return map(self._function, self._indices.tolist())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} items>"

    def _select(self, index: Any) -> Self:
        part = copy.copy(self)
        part._indices = self._indices[list(index) if isinstance(index, tuple) else index]
        return part
