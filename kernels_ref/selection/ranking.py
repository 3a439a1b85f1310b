"""Put a team's candidates in order, largest first."""

from cutlass import Int32, Int64, cute

from kernels_ref.rows.plan import WARP
from kernels_ref.selection.bar import Dtype, either, key_of
from kernels_ref.selection.candidates import Shared, candidate, places_held
from kernels_ref.selection.plan import Plan
from kernels_ref.selection.sort import Entry, sort


def counted(entry: Entry, post: cute.Tensor, room: int) -> Int32:
    """How many entries beat this one. More work than a sort, but no step waits for another."""
    key, place = entry
    table = cute.make_tensor(cute.recast_ptr(post.iterator, dtype=Int64), room)
    table[place] = own = Int64(key) << 32 | Int64(place)
    cute.arch.barrier(barrier_id=1, number_of_threads=room)
    others, sums = table.load(), [Int32(0)] * 4
    for i in range(room):
        sums[i % 4] = cute.arch.inline_ptx(
            "{ .reg .pred p; setp.gt.s64 p, {$r0}, {$r1}; mov.b32 {$w0}, {$r2};"
            " @p add.s32 {$w0}, {$r2}, 1; }",
            write_only_types=[Int32],
            read_only_args=[others[i], own, sums[i % 4]],
            has_side_effects=False,
        )
    return sum(sums)


def ranked(
    count: Int32, shared: Shared, dtype: Dtype, plan: Plan
) -> tuple[list[Int32], list[Int32]]:
    """This thread's part of the result: some ranks, and the places of the candidates with them."""
    held = places_held(plan)
    entries: list[Entry] = []
    for place in held:
        key = key_of(candidate(place, count, shared, plan).value, dtype)
        entries.append((either(place < count, key, -(2**31)), place))
    if plan.stages and WARP <= plan.room <= 4 * WARP:  # the SM has nothing else to do
        return [counted(entries[0], shared.post, plan.room)], held
    return held, [place for _, place in sort(entries, plan.room, shared.post.shape[0], shared.post)]
