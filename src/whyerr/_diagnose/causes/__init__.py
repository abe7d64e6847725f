"""Patterns, slices, miscalibration and suspect rows, from held-out predictions."""
