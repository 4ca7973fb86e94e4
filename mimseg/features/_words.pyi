import numpy as np

def nearest_words(points: np.ndarray, centres: np.ndarray) -> np.ndarray: ...
def add_residuals(
    points: np.ndarray,
    words: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    sums: np.ndarray,
) -> None: ...
