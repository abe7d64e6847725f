"""Intervals, bounds and resampling designs, in NumPy and SciPy alone."""
