"""Short rows with edges leave through shared memory.

Stored from registers, each would write parts of several sectors. But a block's rows lie end to end,
and together they are whole vectors, which one bulk copy can write.
"""

from cutlass import Constexpr, Int32, Int64, cute
from cutlass.memory import SmemAllocator

from kernels_ref.rows.plan import VECTOR_BYTES
from kernels_ref.rows.tile import address, extents


@cute.jit
def write_staged(out: cute.Tensor, index: Int64, plan: Constexpr, write_to: Constexpr) -> None:
    """`write_to(matrix, index)` stores this thread's part of a row. A last block that is not full
    stores straight to `out`, as do all the blocks of a view with gaps or an odd address."""
    (rows, width), together = extents(out), plan.rows_per_block
    room = together * (plan.tile_vectors + 1) * plan.vector_elements
    first = Int64(cute.arch.block_idx()[0]) * together
    start, thread = address(out, first, 0), cute.arch.thread_idx()[0]
    if (out.stride[0] == width) & (start % VECTOR_BYTES == 0) & (first + together <= rows):
        shared = SmemAllocator().allocate_array(out.element_type, room, byte_alignment=128)
        layout = cute.make_layout((together, Int32(width)), stride=(Int32(width), 1))
        write_to(cute.make_tensor(shared, layout), thread // plan.threads_per_row)
        cute.arch.fence_view_async_shared()
        cute.arch.sync_threads()
        if thread == 0:
            size = Int32(width) * (together * plan.element_bytes)
            cute.arch.inline_ptx(
                "cp.async.bulk.global.shared::cta.bulk_group [{$r0}], [{$r1}], {$r2};",
                read_only_args=[start, shared.toint(), size],
            )
            cute.arch.cp_async_bulk_commit_group()
            cute.arch.cp_async_bulk_wait_group(0, read=True)  # leaving would free the source
    else:
        write_to(out, index)
