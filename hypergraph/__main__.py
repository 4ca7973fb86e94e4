"""Lets ``python -m hypergraph`` run the command line."""

from hypergraph.cli import main

main()
