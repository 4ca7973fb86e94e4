import numpy as np

from ._losses import Loss
from .linear import Linear

class Descent:
    def __init__(
        self,
        linear: Linear,
        descriptors: np.ndarray,
        loss: Loss,
        rows: np.ndarray,
        bounds: np.ndarray,
    ) -> None: ...
    def run(self, n_steps: int, decay: float) -> np.ndarray: ...
    def first_gradient(self) -> np.ndarray: ...
