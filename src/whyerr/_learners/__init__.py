"""The built-in and reference models, and the known families inside any model."""
