"""A user's table: its rows and columns, their checks, and their encoding as numbers."""
