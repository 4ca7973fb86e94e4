"""The alternation, prediction, expected agreement and the search for alpha."""
