"""Built-in and reference models, and the encoding of tables for them."""
