"""Scores for masks and for objects. Classes are matched by name."""

from .masks import Scores, boundary_counts, confusion, evaluate
from .objects import InstanceScores, evaluate_instances

__all__ = [
    "InstanceScores",
    "Scores",
    "boundary_counts",
    "confusion",
    "evaluate",
    "evaluate_instances",
]
