"""One fit, and its exact shortcuts."""
