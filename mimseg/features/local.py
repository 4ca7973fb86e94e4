"""Local descriptors on dense grids: colour, texture, SIFT and colour layout."""

import cv2
import numpy as np

from . import _local

_MIN_SIDE = 32
_SIFT_FLOOR = 24.0  # gradient mass below which a window counts as flat, not as noise to amplify
_CHROMA_GAIN = np.array([0.5, 1.0, 1.0], np.float32)  # shading matters less than hue


def local_descriptors(image: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Describe an (H, W, 3) RGB photo.

    Returns
    -------
    grids : dict of (rows, columns, D) float32
        Each kind of descriptor, on a grid of its own that spans the photo.
    gist : (384,) float32
        Gradient energy in 8 directions, 3 scales and 4 x 4 blocks.
    """
    if min(image.shape[:2]) < _MIN_SIDE:
        image = cv2.resize(image, (max(image.shape[1], _MIN_SIDE), max(image.shape[0], _MIN_SIDE)))
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    lab = cv2.cvtColor(halve(image), cv2.COLOR_RGB2Lab).astype(np.float32) * _CHROMA_GAIN
    half = halve(grey)
    energies = [orientation_cells(level) for level in (grey, half, halve(half))]
    cells = [halve(_blur(level, 1.0)) for level in energies]
    grids = {
        "colour": lab,
        "texture": texture(grey, half, energies[0], energies[1]),
        "sift": dense_sift(cells[0]),
        "coarse_sift": dense_sift(cells[1]),
        "colour_layout": colour_layout(lab),
    }
    return grids, np.sqrt(np.concatenate([_block_means(level).ravel() for level in cells]))


def _block_means(grid: np.ndarray) -> np.ndarray:
    for axis in (0, 1):
        starts = np.arange(5) * grid.shape[axis] // 4
        grid = np.add.reduceat(grid, starts[:-1], axis) * np.float32(4 / grid.shape[axis])
    return grid


def halve(grid: np.ndarray) -> np.ndarray:
    """Average each 2 x 2 block; an odd last row or column is dropped."""
    rows, columns = grid.shape[0] // 2, grid.shape[1] // 2
    return cv2.resize(grid[: 2 * rows, : 2 * columns], (columns, rows))


def _blur(grid: np.ndarray, sigma: float) -> np.ndarray:
    size = 2 * round(1.6 * sigma) + 1
    return cv2.GaussianBlur(grid, (size, size), sigma, borderType=cv2.BORDER_REFLECT)


def orientation_cells(grey: np.ndarray) -> np.ndarray:
    """Return the gradient mass in 8 directions for each 2 x 2 cell, as (H // 2, W // 2, 8)."""
    rows, columns = grey.shape[0] // 2, grey.shape[1] // 2
    cells = np.zeros((rows, columns, 8), np.float32)
    _local.add_orientations(np.ascontiguousarray(grey[: 2 * rows, : 2 * columns]), cells)
    return cells


def dense_sift(cells: np.ndarray) -> np.ndarray:
    """Return the RootSIFT of the 4 x 4 window of `cells` at each cell, as (rows, columns, 128)."""
    padded = cv2.copyMakeBorder(cells, 1, 2, 1, 2, cv2.BORDER_REFLECT)
    mass = cv2.boxFilter(padded @ np.ones(8, np.float32), -1, (4, 4), None, (0, 0), False)
    scales = 1 / np.sqrt(mass[:-3, :-3] + np.float32(16 * _SIFT_FLOOR))
    out = np.empty((*cells.shape[:2], 128), np.float32)
    _local.gather_sift(np.sqrt(padded), scales, out)
    return out


def texture(grey: np.ndarray, half: np.ndarray, fine: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Return compressed edge and spot energies at two scales, one vector per 4 x 4 pixels."""
    spots = [halve(halve(part)) for part in _spots(grey)] + [halve(part) for part in _spots(half)]
    return np.sqrt(np.dstack([halve(fine), coarse, *spots]))


def _spots(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the strength of dark and of light spots."""
    detail = cv2.Laplacian(grey, cv2.CV_32F, scale=2)
    dark = np.maximum(detail, 0)
    return dark, dark - detail


def colour_layout(lab: np.ndarray) -> np.ndarray:
    """Return the mean and spread of colour in 3 x 3 cells around every eighth pixel."""
    mean = halve(halve(lab))
    spread = np.sqrt(np.maximum(halve(halve(lab * lab)) - mean * mean, 0))
    padded = cv2.copyMakeBorder(np.dstack([mean, 2 * spread]), 1, 1, 1, 1, cv2.BORDER_REFLECT)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(0, 1))
    return windows.reshape(*mean.shape[:2], -1)
