"""Decompositions of predictions that the user already has, and of bootstrap refits."""
