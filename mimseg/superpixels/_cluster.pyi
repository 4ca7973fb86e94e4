import numpy as np
from numpy.typing import NDArray

def place_seeds(planes: NDArray[np.uint8], rows: int, columns: int) -> NDArray[np.float32]: ...
def cluster(
    planes: NDArray[np.uint8],
    seeds: NDArray[np.float32],
    chroma_scale: float,
    position_scale: float,
    reach: float,
    n_rounds: int,
) -> NDArray[np.int32]: ...
