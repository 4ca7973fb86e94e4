"""``python -m mimseg.cli``."""

from . import main

main()
