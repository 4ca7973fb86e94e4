import numpy as np

def subtract_support(
    indptr: np.ndarray,
    indices: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
) -> None: ...
