"""The causes that more than one analysis reads from a study."""
