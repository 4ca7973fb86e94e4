"""Image to regions, their adjacency, and sums over them."""

from .regions import Geometry, adjacency, count, geometry, pool, relabel
from .segmenter import slic

__all__ = ["Geometry", "adjacency", "count", "geometry", "pool", "relabel", "slic"]
