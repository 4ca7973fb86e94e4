from collections.abc import Sequence

import numpy as np

def vote(
    photo: np.ndarray | None, regions: np.ndarray, labels: np.ndarray, steps: Sequence[int]
) -> None: ...
