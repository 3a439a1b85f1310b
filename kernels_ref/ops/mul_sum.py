from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.ops._partials import add_partials

PROGRAMS_PER_SM = 8
LEAST_STEPS = 4  # a shorter chunk is not worth a second launch


@triton.jit
def mul_sum_kernel(
    a_ptr: tl.tensor,
    b_ptr: tl.tensor,
    out_ptr: tl.tensor,
    batch: tl.tensor,
    depth: tl.tensor,
    width: tl.tensor,
    chunk: tl.tensor,
    a_batch_stride: tl.tensor,
    a_row_stride: tl.tensor,
    a_col_stride: tl.tensor,
    b_batch_stride: tl.tensor,
    b_row_stride: tl.tensor,
    b_col_stride: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    """Sums one chunk of the rows of (batch, depth, width) into (chunks, batch, width)."""
    program, strips = tl.program_id(0).to(tl.int64), tl.cdiv(width, COLS)
    slot = program // strips
    item, first = slot % batch, slot // batch * chunk
    cols = program % strips * COLS + tl.arange(0, COLS)
    a_ptr += item * a_batch_stride + cols[None, :] * a_col_stride
    b_ptr += item * b_batch_stride + cols[None, :] * b_col_stride
    total = tl.zeros([COLS], tl.float32)  # a 2-D one would take the registers that loads need
    for step in range(tl.cdiv(tl.minimum(chunk, depth - first), ROWS)):
        rows = (first + step * ROWS + tl.arange(0, ROWS))[:, None]
        inside = (rows < depth) & (cols < width)[None, :]
        a = tl.load(a_ptr + rows * a_row_stride, inside, 0.0)
        b = tl.load(b_ptr + rows * b_row_stride, inside, 0.0)
        total += tl.sum(a.to(tl.float32) * b.to(tl.float32), 0)
    tl.store(out_ptr + slot * width + cols, total, cols < width)


class Plan(NamedTuple):
    rows: int
    cols: int
    chunk: int  # rows for each program: a multiple of `rows`
    warps: int


def plan(a: Tensor, b: Tensor) -> Plan:
    """A tile whose long side follows memory, and chunks only where strips are too few."""
    batch, depth, width = a.shape
    along_rows, along_cols = (any(x.stride(dim) == 1 for x in (a, b)) for dim in (1, 2))
    tile, widest, warps = (4096, 1, 8) if along_rows and not along_cols else (8192, 64, 4)
    rows = min(triton.next_power_of_2(depth), tile // min(triton.next_power_of_2(width), widest))
    cols = min(triton.next_power_of_2(width), tile // rows)
    sms = torch.cuda.get_device_properties(a.device).multi_processor_count
    chunks = max(PROGRAMS_PER_SM * sms // (batch * triton.cdiv(width, cols)), 1)
    steps = max(triton.cdiv(depth, rows * chunks), LEAST_STEPS)
    return Plan(rows, cols, rows * steps, warps)


def as_batches(a: Tensor, b: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Both as (batch, summed, width). Only what needs more than three strides is copied."""
    a, b = a.movedim(dim, 0), b.movedim(dim, 0)
    width, inner = 1, 0
    for axis in reversed([axis for axis in range(1, a.ndim) if a.shape[axis] > 1]):
        inner = inner or axis
        if any(x.stride(axis) != width * x.stride(inner) for x in (a, b)):
            break
        width *= a.shape[axis]
    shape = len(a), -1, width
    return a.reshape(shape).transpose(0, 1), b.reshape(shape).transpose(0, 1)


def mul_sum(a: Tensor, b: Tensor, dim: int) -> Tensor:
    """`(a * b).sum(dim)` with broadcasting, in float32 and in a fixed order. No backward."""
    a, b = checked("mul_sum", a, "a"), checked("mul_sum", b, "b")
    if a.device != b.device:
        raise ValueError(f"mul_sum needs a and b on one device, not {a.device} and {b.device}")
    dtype = torch.result_type(a, b)
    a, b = torch.atleast_1d(torch.broadcast_tensors(a, b))
    out = a.new_empty(a.movedim(dim, 0).shape[1:], dtype=dtype)
    if a.numel() == 0:
        return out.zero_()
    a, b = as_batches(a, b, dim)
    batch, depth, width = a.shape
    rows, cols, chunk, warps = plan(a, b)
    chunks = triton.cdiv(depth, chunk)
    sums = out if chunks == 1 else a.new_empty((chunks, out.numel()), dtype=torch.float32)
    with torch.cuda.device(a.get_device()):
        mul_sum_kernel[(chunks * batch * triton.cdiv(width, cols),)](
            a, b, sums, *a.shape, chunk, *a.stride(), *b.stride(), rows, cols, num_warps=warps
        )
        if chunks > 1:
            add_partials(sums, out)
    return out
