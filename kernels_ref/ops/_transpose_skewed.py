"""Wide loads and stores for a transpose whose rows do not start on multiples of 16 bytes.

Each row of a tile is loaded from the aligned address just before it. Each column is stored from
the sector just before it, because two programs that each write half a sector are slow. So a tile
is ragged both ways, neighbouring tiles overlap a little, and a gather in shared memory puts the
elements in their places.
"""

from typing import Any

import triton
import triton.language as tl

from kernels_ref.ops._prefetch import LINE, prefetch
from kernels_ref.ops._strided import index_type, offset
from kernels_ref.rows.plan import power_of_two_from


@triton.jit(do_not_specialize=["height", "width", "stride", "down", "across"])
def _kernel(
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    sizes: tl.tuple,
    batch_strides: tl.tuple,
    height: tl.tensor,
    width: tl.tensor,
    stride: tl.tensor,
    down: tl.tensor,
    across: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    STACKED: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """A program loads ROWS by COLS. A sector's rows and a vector's columns are the overlap."""
    VECTOR: tl.constexpr = 128 // x_ptr.dtype.element_ty.primitive_bitwidth
    SECTOR: tl.constexpr = 2 * VECTOR
    matrix = tl.program_id(0) // (down * across) if STACKED else tl.zeros([], tl.int32)
    program = (tl.program_id(0) - matrix * down * across).to(tl.uint32)
    down, across = down.to(tl.uint32), across.to(tl.uint32)  # unsigned numbers divide sooner
    if height // 2 > width:  # go along the short side first, so that neighbours meet in L2
        top, left = program // across, program % across
    else:
        top, left = program % down, program // down
    top, left = top.to(tl.int32) * (ROWS - SECTOR), left.to(tl.int32) * (COLS - VECTOR)
    source = offset(matrix, sizes, batch_strides, 1).to(INDEX) + left
    i, j = tl.arange(0, ROWS)[:, None], tl.arange(0, COLS)[None, :]
    targets = (matrix.to(INDEX) * width + left + j) * height
    mine = (j < COLS - VECTOR) & (left + j < width)

    # DRAM is quickest with whole pairs of lines, so ask for the pair in which each row ends.
    lines = tl.arange(0, 2 * ROWS)
    row = top + lines // 2
    end = (x_ptr + (source + row.to(INDEX) * stride + COLS - VECTOR)).to(tl.int64)
    wanted = (lines < 2 * (ROWS - SECTOR)) & (row < height) & (left + 2 * COLS < width)
    prefetch((end & -2 * LINE) + lines % 2 * LINE, wanted)

    rows = top - SECTOR + i
    starts = source + rows.to(INDEX) * stride
    places = _swizzled(i, j // VECTOR * VECTOR, VECTOR, COLS)
    inside = (rows >= 0) & (rows < height) & (places - (starts & VECTOR - 1) < width - left)
    at = tl.multiple_of((starts & -VECTOR) + places + j % VECTOR, [1, VECTOR])
    tile = tl.load(
        x_ptr + tl.max_contiguous(at, [1, VECTOR]), tl.max_constancy(inside, [1, VECTOR])
    )

    skew = targets.to(tl.int32) & SECTOR - 1
    row = (i + SECTOR - skew) & ROWS - 1
    shift = (source.to(tl.int32) + row * stride.to(tl.int32)) & VECTOR - 1
    index = row * COLS + _swizzled(row, (j + shift) & COLS - 1, VECTOR, COLS)
    turned = tl.reshape(tl.gather(tl.ravel(tile), tl.ravel(index), 0), (ROWS, COLS))

    first = top - skew + i // VECTOR * VECTOR
    whole = mine & (i < ROWS - SECTOR) & (first >= 0) & (first + VECTOR <= height)
    at = tl.multiple_of(targets - skew + top + i, [VECTOR, 1])
    tl.store(
        out_ptr + tl.max_contiguous(at, [ROWS, 1]), turned, tl.max_constancy(whole, [VECTOR, 1])
    )
    if top == 0:  # the ends of each column, which fill no whole vector
        ends = tl.arange(0, SECTOR)[:, None]
        ends = tl.where(ends < VECTOR, ends, height - SECTOR + ends).to(INDEX)
        tl.store(out_ptr + targets + ends, tl.load(x_ptr + source + ends * stride + j, mine), mine)


@triton.jit
def _swizzled(
    row: tl.tensor, col: tl.tensor, VECTOR: tl.constexpr, COLS: tl.constexpr
) -> tl.tensor:
    """Neighbouring threads gather rows that are a vector apart, so those get different banks."""
    return col ^ (row & COLS - VECTOR)


def launch_skewed(
    operands: tuple[Any, ...], matrices: int, height: int, width: int, stride: int
) -> None:
    """`operands` are the kernel's first four. Rows are contiguous, and `x` starts on 16 bytes."""
    x, out = operands[:2]
    vector = 16 // x.itemsize
    cols = min(256 // x.itemsize, power_of_two_from(width + vector))
    rows = 2**15 // x.itemsize // cols
    down = -(-(height + 2 * vector - 1) // (rows - 2 * vector))
    across = -(-width // (cols - vector))
    sizes = height, width, stride, down, across
    constants = rows, cols, matrices > 1, index_type(x, out)
    _kernel[(matrices * down * across,)](
        *operands,
        *sizes,
        *constants,
        num_warps=16,
        maxnreg=40,  # three programs to an SM
    )
