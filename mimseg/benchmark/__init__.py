"""Accuracy on published benchmarks and on folders with splits, as `mimseg benchmark` reports it."""

from .ablation import alpha_ablation
from .protocol import Benchmark, Row, class_table, detail_table
from .splits import load_benchmark
from .studies import STUDIES
from .voc_masks import VocMasks

__all__ = [
    "STUDIES",
    "Benchmark",
    "Row",
    "VocMasks",
    "alpha_ablation",
    "class_table",
    "detail_table",
    "load_benchmark",
]
