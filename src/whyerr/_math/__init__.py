"""Pure functions of arrays. Nothing here fits a user's model."""
