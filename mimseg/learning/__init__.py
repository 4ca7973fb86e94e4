"""Learning from tags, prediction, and the choice of settings without pixel labels.

A `Problem` holds what is computed once. `learn` alternates between appearance and labels, and a
`Predictor` labels new images. `search` maximises `ExpectedAgreement` over alpha and more.
"""

from .alternation import Learned, learn
from .exemplars import Exemplars
from .halves import ExpectedAgreement, agreement, split
from .prediction import Predictor
from .preset import Preset
from .problem import Problem
from .reference import Reference
from .ucb import Trace, search

__all__ = [
    "Exemplars",
    "ExpectedAgreement",
    "Learned",
    "Predictor",
    "Preset",
    "Problem",
    "Reference",
    "Trace",
    "agreement",
    "learn",
    "search",
    "split",
]
