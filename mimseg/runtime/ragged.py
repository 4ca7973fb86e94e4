"""Index arithmetic for ragged arrays: rows of different lengths, stored end to end.

As in a CSR matrix, row i is ``values[offsets[i]:offsets[i + 1]]``. All results are int32, as
the kernels need, and a ValueError is raised where they would not fit.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_INDEX = 2**31 - 1


def starts(sizes: ArrayLike) -> NDArray[np.int32]:
    """Return the (n + 1,) offsets of rows of these (n,) sizes.

    Examples
    --------
    >>> from mimseg.runtime.ragged import starts
    >>> starts([2, 0, 3]).tolist()
    [0, 2, 2, 5]
    """
    return _as_indices(np.concatenate([[0], np.cumsum(_as_indices(sizes), dtype=np.int64)]))


def ranges(first: NDArray, sizes: ArrayLike) -> NDArray[np.int32]:
    """Concatenate ``range(first[i], first[i] + sizes[i])`` over i.

    Examples
    --------
    >>> from mimseg.runtime.ragged import ranges
    >>> ranges([10, 4], [2, 3]).tolist()
    [10, 11, 4, 5, 6]
    """
    offsets = starts(sizes)
    shifts = np.repeat(_as_indices(first) - offsets[:-1], np.diff(offsets))
    return _as_indices(shifts + np.arange(offsets[-1], dtype=np.int64))


def owners(offsets: NDArray) -> NDArray[np.int32]:
    """Return the row that each element belongs to, from the rows' (n + 1,) offsets.

    Examples
    --------
    >>> from mimseg.runtime.ragged import owners
    >>> owners([0, 2, 2, 5]).tolist()
    [0, 0, 2, 2, 2]
    """
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def _as_indices(values: ArrayLike) -> NDArray[np.int32]:
    array = np.asarray(values)
    for value in (array.min(initial=0), array.max(initial=0)):
        if not 0 <= value.item() <= MAX_INDEX:
            raise ValueError(
                f"A size or index of {value:,} is outside the supported range, 0 to {MAX_INDEX:,}."
            )
    return array.astype(np.int32)


def ranks(groups: NDArray, values: NDArray) -> NDArray[np.int32]:
    """Return the place of each value within its group, from 0 for the lowest.

    Examples
    --------
    >>> from mimseg.runtime.ragged import ranks
    >>> ranks(np.array([7, 3, 7, 7]), np.array([0.5, 0.9, 0.1, 0.5])).tolist()
    [1, 0, 0, 2]
    """
    order, places = np.lexsort((values, groups)), np.empty(len(groups), np.int64)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return _as_indices(places)
