"""One self-contained HTML page about a model and a collection of photos."""

from .page import write_report

__all__ = ["write_report"]
