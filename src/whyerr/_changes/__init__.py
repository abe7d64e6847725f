"""The catalogue of changes to a model, each with the code that makes it."""
