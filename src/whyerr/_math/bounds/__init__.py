"""Generalisation bounds and the capacities that they need."""
