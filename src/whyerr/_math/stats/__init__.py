"""Means over clusters of rows, their intervals, and comparisons between models."""
