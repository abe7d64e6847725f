"""Tables and columns as users give them, checked and cut into rows."""
