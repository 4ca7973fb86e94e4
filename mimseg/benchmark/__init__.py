"""Accuracy on the published benchmarks, as `mimseg benchmark` reports it."""

from .ablation import alpha_ablation
from .protocol import Benchmark, Row, load_benchmark
from .studies import STUDIES

__all__ = ["STUDIES", "Benchmark", "Row", "alpha_ablation", "load_benchmark"]
