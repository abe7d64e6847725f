"""What a fitted model gives away about its structure and its training rows."""
