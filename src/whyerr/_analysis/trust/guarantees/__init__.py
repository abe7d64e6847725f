"""Bounds on the error of one fitted model, and the capacity that they rest on."""
