"""From a Potts energy to a labelling, by alpha-expansion. Knows nothing of images.

``expansion`` is the interface and ``_checks`` guards it. The native solver is ``_arcs`` (edges to
adjacency, once), ``_moves`` (which cuts to solve) and ``_maxflow`` (one cut); ``_pygco`` is the
other solver.
"""

from .expansion import Expansion, alpha_expansion, potts_energy

__all__ = ["Expansion", "alpha_expansion", "potts_energy"]
