"""Features from a frozen network, or from any other map of a photo."""

from .backbone import Backbone
from .conversion import Block, Linear, Weights
from .dinov2 import Dinov2
from .extractor import MapFeatures
from .names import named_backbone
from .on_kernels import PackedBlocks

__all__ = [
    "Backbone",
    "Block",
    "Dinov2",
    "Linear",
    "MapFeatures",
    "PackedBlocks",
    "Weights",
    "named_backbone",
]
