"""A result as text, a plot or a page."""
