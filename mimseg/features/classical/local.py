"""Local descriptors on dense grids: colour, texture, SIFT and colour layout."""

from typing import NamedTuple

import cv2
import numpy as np

from ...superpixels.segmenter import halve
from . import _local

_MIN_SIDE = 32


class Grid(NamedTuple):
    """A descriptor at each cell of a grid that spans a photo.

    Neighbouring descriptors overlap, so they are views of shared planes, not copies. That keeps a
    whole grid in the processor's cache.

    Attributes
    ----------
    windows : (rows, columns, a, b, c) float32
        The last three axes, flattened, are a cell's descriptor.
    scales : 2-D float32 of the planes' shape, or None
        What each descriptor is to be multiplied by.
    """

    windows: np.ndarray
    scales: np.ndarray | None = None

    @classmethod
    def of(cls, planes: np.ndarray, side: int = 1) -> Grid:
        """View each `side` x `side` window of (D, H, W) planes, plane by plane."""
        (depth, height, width), (plane, row, column) = planes.shape, planes.strides
        shape = height - side + 1, width - side + 1, depth, side, side
        return cls(np.ndarray(shape, np.float32, planes, 0, (row, column, plane, row, column)))

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Return the descriptors of `n` random cells, (n, D)."""
        rows, columns = self.windows.shape[:2]
        cells = np.divmod(rng.integers(rows * columns, size=n), columns)
        points = self.windows[cells].reshape(n, -1)
        return points if self.scales is None else points * self.scales[cells][:, None]


class Level(NamedTuple):
    """The gradient measurements at one scale of an (H, W) grey picture.

    Attributes
    ----------
    energies : (10, H // 2, W // 2) float32
        The gradient magnitude of inner pixels in eight directions, and the mean strength of dark
        and of light spots.
    blocks : (4, 4, 8) float32
        The mean gradient magnitude in each sixteenth of the picture.
    roots : (8, H // 4 + 3, W // 4 + 3) float32
        Square roots of those eight planes, blurred, halved and mirrored at the edges.
    scales : (H // 4 + 3, W // 4 + 3) float32
        The factor that normalises the 4 x 4 window of `roots` starting at each place.
    """

    energies: np.ndarray
    blocks: np.ndarray
    roots: np.ndarray
    scales: np.ndarray

    def sift(self) -> Grid:
        """Return the RootSIFT at every fourth pixel."""
        return Grid(Grid.of(self.roots, 4).windows.transpose(0, 1, 3, 4, 2), self.scales)


def local_descriptors(image: np.ndarray) -> tuple[dict[str, Grid], np.ndarray]:
    """Describe an (H, W, 3) RGB photo.

    Returns
    -------
    grids : dict of Grid
        Lab colour at every second pixel; edge and spot energies at two scales, and RootSIFT, at
        every fourth; a coarser RootSIFT, and the mean and spread of colour in 3 x 3 cells, at
        every eighth.
    gist : (384,) float32
        Gradient energy in 3 scales, 4 x 4 blocks and 8 directions.
    """
    if min(image.shape[:2]) < _MIN_SIDE:
        image = cv2.resize(image, (max(image.shape[1], _MIN_SIDE), max(image.shape[0], _MIN_SIDE)))
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    half = halve(grey)
    fine, middle, coarse = (Level(*_local.measure(each)) for each in (grey, half, halve(half)))
    colour, layout = _local.colour_planes(cv2.cvtColor(halve(image), cv2.COLOR_RGB2Lab))
    grids = {
        "colour": Grid.of(colour),
        "texture": Grid.of(_local.texture_planes(fine.energies, middle.energies)),
        "sift": fine.sift(),
        "coarse_sift": middle.sift(),
        "colour_layout": Grid.of(layout, 3),
    }
    return grids, np.sqrt([fine.blocks, middle.blocks, coarse.blocks]).ravel()
