"""Shrinks an array of per-element labels to a `Picture`."""

import numpy as np

from grader.protocol import Picture

MAX_ROWS, MAX_COLUMNS = 12, 64


def picture(caption: str, labels: np.ndarray, legend: dict[str, str]) -> Picture:
    """`labels` index the legend. Where elements share a square, the later label wins."""
    grid = labels.reshape(-1, labels.shape[-1] if labels.ndim else 1)
    steps = [
        -(-size // most) for size, most in zip(grid.shape, (MAX_ROWS, MAX_COLUMNS), strict=True)
    ]
    for axis, step in enumerate(steps):
        grid = np.maximum.reduceat(grid, np.arange(0, grid.shape[axis], step), axis=axis)
    if steps != [1, 1]:
        caption += f" (one square is {steps[0]} × {steps[1]:,} elements)"
    marks = list(legend)
    rows = ["".join(marks[label] for label in row) for row in grid]
    used = {mark: meaning for mark, meaning in legend.items() if meaning and mark in "".join(rows)}
    return Picture(caption=caption, rows=rows, legend=used)
