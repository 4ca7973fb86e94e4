import numpy as np

def build_arcs(
    edges: np.ndarray, n_nodes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]: ...
