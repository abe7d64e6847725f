"""Exact decompositions of a loss, where the truth or the refits are given."""
