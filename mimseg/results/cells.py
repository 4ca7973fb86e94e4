"""A mask as a small graph, on which objects are parted and joined."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from skimage.measure import label

from ..io import VOID
from ..io.masks import runs
from ..superpixels.regions import Runs
from .object_model import measure, placement


@dataclass
class Cells:
    """The n cells of a photo: its superpixels, cut so that each lies in one region and one segment.

    A region is a connected area of one class. Lengths are in units that give the photo, or one
    tile of a large picture, an area of 1.

    Attributes
    ----------
    runs : Runs
        The cell of each pixel.
    labels, regions, superpixels, segments : (n,) int
    areas : (n,) float
    centres, variances : (n, 2) float
        Along y and x.
    edges : (E, 2) int
    lengths : (E,) float
        Cells that touch, and the length of their boundary.
    """

    runs: Runs
    labels: np.ndarray
    regions: np.ndarray
    superpixels: np.ndarray
    segments: np.ndarray
    areas: np.ndarray
    centres: np.ndarray
    variances: np.ndarray
    edges: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(
        cls, mask: np.ndarray, superpixels: np.ndarray, segments: np.ndarray | None, unit: float
    ) -> Self:
        """Build the graph from (H, W) maps; `unit` is the number of pixels in an area of 1."""
        maps = [label(mask, background=VOID, connectivity=2) - 1, superpixels]
        maps += [] if segments is None else [segments]
        starts, lengths = runs(*(each.ravel() for each in maps))
        columns = [each.ravel()[starts] for each in maps]
        keys = np.ravel_multi_index(columns, [int(column.max()) + 1 for column in columns])
        _, firsts, cell = np.unique(keys, return_index=True, return_inverse=True)
        encoded = Runs.of(np.repeat(cell.astype(np.int32), lengths).reshape(mask.shape))
        areas, centres, variances = measure(encoded, unit)
        edges, contacts = encoded.adjacency()
        return cls(
            runs=encoded,
            labels=mask.ravel()[starts[firsts]],
            regions=columns[0][firsts],
            superpixels=columns[1][firsts],
            segments=np.zeros_like(firsts) if segments is None else columns[2][firsts],
            areas=areas,
            centres=centres,
            variances=variances,
            edges=edges,
            lengths=contacts / np.sqrt(unit),
        )

    def __len__(self) -> int:
        return len(self.areas)

    def contacts(self, groups: np.ndarray) -> sparse.csr_array:
        """Return the length of the boundary between each two of some (n,) groups of cells."""
        pairs, n = groups[self.edges], groups.max() + 1
        apart = pairs[:, 0] != pairs[:, 1]
        matrix = sparse.csr_array((self.lengths[apart], pairs[apart].T), (n, n))
        return matrix + matrix.T

    def connected(self, groups: np.ndarray) -> np.ndarray:
        """Number the connected pieces of some (n,) groups of cells."""
        inner = self.edges[groups[self.edges[:, 0]] == groups[self.edges[:, 1]]]
        graph = sparse.coo_array((np.ones(len(inner), bool), inner.T), (len(self), len(self)))
        return connected_components(graph, directed=False)[1]

    def placement(self, members: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Say where some cells lie in their groups; see `object_model.placement`."""
        return placement(
            self.areas[members], self.centres[members], self.variances[members], groups
        )

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return the (H, W) map in which each pixel has its cell's value."""
        return self.runs._replace(values=values[self.runs.values]).unpack()


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    """Return the indices in each group, for groups that are numbered from 0."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
