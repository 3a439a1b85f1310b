"""Covers a matrix with 2-D tiles on a 1-D grid, which has room for any shape."""

import triton
import triton.language as tl


def cover(height: int, width: int, positions: int, widest: int) -> tuple[int, int, int]:
    """Programs, and the rows and columns of a tile with this many positions."""
    cols = min(triton.next_power_of_2(width), widest)
    rows = positions // cols
    return triton.cdiv(height, rows) * triton.cdiv(width, cols), rows, cols


@triton.jit
def corner(width: tl.tensor, ROWS: tl.constexpr, COLS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The first row and column of this program's tile, in 64 bits."""
    program, across = tl.program_id(0), (width - 1) // COLS + 1
    return (program // across).to(tl.int64) * ROWS, (program % across).to(tl.int64) * COLS
