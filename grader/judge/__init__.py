"""Decides, in the parent process, what an answer has earned."""
