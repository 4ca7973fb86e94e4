"""A SLIC-style segmenter."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._cluster import cluster
from ._merge import merge

SEEDS_PER_SUPERPIXEL = 2
N_ROUNDS = 4


def slic(
    image: ArrayLike, n_superpixels: int = 150, compactness: float = 15.0
) -> NDArray[np.int32]:
    """Cut an RGB uint8 image into connected superpixels, numbered from 0."""
    lab = cv2.cvtColor(cv2.GaussianBlur(np.ascontiguousarray(image), (3, 3), 0), cv2.COLOR_RGB2Lab)
    planes = np.ascontiguousarray(lab.transpose(2, 0, 1))
    height, width = planes.shape[1:]
    n_seeds = min(SEEDS_PER_SUPERPIXEL * n_superpixels, height * width)
    rows = min(max(round(math.sqrt(n_seeds * height / width)), 1), height, n_seeds)
    columns = min(math.ceil(n_seeds / rows), width)
    y, x = np.divmod(np.arange(rows * columns), columns)
    y, x = (y + 0.5) * height / rows, (x + 0.5) * width / columns
    seeds = np.column_stack([*planes[:, y.astype(int), x.astype(int)], y - 0.5, x - 0.5])
    step = max(height / rows, width / columns)
    labels = cluster(planes, seeds.astype(np.float32), step, (compactness / step) ** 2, N_ROUNDS)
    merge(labels, planes, compactness / step, min(n_superpixels, height * width))
    return labels
