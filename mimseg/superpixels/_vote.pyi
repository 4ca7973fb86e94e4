import numpy as np

def vote(
    photo: np.ndarray,
    regions: np.ndarray,
    labels: np.ndarray,
    band: np.ndarray,
    step: int,
    affinity: np.ndarray,
    out: np.ndarray,
) -> None: ...
