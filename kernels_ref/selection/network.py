"""The top k of short rows, by a sorting network alone. A bar would save too little of the sort.

A key is a float32's bits, turned so that they order as integers. A 16-bit element leaves the low
bits of its key free, so its column rides there, and an entry is a single word.
"""

import cutlass
from cutlass import Constexpr, Float32, Int32, Int64, cute
from cutlass.memory import SmemAllocator

from kernels_ref.rows.access import instruction
from kernels_ref.rows.plan import ceil_div
from kernels_ref.selection import team
from kernels_ref.selection.bar import Dtype, either
from kernels_ref.selection.plan import Plan
from kernels_ref.selection.sort import Entry, sort
from kernels_ref.selection.tile import Segment, column_of, load_share, policy_for

FREE_BITS = 0x1FFF


def turned(bits: Int32) -> Int32:
    """Its own inverse."""
    return bits ^ (bits >> 31 & 0x7FFF_FFFF)


def load_entries(segment: Segment, plan: Plan) -> list[Entry]:
    """Padding loses to a real -inf, by its later column or by the least key."""
    entries: list[Entry] = []
    for i, value in enumerate(load_share(segment, Int32(0), plan)):
        bits = value.bitcast(Int32)
        key = turned(instruction("max.NaN.f32", bits, bits))  # every NaN becomes the largest one
        column = column_of(i, 0, plan)
        if segment.first.dtype.width == 16:
            entries.append(((key | FREE_BITS) - column,))
        else:
            real = column_of(i - i % plan.vector, 0, plan) < segment.length  # as its vector is
            entries.append((either(real, key, -(2**31)), column))
    return entries


def opened(entry: cute.Tensor, dtype: Dtype) -> tuple[cutlass.Numeric, Int64]:
    """The value and the column."""
    if dtype.width == 32:
        return turned(entry[0]).bitcast(Float32), Int64(entry[1])
    value = (turned(entry[0]) & ~FREE_BITS).bitcast(Float32)
    return value.to(dtype), Int64(~entry[0] & FREE_BITS)


@cute.kernel
def sort_rows(
    x: cute.Tensor, values: cute.Tensor, indices: cute.Tensor, k: Int32, plan: Constexpr
) -> None:
    thread, first_row = cute.arch.thread_idx()[0], Int64(cute.arch.block_idx()[0]) * plan.teams
    rows = Int32(cutlass.min(cute.size(x, mode=[0]) - first_row, plan.teams))
    row = first_row + min(thread // plan.threads, rows - 1)  # spare teams stay, for the shuffles
    segment = Segment(x.iterator + row * x.stride[0], Int32(x.shape[1]), policy_for(x))
    entries = sort(load_entries(segment, plan), plan.room, plan.threads, None)

    # Pass the results through shared memory, so that neighbouring threads store neighbouring ones.
    layout = cute.make_layout((plan.room, plan.teams, len(entries[0])))
    results = SmemAllocator().allocate_tensor(Int32, layout, 16)
    if team.member(plan) * len(entries) < plan.room:
        for i in cutlass.range_constexpr(len(entries)):
            for word in cutlass.range_constexpr(len(entries[0])):
                rank = team.member(plan) * len(entries) + i
                results[rank, thread // plan.threads, word] = entries[i][word]
    cute.arch.sync_threads()
    own_values, own_indices = values[first_row, None], indices[first_row, None]
    for turn in cutlass.range(ceil_div(plan.room, plan.threads), unroll=4):
        slot = turn * plan.block + thread
        owner, rank = slot // plan.room, slot % plan.room
        if (owner < rows) & (rank < k):
            at = owner * k + rank  # the results' rows follow each other with no gap
            own_values[at], own_indices[at] = opened(results[rank, owner, None], x.element_type)
