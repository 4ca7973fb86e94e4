import numpy as np
from numpy.typing import NDArray

from .index import Index, Queries

NEIGHBOUR: np.dtype

def search_rows(
    index: Index,
    queries: Queries,
    chosen: NDArray[np.int32],
    p: int,
    tightness: float,
    patience: float,
    found: NDArray,
) -> None: ...
