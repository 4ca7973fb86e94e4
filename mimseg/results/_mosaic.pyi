import numpy as np

def blend(
    maps: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    probabilities: np.ndarray,
    joined: np.ndarray,
    sums: np.ndarray | None,
) -> None: ...
