"""What the fits show: losses, distances between refits, the reference blend, breaks and drift."""
