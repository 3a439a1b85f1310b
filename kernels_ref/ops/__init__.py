"""One module per op, named after it."""
