"""Several models on the same folds and one floor."""
