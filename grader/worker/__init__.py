"""Runs answers. `client` is the parent's side; everything else runs in other processes."""
