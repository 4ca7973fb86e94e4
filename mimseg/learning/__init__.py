"""The alternation, prediction, expected agreement and the search for alpha."""

from .alternation import Learned, Problem, learn
from .halves import ExpectedAgreement, agreement, split
from .method import Method
from .prediction import Predictor, Reference
from .supervision import Supervision
from .ucb import Trace, search

__all__ = [
    "ExpectedAgreement",
    "Learned",
    "Method",
    "Predictor",
    "Problem",
    "Reference",
    "Supervision",
    "Trace",
    "agreement",
    "learn",
    "search",
    "split",
]
