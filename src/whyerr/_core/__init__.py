"""Errors, estimates, losses and wording: the vocabulary of every other layer."""
