"""Descriptors to weighted edges, within and between images."""

from .neighbours import NeighbourIndex, nearest_in_other_images, nearest_in_retrieved
from .potentials import Linking, Potentials, link, within_weights

__all__ = [
    "Linking",
    "NeighbourIndex",
    "Potentials",
    "link",
    "nearest_in_other_images",
    "nearest_in_retrieved",
    "within_weights",
]
