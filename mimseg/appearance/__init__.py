"""Descriptors and labels to unary costs; the image-level prior."""

from .activation import ActivationLoss, ActivationMaps
from .base import Appearance, NoAppearance
from .classifier import ClassifierAppearance
from .constraints import Constraints
from .counts import ForestAppearance, HistogramAppearance
from .forest import HashingForest
from .prior import TagPrior, TagRegression
from .softmax import SoftmaxAppearance
from .tags import TagLoss, TagModel

__all__ = [
    "ActivationLoss",
    "ActivationMaps",
    "Appearance",
    "ClassifierAppearance",
    "Constraints",
    "ForestAppearance",
    "HashingForest",
    "HistogramAppearance",
    "NoAppearance",
    "SoftmaxAppearance",
    "TagLoss",
    "TagModel",
    "TagPrior",
    "TagRegression",
]
