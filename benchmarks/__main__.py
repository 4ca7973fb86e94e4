"""The whole speed table, in one run."""

from itertools import chain

from . import expansion, forest, neighbours, superpixels, whole_fit
from ._timing import print_table

print_table(
    chain(*(part.rows() for part in (expansion, superpixels, neighbours, forest, whole_fit)))
)
