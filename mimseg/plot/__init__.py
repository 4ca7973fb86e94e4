"""Pictures of masks and models.

`colourise` and `overlay` return arrays. The others return a Matplotlib figure, which a notebook
shows and ``figure.savefig(path)`` writes. None of them touches pyplot's global state.
"""

from ..io import colourise, overlay
from .figures import confusion, looks, masks, neighbours, regions, search_trace

__all__ = [
    "colourise",
    "confusion",
    "looks",
    "masks",
    "neighbours",
    "overlay",
    "regions",
    "search_trace",
]
