"""Each thread loads four neighbouring pixels at once, and one more on either side. From three such
rows it makes two runs of eight, so no value has to change threads."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.ops._patches import corner, cover

POSITIONS, WIDEST = 512, 256


@triton.jit
def _blend(near: tl.tensor, far: tl.tensor) -> tl.tensor:
    return 0.75 * near + 0.25 * far


@triton.jit
def _widened(
    row_ptr: tl.tensor, firsts: tl.tensor, width: tl.tensor, WHOLE: tl.constexpr
) -> tl.tensor:
    """Columns firsts..firsts+3 as eight. WHOLE says that no four hang over the row's end."""
    cols = firsts[:, :, None] + tl.arange(0, 4)
    if WHOLE:
        four = tl.load(row_ptr[:, :, None] + cols, cols < width)
    else:
        four = tl.load(row_ptr[:, :, None] + tl.minimum(cols, width - 1))
    before = tl.load(row_ptr + tl.maximum(firsts - 1, 0), firsts < width).to(tl.float32)
    after = tl.load(row_ptr + tl.minimum(firsts + 4, width - 1)).to(tl.float32)
    four = four.to(tl.float32)
    evens, odds = tl.split(tl.reshape(four, (four.shape[0], four.shape[1], 2, 2)))
    p0, p2 = tl.split(evens)
    p1, p3 = tl.split(odds)
    lefts = tl.interleave(tl.join(before, p1), tl.join(p0, p2))
    rights = tl.interleave(tl.join(p1, p3), tl.join(p2, after))
    return tl.interleave(_blend(four, lefts), _blend(four, rights))


@triton.jit
def _kernel(
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    lines: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    WHOLE: tl.constexpr,
) -> None:
    """All the images' rows are numbered through as `lines`, so that small images share a tile."""
    top, left = corner(width, ROWS, COLS)
    line = top + tl.arange(0, ROWS)[:, None]
    firsts = left.to(tl.int32) + 4 * tl.arange(0, COLS // 4)[None, :]
    read = tl.minimum(line, lines - 1)
    row, row_ptr = read % height, x_ptr + read * width
    above = _widened(row_ptr - tl.where(row > 0, width, 0), firsts, width, WHOLE)
    here = _widened(row_ptr, firsts, width, WHOLE)
    below = _widened(row_ptr + tl.where(row < height - 1, width, 0), firsts, width, WHOLE)
    cols = 2 * firsts[:, :, None] + tl.arange(0, 8)
    upper_ptr = out_ptr + line[:, :, None] * 4 * width + cols
    mask = (line[:, :, None] < lines) & (cols < 2 * width)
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
        lines = batch * channels * height
        programs, rows, cols = cover(lines, max(width, 4), POSITIONS, WIDEST)
        with torch.cuda.device_of(x):
            _kernel[(programs,)](
                x.contiguous(), out, lines, height, width, rows, cols, width % 4 == 0
            )
    return out
