"""A team is a cluster whose blocks share out one tile's sum, and add up their own parts.

Each warp's 16 rows have an owner among the blocks, and every block writes its part to the owner's
shared memory. The owner sends its own too, so all rows are added in one order, and tiles that
overlap agree. A team has only that one tile, so by then its rings are free to hold the parts.
"""

from typing import NamedTuple

import cutlass
from cutlass import Boolean, Float32, Int32, cute

from kernels_ref.hopper.gemm_tiles import divide
from kernels_ref.hopper.ring import Ring, mbarriers, meet_partner


class Inbox(NamedTuple):
    memory: cute.Pointer
    full: cute.Tensor  # an mbarrier for each consumer warp, which counts the bytes of its parts


def open_inbox(ring: Ring, groups: int) -> Inbox:
    memory = cute.recast_ptr(ring.buffers[0].iterator, dtype=Float32)
    return Inbox(memory, mbarriers(4 * groups, 1))


def my_part(inbox: Inbox, slot: Int32, count: int) -> cute.Tensor:
    """This thread's `count` values in a slot, in fours, with the other lanes' between them."""
    start = (inbox.memory + (slot * 32 * count + 4 * cute.arch.lane_idx())).align(16)
    return cute.make_tensor(start, cute.make_layout((4, count // 4), stride=(1, 4 * 32)))


@cute.jit
def add_parts(inbox: Inbox, total: cute.Tensor) -> Boolean:
    """Returns whether this block owns this warp's rows. If so, `total` is then the team's."""
    team, rank = cute.arch.cluster_size(), cute.arch.block_idx_in_cluster()
    warp, count = cute.arch.warp_idx(), cute.size(total)
    fours, full = cute.make_tensor(total.iterator, (4, count // 4)), inbox.full.iterator + warp
    earlier, owner = divide(warp, team)
    meet_partner()  # every ring is free. The producers do not come, but leave, which counts
    part = my_part(inbox, earlier * team + rank, count)
    for index in cutlass.range_constexpr(count // 4):
        words = tuple(fours[i, index].bitcast(Int32) for i in range(4))
        cute.arch.store_async_dsmem(part[None, index].iterator, words, full, owner)
    if owner == rank:
        with cute.arch.elect_one():
            cute.arch.mbarrier_arrive_and_expect_tx(full, team * 32 * count * 4)
        fours.fill(0.0)
        cute.arch.mbarrier_wait(full, 0)
        for slot in cutlass.range(earlier * team, (earlier + 1) * team, unroll=1):
            fours.store(fours.load() + my_part(inbox, slot, count).load())
    return owner == rank
