import math

import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.ops._gemm import (
    BAND,
    choose_plan,
    destination,
    device_of,
    operand,
    product,
    square,
    store,
)


@triton.jit
def _triangle(n: tl.tensor) -> tl.tensor:
    return n * (n + 1) // 2


@triton.jit
def _triangle_row(number: tl.tensor) -> tl.tensor:
    """The row of an entry of a lower triangle that is numbered row by row."""
    row = tl.sqrt(2.0 * number).to(tl.int32)  # right, or one too large
    return row - (_triangle(row) > number).to(tl.int32)


@triton.jit
def _block_position(number: tl.tensor, side: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """An L2-friendly order for a lower triangle: in each band of rows, down one column after
    another, and last the small triangle on the diagonal."""
    first = _triangle_row(number) // BAND * BAND
    height, within = tl.minimum(BAND, side - first), number - _triangle(first)
    rest = within - first * height
    corner = _triangle_row(tl.maximum(rest, 0))
    row = first + tl.where(rest < 0, within % height, corner)
    return row, tl.where(rest < 0, within // height, first + rest - _triangle(corner))


@triton.jit
def _gram_kernel(
    a: tl.tensor, A_FLIPPED: tl.constexpr, b: tl.tensor, B_FLIPPED: tl.constexpr,
    out: tl.tensor, DESCRIBED: tl.constexpr, batch: tl.tensor, M: tl.tensor, K: tl.tensor,
    ROWS: tl.constexpr, COLS: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """The output is cut into square blocks, COLS wide, each of PARTS tiles."""
    PARTS: tl.constexpr = COLS // ROWS
    side = tl.cdiv(M, COLS)
    tiles = _triangle(side) * PARTS
    for number in tl.range(tl.program_id(0), batch * tiles, tl.num_programs(0), flatten=True):
        n = number // tiles
        i, j = _block_position(number % tiles // PARTS, side)
        row, col = i * COLS + number % PARTS * ROWS, j * COLS
        total = product(a, n, row, A_FLIPPED, b, n, col, B_FLIPPED, K, ROWS, COLS, DEPTH, PRECISION)
        for part in tl.static_range(PARTS):
            tile, left = square(total, part), col + part * ROWS
            store(out, DESCRIBED, n, row, left, tile, M, M)
            # A diagonal block needs no mirror image, so that goes past the edge and is dropped.
            # Triton 3.6 cannot flatten this loop with an `if` here.
            store(out, DESCRIBED, n, tl.where(i == j, M, left), row, tile.T, M, M)


def gram(a: Tensor) -> Tensor:
    """a @ a.mT for `a` (..., M, K), in about half the FLOPs. No backward."""
    a = checked("gram", a, "a")
    if a.ndim < 2:
        raise ValueError(f"gram takes a (..., M, K), not {tuple(a.shape)}")
    *leading, m, k = a.shape
    if a.numel() == 0:
        return a.new_zeros(*leading, m, m)
    batch = math.prod(leading)
    a, out = a.reshape(batch, m, k), a.new_empty(batch, m, m)
    plan = choose_plan(m, m, a, copies=batch / 2)
    side = triton.cdiv(m, plan.cols)
    tiles = batch * side * (side + 1) // 2 * (plan.cols // plan.rows)
    left, flipped = operand(a, plan.rows, plan.depth)
    readable = left.base if flipped else left.base.mT  # so that `a` is copied at most once
    with device_of(a):
        _gram_kernel[plan.persistent_grid(tiles, a)](
            left,
            flipped,
            *operand(readable, plan.depth, plan.cols),
            *destination(out, plan),
            batch,
            m,
            k,
            **plan.options(a),
        )
    return out.view(*leading, m, m)
