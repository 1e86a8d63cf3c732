"""Columns as numbers that a model can take."""
