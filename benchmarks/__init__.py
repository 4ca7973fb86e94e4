"""Speed of each stage beside its peers. Run one with ``python -m benchmarks.NAME``."""
