"""RMSNorm and LayerNorm going backward, with all gradients from one read of `x` and `dy`.

With n the normalised row and g = dy * weight, dx = rstd * (g - n * mean(g * n) - mean(g)).
RMSNorm has no saved mean, and lacks the last term.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.ops._partials import add_partials

WIDEST_HELD = 8192  # a wider row gets its two means from a launch of their own
STRIP = 4096
PREFETCH_BYTES = 64 << 10  # of shared memory, which every supported GPU can give a program


@triton.jit
def row_means_kernel(
    dy_ptr: tl.tensor,
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor,
    row_means_ptr: tl.tensor,
    width: tl.tensor,
    dy_row_stride: tl.tensor,
    dy_col_stride: tl.tensor,
    x_row_stride: tl.tensor,
    x_col_stride: tl.tensor,
    COLS: tl.constexpr,
) -> None:
    """Stores mean(g * n) and mean(g) side by side."""
    row = tl.program_id(0).to(tl.int64)
    along, level = tl.zeros([COLS], tl.float32), tl.zeros([COLS], tl.float32)
    mean = 0.0 if mean_ptr is None else tl.load(mean_ptr + row)
    for start in range(0, width, COLS):
        cols = (start + tl.arange(0, COLS)).to(tl.int64)
        x = tl.load(x_ptr + row * x_row_stride + cols * x_col_stride, cols < width, 0.0)
        dy = tl.load(dy_ptr + row * dy_row_stride + cols * dy_col_stride, cols < width, 0.0)
        g = dy.to(tl.float32) * tl.load(weight_ptr + cols, cols < width, 0.0).to(tl.float32)
        along += g * (x.to(tl.float32) - mean)
        level += g
    tl.store(row_means_ptr + 2 * row, tl.sum(along) * tl.load(rstd_ptr + row) / width)
    tl.store(row_means_ptr + 2 * row + 1, tl.sum(level) / width)


@triton.jit
def backward_kernel(
    dy_ptr: tl.tensor,
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor,
    row_means_ptr: tl.tensor,
    dx_ptr: tl.tensor,
    dweight_ptr: tl.tensor,
    dbias_ptr: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    dy_row_stride: tl.tensor,
    dy_col_stride: tl.tensor,
    x_row_stride: tl.tensor,
    x_col_stride: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """Programs take tiles of rows in turn. Each leaves one row of partial parameter gradients."""
    part, parts = tl.program_id(1).to(tl.int64), tl.num_programs(1)
    cols = tl.program_id(0).to(tl.int64) * COLS + tl.arange(0, COLS)[None, :]
    weight = tl.load(weight_ptr + cols, cols < width, 0.0).to(tl.float32)
    dweight, dbias = tl.zeros([ROWS, COLS], tl.float32), tl.zeros([ROWS, COLS], tl.float32)
    for first in tl.range(part * ROWS, height, parts * ROWS, num_stages=STAGES):
        rows = first + tl.arange(0, ROWS)[:, None].to(tl.int64)
        inside = (rows < height) & (cols < width)
        x = tl.load(x_ptr + rows * x_row_stride + cols * x_col_stride, inside, 0.0)
        dy = tl.load(dy_ptr + rows * dy_row_stride + cols * dy_col_stride, inside, 0.0)
        rstd = tl.load(rstd_ptr + rows, rows < height, 0.0)
        x, dy = x.to(tl.float32), dy.to(tl.float32)
        if mean_ptr is not None:
            x -= tl.load(mean_ptr + rows, rows < height, 0.0)
        normed, g = x * rstd, dy * weight
        if row_means_ptr is None:
            along = tl.sum(g * normed, 1, keep_dims=True) / width
            level = tl.sum(g, 1, keep_dims=True) / width
        else:
            along = tl.load(row_means_ptr + 2 * rows, rows < height)
            level = tl.load(row_means_ptr + 2 * rows + 1, rows < height)
        if mean_ptr is not None:
            g -= level
            dbias += dy
        dweight += dy * normed
        tl.store(dx_ptr + rows * width + cols, rstd * (g - normed * along), inside)
    tl.store(dweight_ptr + part * width + cols, tl.sum(dweight, 0, keep_dims=True), cols < width)
    if mean_ptr is not None:
        tl.store(dbias_ptr + part * width + cols, tl.sum(dbias, 0, keep_dims=True), cols < width)


class Plan(NamedTuple):
    rows: int
    cols: int
    warps: int
    stages: int
    programs_per_sm: int


def plan(width: int, itemsize: int) -> Plan:
    cols = triton.next_power_of_2(max(width, 16)) if width <= WIDEST_HELD else STRIP
    rows = max(4096 // cols, 1)
    stages = 1 + min(PREFETCH_BYTES // (2 * rows * cols * itemsize), 2)
    return Plan(rows, cols, rows * cols // 512, stages, 8192 // (rows * cols))


def backward(
    dy: Tensor,
    x: Tensor,
    weight: Tensor,
    rstd: Tensor,
    bias: Tensor | None = None,
    mean: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The gradients of a matrix `x`, of `weight` and, for LayerNorm, of `bias`."""
    height, width = x.shape
    dx = x.new_empty(x.shape)
    if x.numel() == 0:
        return dx, torch.zeros_like(weight), None if bias is None else torch.zeros_like(bias)
    rows, cols, warps, stages, programs_per_sm = plan(width, x.itemsize)
    programs = programs_per_sm * torch.cuda.get_device_properties(x.device).multi_processor_count
    strips, strides = triton.cdiv(width, cols), (*dy.stride(), *x.stride())
    parts = min(max(programs // strips, 1), triton.cdiv(height, rows))
    dweight, dweights = torch.empty_like(weight), rstd.new_empty(parts, width)
    dbias, dbiases = None, None
    if bias is not None:
        dbias, dbiases = torch.empty_like(bias), torch.empty_like(dweights)
    given = dy, x, weight, mean, rstd, rstd.new_empty(height, 2) if strips > 1 else None
    with torch.cuda.device(x.get_device()):
        if strips > 1:
            row_means_kernel[(height,)](*given, width, *strides, STRIP, num_warps=8)
        backward_kernel[(strips, parts)](
            *given, dx, dweights, dbiases, *x.shape, *strides, rows, cols, stages, num_warps=warps
        )
        add_partials(dweights, dweight)
        if dbias is not None and dbiases is not None:
            add_partials(dbiases, dbias)
    return dx, dweight, dbias
