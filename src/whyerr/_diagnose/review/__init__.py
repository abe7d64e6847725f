"""The diagnosis of one fixed model, from its predictions alone."""
