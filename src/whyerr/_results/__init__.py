"""Frozen results and their versioned JSON."""
