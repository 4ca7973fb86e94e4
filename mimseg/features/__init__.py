"""Regions to descriptors."""

from .backbone import Dinov2
from .classical import ClassicalFeatures
from .corpus import Corpus, Layout
from .extraction import Metric, describe
from .maps import MapFeatures
from .regions import Regions

__all__ = [
    "ClassicalFeatures",
    "Corpus",
    "Dinov2",
    "Layout",
    "MapFeatures",
    "Metric",
    "Regions",
    "describe",
]
