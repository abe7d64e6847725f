"""How much of the best score in a search is luck, or the fault of its folds."""
