import numpy as np

KERNELS: tuple[int, ...]

def pack(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
def linear(
    x: np.ndarray,
    panels: np.ndarray,
    steps: np.ndarray,
    bias: np.ndarray,
    kernel: int,
    *,
    epsilon: float | None = None,
    gelu: bool = False,
    after_gelu: bool = False,
    into: np.ndarray | None = None,
    add: bool = False,
) -> np.ndarray: ...
def attend(qkv: np.ndarray, kernel: int) -> np.ndarray: ...
