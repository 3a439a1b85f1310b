"""Plumbing that lessons import and do not teach."""
