"""The second stage of a sum that was split over programs. Its order is fixed, so it repeats."""

import triton
import triton.language as tl
from torch import Tensor

TILE = 8192


@triton.jit
def add_partials_kernel(
    partial_ptr: tl.tensor,
    out_ptr: tl.tensor,
    parts: tl.tensor,
    width: tl.tensor,
    PARTS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    cols = tl.program_id(0).to(tl.int64) * COLS + tl.arange(0, COLS)
    total = tl.zeros([PARTS, COLS], tl.float32)
    for start in range(0, parts, PARTS):
        part = (start + tl.arange(0, PARTS)).to(tl.int64)[:, None]
        inside = (part < parts) & (cols < width)[None, :]
        total += tl.load(partial_ptr + part * width + cols[None, :], inside, 0.0)
    tl.store(out_ptr + cols, tl.sum(total, 0), cols < width)


def add_partials(partials: Tensor, out: Tensor) -> None:
    """`out[...] = partials.sum(0)`, for contiguous tensors.

    Tiles are tall and narrow: the data is small and in L2, so the time is the number of steps.
    """
    parts, width = len(partials), out.numel()
    tall = min(triton.next_power_of_2(parts), 512)
    wide = min(TILE // tall, 512)
    add_partials_kernel[(triton.cdiv(width, wide),)](
        partials, out, parts, width, tall, wide, num_warps=8
    )
