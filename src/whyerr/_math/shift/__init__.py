"""The change in error between an old table and a new one. The rows of both are stacked, the old ones first."""
