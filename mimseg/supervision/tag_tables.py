"""Tags given in Python as a table of flags, with a row per photo and a column per class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..io import clean_tags, name_key
from ..io.tags import Tags


def column_names(tags: Any) -> list[str]:
    """Return the classes of a data frame; nothing if it only numbers its columns, or is none."""
    columns = list(getattr(tags, "columns", ()))
    return [] if columns == list(range(len(columns))) else [str(name) for name in columns]


def read_tags(tags: Any, n_images: int, classes: Sequence[str] = ()) -> list[Tags]:
    """Return each photo's class names, or None where they are unknown.

    Parameters
    ----------
    tags : sequence, data frame, (n_images, C) array or None
        Names, as `mimseg.io.clean_tags` takes them, or a table of 0 and 1 in which a row of NaN
        means unknown.
    n_images : int
    classes : sequence of str
        The names of the columns of a table that has none of its own.
    """
    names, table = column_names(tags), _as_numbers(tags)
    if names and (table is None or not _holds_flags(table)):
        raise ValueError(
            f"A table of tags needs only columns of 0 and 1, one for each class; it has {names}. "
            "Select those columns, or pass the one column that holds each photo's names."
        )
    if table is not None and _holds_flags(table):
        names = names or list(classes)
        if table.shape[1] == len(names):
            tags = [None if np.isnan(row[0]) else np.compress(row, names).tolist() for row in table]
        elif table.shape[1] > 1:
            raise ValueError(
                f"tags is a table of 0 and 1 with {table.shape[1]} columns, so it needs as many "
                f"names in `classes`, not {len(names)}."
            )
    elif hasattr(tags, "columns"):  # iterating a data frame would give its column numbers
        tags = np.asarray(tags).tolist()
    rows = clean_tags(tags, n_images)
    used = {name for row in rows for name in row or ()}
    positions = {str(k) for k in range(len(classes))} - set(map(name_key, classes))
    if used and used <= positions:
        raise ValueError("tags holds positions in `classes`. Give the names of the classes.")
    return rows


def _as_numbers(tags: Any) -> np.ndarray | None:
    """Return tags as an (n_images, C) float array, if they are a rectangle of numbers."""
    try:
        table = np.asarray(tags.toarray() if sparse.issparse(tags) else tags)
        is_text = any(isinstance(cell, str | bytes) for cell in table.flat[:1000])
        return table.astype(float) if table.ndim == 2 and table.size and not is_text else None
    except TypeError, ValueError:
        return None


def _holds_flags(table: np.ndarray) -> bool:
    return bool((np.isin(table, (0, 1)).all(axis=1) | np.isnan(table).all(axis=1)).all())
