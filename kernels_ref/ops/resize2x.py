"""Each thread loads a group of four neighbouring pixels at once, and one more on either side. From
three such rows it makes two runs of eight.

The groups of all rows and images are numbered through. In a tile of rows by columns, the compiler
would line the threads of each clamped load up down the rows, where they do not coalesce.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked

GROUPS = 128  # one for each thread of a program


@triton.jit
def _blend(near: tl.tensor, far: tl.tensor) -> tl.tensor:
    return 0.75 * near + 0.25 * far


@triton.jit
def _widened(
    row_ptr: tl.tensor, first: tl.tensor, width: tl.tensor, WHOLE: tl.constexpr
) -> tl.tensor:
    """Columns first..first+3 as eight."""
    before = tl.load(row_ptr + tl.maximum(first - 1, 0)).to(tl.float32)
    after = tl.load(row_ptr + tl.minimum(first + 4, width - 1)).to(tl.float32)
    if WHOLE:
        four = tl.load((row_ptr + first)[:, None] + tl.arange(0, 4)).to(tl.float32)
        evens, odds = tl.split(tl.reshape(four, (four.shape[0], 2, 2)))
        p0, p2 = tl.split(evens)
        p1, p3 = tl.split(odds)
    else:
        p0 = tl.load(row_ptr + first).to(tl.float32)
        p1 = tl.load(row_ptr + tl.minimum(first + 1, width - 1)).to(tl.float32)
        p2 = tl.load(row_ptr + tl.minimum(first + 2, width - 1)).to(tl.float32)
        p3 = tl.load(row_ptr + tl.minimum(first + 3, width - 1)).to(tl.float32)
        four = tl.interleave(tl.join(p0, p2), tl.join(p1, p3))
    lefts = tl.interleave(tl.join(before, p1), tl.join(p0, p2))
    rights = tl.interleave(tl.join(p1, p3), tl.join(p2, after))
    return tl.interleave(_blend(four, lefts), _blend(four, rights))


@triton.jit
def _kernel(
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    groups: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    GROUPS: tl.constexpr,
    WHOLE: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """WHOLE says that the width is a multiple of four."""
    across = (width + 3) // 4
    if WHOLE:
        width = 4 * across  # the same number, but now the compiler knows its alignment
    group = tl.program_id(0).to(INDEX) * GROUPS + tl.arange(0, GROUPS)
    read = tl.minimum(group, groups - 1)
    line, first = read // across, read % across * 4
    row, row_ptr = line % height, x_ptr + line * width
    above = _widened(row_ptr - tl.where(row > 0, width, 0), first, width, WHOLE)
    here = _widened(row_ptr, first, width, WHOLE)
    below = _widened(row_ptr + tl.where(row < height - 1, width, 0), first, width, WHOLE)
    cols = 2 * first[:, None] + tl.arange(0, 8)
    upper_ptr = out_ptr + (4 * line * width)[:, None] + cols
    mask = (group < groups)[:, None] & (cols < 2 * width)
    tl.store(upper_ptr, _blend(here, above), mask)
    tl.store(upper_ptr + 2 * width, _blend(here, below), mask)


def resize2x(x: Tensor) -> Tensor:
    """(N, C, H, W) to a contiguous (N, C, 2H, 2W), bilinear, computed in float32. No backward."""
    x = checked("resize2x", x)
    if x.ndim != 4:
        raise ValueError(f"resize2x takes (N, C, H, W), and x has shape {tuple(x.shape)}")
    batch, channels, height, width = x.shape
    if width >= 2**29:
        raise ValueError(f"resize2x takes rows of fewer than 2**29 pixels, not {width:,}")
    out = x.new_empty((batch, channels, 2 * height, 2 * width))
    if x.numel():
        groups = batch * channels * height * triton.cdiv(width, 4)
        index = tl.int32 if out.numel() < 2**31 else tl.int64
        with torch.cuda.device_of(x):
            _kernel[(triton.cdiv(groups, GROUPS),)](
                x.contiguous(), out, groups, height, width, GROUPS, width % 4 == 0, index
            )
    return out
