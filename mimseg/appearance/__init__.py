"""The unary terms of the energy, and the models behind them.

`Unary` adds up a list of `Term` objects. The built-in terms wrap the image-level prior
(`TagPrior`), the tag model (`TagLoss`) and an appearance model (`Appearance`); `NoveltyTerm` and
`FigureTerm` tell objects from their background, and `DoubtTerm` holds back one that may be
needless.
"""

from .activation import ActivationLoss, ActivationMaps
from .base import Appearance, NoAppearance
from .candidates import Candidates
from .classifier import ClassifierAppearance
from .doubt import DoubtTerm
from .figure import FigureTerm
from .forest import HashingForest
from .naive_bayes import ForestAppearance, HistogramAppearance
from .novelty import NoveltyTerm
from .points import PointTerm
from .prior import TagPrior, TagRegression
from .softmax import SoftmaxAppearance
from .tags import TagLoss, TagModel
from .terms import AppearanceTerm, OffsetTerm, PriorTerm, SizeTerm, TagTerm
from .unary import Term, Unary

__all__ = [
    "ActivationLoss",
    "ActivationMaps",
    "Appearance",
    "AppearanceTerm",
    "Candidates",
    "ClassifierAppearance",
    "DoubtTerm",
    "FigureTerm",
    "ForestAppearance",
    "HashingForest",
    "HistogramAppearance",
    "NoAppearance",
    "NoveltyTerm",
    "OffsetTerm",
    "PointTerm",
    "PriorTerm",
    "SizeTerm",
    "SoftmaxAppearance",
    "TagLoss",
    "TagModel",
    "TagPrior",
    "TagRegression",
    "TagTerm",
    "Term",
    "Unary",
]
