import numpy as np
from numpy.typing import NDArray

def merge(
    labels: NDArray[np.int32],
    planes: NDArray[np.uint8],
    chroma_scale: float,
    position_scale: float,
    n_regions: int,
) -> None: ...
