"""What is known of models: how to copy, seed and call them."""
