"""Copying, seeding and calling a whole model, by asking the adapter of each of its parts."""
