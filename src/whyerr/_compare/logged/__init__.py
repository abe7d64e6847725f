"""The comparison of fixed models, from their predictions alone."""
