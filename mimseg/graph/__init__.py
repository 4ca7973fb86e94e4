"""Descriptors to weighted edges, within and between images."""
