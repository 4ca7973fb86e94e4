import numpy as np

def find_overlaps(
    labels: np.ndarray,
    ys: np.ndarray,
    xs: np.ndarray,
    cells: np.ndarray,
    regions: np.ndarray,
    pixels: np.ndarray,
) -> int: ...
def add_words(
    cells: np.ndarray, regions: np.ndarray, shares: np.ndarray, words: np.ndarray, out: np.ndarray
) -> None: ...
def add_moments(
    cells: np.ndarray, regions: np.ndarray, shares: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None: ...
