"""How each kind of result is drawn. The module named for the kind has `plot(result, ax)`."""
