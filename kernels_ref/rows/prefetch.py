"""Have L2 fetch what will be loaded soon. That takes no registers, and nobody waits for it."""

import cutlass
from cutlass import Boolean, Constexpr, Int32, Int64, cute

from kernels_ref.rows.plan import VECTOR_BYTES, Plan
from kernels_ref.rows.tile import extents


def fetch_if(wanted: Boolean, tensor: cute.Tensor, first: Int64, size: Int32) -> None:
    """About `size` bytes from byte `first` on, with one instruction for the whole block."""
    if isinstance(tensor.stride[-1], int):  # its elements are neighbours
        cute.arch.inline_ptx(
            "cp.async.bulk.prefetch.L2.global [{$r0}], {$r1};",
            read_only_args=[
                (tensor.iterator.toint() + first) & -VECTOR_BYTES,
                size & -VECTOR_BYTES,
            ],
            predicate=wanted & (cute.arch.thread_idx()[0] == 0),
        )


def look_ahead(matrix: cute.Tensor, plan: Plan) -> None:
    """As much as this block has loaded, from `plan.lead` bytes further on in a contiguous matrix.
    Memory then stays busy while one block ends and the next starts."""
    rows, width = extents(matrix)
    size = Int32(width) * (plan.rows_per_block * plan.element_bytes) // plan.cluster
    first = Int64(cute.arch.block_idx()[0]) * size + plan.lead
    inside = first + size <= rows * width * plan.element_bytes
    fetch_if(inside & (matrix.stride[0] == width), matrix, first, size)


@cute.jit
def warm(weights: Constexpr, index: Int64, tile: Int32, plan: Constexpr) -> None:
    """The first row fetches a tile's weights, or each that is loaded late would wait for memory."""
    if index == 0:
        most = plan.tile_vectors * plan.vector_elements
        for i in cutlass.range_constexpr(len(weights)):
            first, itemsize = Int64(tile) * most, weights[i].element_type.width // 8
            count = Int32(cutlass.min(cute.size(weights[i]) - first, Int64(most)))
            fetch_if(count > 0, weights[i], first * itemsize, count * itemsize)
