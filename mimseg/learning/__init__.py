"""Learning from tags, prediction, and the choice of settings without pixel labels.

A `Problem` holds what is computed once. `learn` alternates between appearance and labels, and a
`Predictor` labels new images. `search` maximises `CrossValidation` over the settings of
prediction, or the published `ExpectedAgreement` over alpha.
"""

from .alternation import Learned, learn
from .exemplars import Exemplars
from .folds import held_out_folds
from .halves import ExpectedAgreement, agreement, split
from .prediction import Predictor
from .preset import Preset
from .problem import Problem
from .reference import Reference
from .ucb import Trace, search
from .validation import CrossValidation

__all__ = [
    "CrossValidation",
    "Exemplars",
    "ExpectedAgreement",
    "Learned",
    "Predictor",
    "Preset",
    "Problem",
    "Reference",
    "Trace",
    "agreement",
    "held_out_folds",
    "learn",
    "search",
    "split",
]
