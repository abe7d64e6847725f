"""What each kind of result says. The module named for the kind has `summarise(result)`."""
