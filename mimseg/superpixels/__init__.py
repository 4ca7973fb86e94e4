"""Image to regions, their adjacency, and sums over them."""

from .outlines import refine
from .regions import Geometry, adjacency, count, geometry, pool, relabel
from .segmenter import slic

__all__ = ["Geometry", "adjacency", "count", "geometry", "pool", "refine", "relabel", "slic"]
