"""A table, a metric and a plan of fits, and the evidence that running them gives."""
