"""Walk a segment's tiles. Once the bar is high, most tiles only add a few candidates."""

from functools import partial

import cutlass
from cutlass import Constexpr, Int32, Uint64, cute

from kernels_ref.selection import ring, team
from kernels_ref.selection.bar import INFINITY, Reader, Tally, either, passing, tally
from kernels_ref.selection.candidates import Shared, append, compete, stash, stashed
from kernels_ref.selection.tile import Segment, load_share


@cute.jit
def sift(segment: Segment, k: Int32, most: Int32, shared: Shared, plan: Constexpr) -> Int32:
    """Leave k to `most` candidates, with a top k of the segment among them. Returns how many."""
    dtype, steps = segment.first.dtype, segment.steps(plan)
    bar, count = Int32(-INFINITY[dtype]), Int32(0)
    # Nothing hides the work on the last tiles. So raise the bar once more before them, as soon as
    # the room is likely to last to the end.
    settling = steps * (45 * k // plan.room) // 32
    if cutlass.const_expr(plan.stages):
        barriers = ring.open_ring(segment, shared.share, plan)
    for step in range(steps):
        start = segment.start(step, plan)
        if cutlass.const_expr(plan.stages):
            here = shared._replace(share=ring.receive(segment, step, shared.share, barriers, plan))
            read: Reader = partial(stashed, here)
        else:
            share = load_share(segment, start, plan)
            here, read = shared, share.copy
            stash(share, here)
        allowed = either(step + 1 < steps, plan.room, most)
        fresh = Tally(Uint64(0), Int32(0), allowed + 1)
        if (step > 0) & (step != settling):
            fresh = tally(passing(read(), bar, dtype), shared.slots, plan)
        if count + fresh.total > allowed:
            bar, count = compete(read, segment, start, bar, count, k, allowed, here, plan)
        else:
            append(fresh.mask, count + fresh.before, allowed, start, [], here, plan)
            count += fresh.total
        team.sync(plan)
    return count
