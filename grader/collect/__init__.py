"""From cell sources to one answer: a small module that holds only what the answer needs."""
