"""Two ways for the Hopper GEMM's accumulator to leave the registers.

A thread's values are indexed (column in a pair, upper or lower row, group of 8 columns).
"""

import cutlass
from cutlass import Int32, Int64, cute
from cutlass.cute.nvgpu import warp

from grader.kit.gemm_ring import TILE_M, TILE_N, Ring, tiled_mma


@cute.jit
def store_direct(ring: Ring, total: cute.Tensor, out: cute.Tensor, m: Int32, n: Int32) -> None:
    """Each thread stores its own pairs to tile (m, n) of `out`, where they are inside it."""
    rows, width = out.shape
    mine = ring.mma.get_slice(cute.arch.thread_idx()[0])
    top, left = mine.partition_C(cute.make_identity_tensor((TILE_M, TILE_N)))[0]
    top, left = top + m * TILE_M, left + n * TILE_N
    for lower in cutlass.range_constexpr(2):
        if top + 8 * lower < rows:
            start = out.iterator + (Int64(top + 8 * lower) * width + left)
            start = cute.make_ptr(out.element_type, start.toint(), start.memspace, assumed_align=4)
            pairs = cute.make_tensor(start, cute.make_layout((2, TILE_N // 8), stride=(1, 8)))
            for group in cutlass.range_constexpr(TILE_N // 8):
                pair = total[(None, lower, group), 0, 0].load().to(out.element_type)
                if cutlass.const_expr(width % TILE_N == 0):  # noqa: SIM114
                    pairs[None, group].store(pair)
                elif left + 8 * group < width:
                    pairs[None, group].store(pair)


def write_piece(total: cute.Tensor, piece: int, buffers: cute.Tensor) -> None:
    """Rounds as many of the tile's columns as the buffer holds, and writes them to it."""
    dtype, columns = buffers.element_type, cute.size(buffers, mode=[1])
    mma = tiled_mma(dtype, columns)
    rounded = cute.make_rmem_tensor(mma.partition_shape_C((TILE_M, columns)), dtype)
    values = cute.make_tensor(total.iterator + piece * cute.size(rounded), rounded.layout)
    rounded.store(values.load().to(dtype))
    stmatrix = cute.make_copy_atom(warp.StMatrix8x8x16bOp(num_matrices=4), dtype)
    copy = cute.make_tiled_copy_C(stmatrix, mma)
    mine = copy.get_slice(cute.arch.thread_idx()[0])
    cute.copy(copy, mine.retile(rounded), mine.partition_D(buffers[None, None, 0]))
