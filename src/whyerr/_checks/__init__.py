"""The checks that every table passes before an analysis."""
