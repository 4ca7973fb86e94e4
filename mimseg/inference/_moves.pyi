import numpy as np

class Solver:
    def __init__(
        self,
        first: np.ndarray,
        head: np.ndarray,
        sister: np.ndarray,
        half_weight: np.ndarray,
        scale: float,
        n_labels: int,
    ) -> None: ...
    def set_costs(
        self, indptr: np.ndarray, indices: np.ndarray, costs: np.ndarray, start: np.ndarray | None
    ) -> None: ...
    def run(self, max_sweeps: int) -> np.ndarray: ...
