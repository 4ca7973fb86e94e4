"""Descriptors and labels to unary costs; the image-level prior."""

from .base import Appearance
from .classifier import ClassifierAppearance
from .constraints import Constraints
from .counts import ForestAppearance, HistogramAppearance
from .forest import HashingForest
from .prior import TagPrior
from .softmax import SoftmaxAppearance
from .tags import TagLoss, TagModel

__all__ = [
    "Appearance",
    "ClassifierAppearance",
    "Constraints",
    "ForestAppearance",
    "HashingForest",
    "HistogramAppearance",
    "SoftmaxAppearance",
    "TagLoss",
    "TagModel",
    "TagPrior",
]
