"""A table, a loss and a resampling plan, shared by the analyses that refit a model."""
