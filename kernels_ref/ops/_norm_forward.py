"""RMSNorm and LayerNorm going forward. LayerNorm is the one that has a bias and a mean."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

WIDEST_HELD = 32768  # a wider row gets its statistics from a launch of their own
STRIP = 4096


@triton.jit
def statistics_kernel(
    x_ptr: tl.tensor,
    mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor,
    width: tl.tensor,
    row_stride: tl.tensor,
    col_stride: tl.tensor,
    eps: tl.tensor,
    COLS: tl.constexpr,
) -> None:
    """One pass. Each tile's squares are taken about its own mean, then moved to the joint one."""
    row = tl.program_id(0).to(tl.int64)
    mean, squares = 0.0, 0.0
    for start in range(0, width, COLS):
        cols = (start + tl.arange(0, COLS)).to(tl.int64)
        x = tl.load(x_ptr + row * row_stride + cols * col_stride, cols < width, 0.0).to(tl.float32)
        if mean_ptr is not None:
            count = tl.minimum(width - start, COLS)
            tile_mean = tl.sum(x) / count
            x = tl.where(cols < width, x - tile_mean, 0.0)
            gap, share = tile_mean - mean, count / (start + count)
            mean += gap * share
            squares += gap * share * start * gap
        squares += tl.sum(x * x)
    if mean_ptr is not None:
        tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, tl.rsqrt(squares / width + eps))


@triton.jit
def forward_kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    out_ptr: tl.tensor,
    mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    row_stride: tl.tensor,
    col_stride: tl.tensor,
    eps: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    HELD: tl.constexpr,
) -> None:
    """Writes the statistics if the tile holds whole rows, and otherwise reads them."""
    program, strips = tl.program_id(0).to(tl.int64), 1 if HELD else tl.cdiv(width, COLS)
    rows = program // strips * ROWS + tl.arange(0, ROWS)[:, None]
    cols = program % strips * COLS + tl.arange(0, COLS)[None, :]
    inside = (rows < height) & (cols < width)
    x = tl.load(x_ptr + rows * row_stride + cols * col_stride, inside, 0.0).to(tl.float32)
    if HELD:
        if mean_ptr is not None:
            mean = tl.sum(x, 1, keep_dims=True) / width
            tl.store(mean_ptr + rows, mean, rows < height)
            x = tl.where(inside, x - mean, 0.0)
        rstd = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / width + eps)
        tl.store(rstd_ptr + rows, rstd, rows < height)
    else:
        if mean_ptr is not None:
            x -= tl.load(mean_ptr + rows, rows < height)
        rstd = tl.load(rstd_ptr + rows, rows < height)
    y = x * rstd * tl.load(weight_ptr + cols, cols < width).to(tl.float32)
    if bias_ptr is not None:
        y += tl.load(bias_ptr + cols, cols < width).to(tl.float32)
    tl.store(out_ptr + rows * width + cols, y, inside)


class Plan(NamedTuple):
    rows: int
    cols: int
    warps: int


def plan(width: int) -> Plan:
    cols = triton.next_power_of_2(width) if width <= WIDEST_HELD else STRIP
    rows = max(2048 // cols, 1)
    return Plan(rows, cols, min(max(rows * cols // 512, 4), 16))


def forward(
    x: Tensor, weight: Tensor, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor | None, Tensor]:
    """The result for a matrix `x`, each row's mean (LayerNorm only), and its 1 / deviation."""
    height, width = x.shape
    out, rstd = x.new_empty(x.shape), x.new_empty(height, dtype=torch.float32)
    mean = None if bias is None else torch.empty_like(rstd)
    if x.numel() == 0:
        return out, mean, rstd
    rows, cols, warps = plan(width)
    held, grid = cols >= width, (triton.cdiv(height, rows) * triton.cdiv(width, cols),)
    with torch.cuda.device(x.get_device()):
        if not held:
            statistics_kernel[(height,)](x, mean, rstd, width, *x.stride(), eps, 8192, num_warps=8)
        forward_kernel[grid](
            x, weight, bias, out, mean, rstd, *x.shape, *x.stride(), eps, rows, cols, held,
            num_warps=warps,
        )  # fmt: skip
    return out, mean, rstd
