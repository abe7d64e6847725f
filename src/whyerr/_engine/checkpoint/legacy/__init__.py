"""Reads format 1, which whyerr 0.1.0 wrote. Its names and formulas are frozen: they must match the saved keys."""
