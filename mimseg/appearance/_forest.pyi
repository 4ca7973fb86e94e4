import numpy as np

def grow_tree(
    X: np.ndarray, rows: np.ndarray, seed: int, features: np.ndarray, thresholds: np.ndarray
) -> None: ...
def find_leaves(
    X: np.ndarray, features: np.ndarray, thresholds: np.ndarray, out: np.ndarray
) -> None: ...
