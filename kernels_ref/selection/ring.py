"""Tiles that the copy engine brings into shared memory, while the team works on earlier ones.

A step's tile lands in stage `step % plan.stages`, whose barrier counts its bytes. The team must
meet between steps, so that a stage is free by the time that it is ordered again.
"""

import math

import cutlass
from cutlass import Constexpr, Int32, Int64, cute
from cutlass.memory import SmemAllocator

from kernels_ref.selection import team
from kernels_ref.selection.plan import Plan
from kernels_ref.selection.tile import Segment, column_of

# A block orders two tiles ahead if there are fewer blocks than this, and otherwise one. More bytes
# in flight than the memory needs only let some blocks race ahead, and leave others to finish late.
FEW_BLOCKS = 100


def lead(plan: Plan) -> Int32:
    few = cute.arch.grid_dim()[0] * cute.arch.grid_dim()[1] < FEW_BLOCKS
    return cutlass.min(1 + Int32(few), plan.stages - 1)


def at_step(share: cute.Tensor, step: Int32, plan: Plan) -> cute.Tensor:
    first = share.iterator + step % plan.stages * plan.tile
    return cute.make_tensor(first.align(16), share.layout)


@cute.jit
def order(
    segment: Segment, step: Int32, share: cute.Tensor, barriers: cute.Pointer, plan: Constexpr
) -> None:
    if (team.member(plan) == 0) & (step < segment.steps(plan)):
        start, barrier = segment.start(step, plan), barriers + step % plan.stages
        size = min(segment.length - start, plan.tile) * (segment.first.dtype.width // 8)
        target, source = at_step(share, step, plan).iterator, segment.first + start
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, size)
        cute.arch.inline_ptx(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
            " [{$r0}], [{$r1}], {$r2}, [{$r3}], {$r4};",
            read_only_args=[target.toint(), source.toint(), size, barrier.toint(), segment.policy],
        )


@cute.jit
def open_ring(segment: Segment, share: cute.Tensor, plan: Constexpr) -> cute.Pointer:
    """Order the first tiles. Returns the stages' barriers."""
    barriers = SmemAllocator().allocate_array(Int64, plan.stages, byte_alignment=8)
    if team.member(plan) == 0:
        for stage in cutlass.range_constexpr(plan.stages):
            cute.arch.mbarrier_init(barriers + stage, 1)
        cute.arch.mbarrier_init_fence()
    team.sync(plan)
    for step in range(lead(plan)):
        order(segment, step, share, barriers, plan)
    return barriers


@cute.jit
def receive(
    segment: Segment, step: Int32, share: cute.Tensor, barriers: cute.Pointer, plan: Constexpr
) -> cute.Tensor:
    """This thread's share of the step's tile, padded with -inf. Orders a later tile."""
    start, landed = segment.start(step, plan), at_step(share, step, plan)
    if start + plan.tile > segment.length:
        for vector in cutlass.range_constexpr(plan.per_thread // plan.vector):
            if column_of(vector * plan.vector, start, plan) >= segment.length:
                landed[None, vector].fill(-math.inf)
        cute.arch.fence_view_async_shared()  # before the copy engine writes there again
    cute.arch.mbarrier_wait(barriers + step % plan.stages, step // plan.stages & 1)
    order(segment, step + lead(plan), share, barriers, plan)
    return landed
