"""A `Card` says what to show; `html` and `terminal` draw it."""
