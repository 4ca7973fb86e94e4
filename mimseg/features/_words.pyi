import numpy as np

def panels(matrix: np.ndarray, bias: np.ndarray, fill: float) -> np.ndarray: ...
def encode(
    windows: np.ndarray,
    scales: np.ndarray | None,
    projection: np.ndarray,
    vocabularies: list[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]: ...
def nearest_words(windows: np.ndarray, vocabulary: np.ndarray) -> np.ndarray: ...
def residuals(
    points: np.ndarray, words: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def fisher_vector(
    points: np.ndarray,
    words: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    length: float,
) -> np.ndarray: ...
