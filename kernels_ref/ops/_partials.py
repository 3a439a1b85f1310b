"""The second stage of a sum that was split over programs. Its order is fixed, so it repeats."""

import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.gpu import can_overlap
from kernels_ref.ops._overlap import wait_for_previous

MOST_PARTS = 1024
TILES = (16, 64), (64, 32), (128, 8), (MOST_PARTS, 2)  # parts by columns


@triton.jit
def column_sums(tile: tl.tensor) -> tl.tensor:
    """`tl.sum(tile, 0)`, whose threads would fight over banks if each held several columns."""
    ROWS: tl.constexpr = tile.shape[0]
    COLS: tl.constexpr = tile.shape[1]
    if ROWS >= 8 and COLS >= 32:  # to split the tile, the compiler gives each thread one column
        even, odd = tl.split(tl.permute(tl.reshape(tile, (ROWS // 2, 2, COLS)), (0, 2, 1)))
        tile = even + odd
    return tl.sum(tile, 0)


@triton.jit(do_not_specialize=["parts"])
def _kernel(
    partial_ptr: tl.tensor,
    out_ptr: tl.tensor,
    parts: tl.tensor,
    width: tl.tensor,
    PARTS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    cols, part = tl.program_id(0) * COLS + tl.arange(0, COLS), tl.arange(0, PARTS)[:, None]
    pointers, inside = partial_ptr + (part * width + cols), (part < parts) & (cols < width)
    wait_for_previous()
    tl.store(out_ptr + cols, column_sums(tl.load(pointers, inside, 0.0)), cols < width)


def add_partials(partials: Tensor, out: Tensor) -> None:
    """`out[...] = partials.sum(0)`, for contiguous tensors and at most MOST_PARTS rows.

    The data is small and in L2, so one tall tile for each program is the quickest.
    """
    parts, width = len(partials), out.numel()
    tall, wide = next(tile for tile in TILES if parts <= tile[0])
    overlap = can_overlap(out.get_device())
    _kernel[(-(-width // wide),)](
        partials, out, parts, width, tall, wide, num_warps=8, launch_pdl=overlap
    )
