"""Errors, estimates, losses and protocols: the vocabulary of every other layer."""
