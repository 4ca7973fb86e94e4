import numpy as np
from numpy.typing import NDArray

def add_values(
    labels: NDArray[np.int32],
    values: NDArray[np.float32],
    sums: NDArray[np.float64],
    areas: NDArray[np.int64],
) -> None: ...
def add_words(labels: NDArray[np.int32], words: NDArray, counts: NDArray[np.int32]) -> None: ...
