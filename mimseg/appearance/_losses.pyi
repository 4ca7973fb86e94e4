import numpy as np
from scipy import sparse

class Loss:
    shape: tuple[int, int]

class CrossEntropy(Loss):
    def __init__(self, targets: sparse.csr_array) -> None: ...

class Logistic(Loss):
    def __init__(self, outcomes: np.ndarray, weights: np.ndarray) -> None: ...

class Coverage(Loss):
    def __init__(
        self,
        pulls: sparse.csr_array,
        areas: np.ndarray,
        weights: np.ndarray,
        centring: float,
        ramp: tuple[float, float],
        powers: tuple[float, float],
    ) -> None: ...
