import numpy as np

def products_at(
    rows: np.ndarray, weights: np.ndarray, indptr: np.ndarray, indices: np.ndarray, out: np.ndarray
) -> None: ...
