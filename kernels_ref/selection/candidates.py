"""The elements that may yet be in a segment's top k. They are kept in shared memory.

A mask has a bit for each element of a thread's share of the tile, and then one for each candidate
that it holds.
"""

import math
from functools import partial
from typing import NamedTuple

import cutlass
from cutlass import Constexpr, Float32, Int32, Uint32, Uint64, cute
from cutlass.memory import SmemAllocator

from kernels_ref.rows.plan import WARP, ceil_div
from kernels_ref.selection import team
from kernels_ref.selection.bar import Dtype, Reader, either, find_bar, passing, tally
from kernels_ref.selection.plan import Plan
from kernels_ref.selection.tile import Segment, column_of, present


class Shared(NamedTuple):
    """A team's shared memory."""

    values: cute.Tensor  # of the candidates
    columns: cute.Tensor
    share: cute.Tensor  # this thread's, kept here because a register cannot be chosen at run time
    slots: cute.Tensor  # for `team`
    post: cute.Tensor  # for `ranked`, where the shares were


class Candidate(NamedTuple):
    value: Float32
    column: Int32  # -1 if this place is empty


def allocate(dtype: Dtype, plan: Plan) -> Shared:
    memory, layout, thread = SmemAllocator(), cute.make_layout, cute.arch.thread_idx()[0]
    values, columns = (
        memory.allocate_tensor(each, layout((plan.room, plan.teams)), 16)
        for each in (Float32, Int32)
    )
    stored, vector = (dtype, plan.vector) if plan.stages else (Float32, 4)
    depth = max(plan.per_thread // vector * max(plan.stages, 1), ceil_div(plan.held, 2))
    shares = memory.allocate_tensor(stored, layout((vector, plan.block, depth)), 128)
    post = layout((min(plan.threads, plan.room), plan.held, 2))
    return Shared(
        values[None, thread // plan.threads],
        columns[None, thread // plan.threads],
        cute.local_tile(shares[None, thread, None], (vector, plan.per_thread // vector), (0, 0)),
        memory.allocate_tensor(Int32, layout((2, plan.block // WARP)), 8),
        cute.make_tensor(cute.recast_ptr(shares.iterator, dtype=Int32), post),
    )


def places_held(plan: Plan) -> list[Int32]:
    return [team.member(plan) * plan.held + i for i in range(plan.held)]


def candidate(place: Int32, count: Int32, shared: Shared, plan: Plan) -> Candidate:
    value, column = shared.values[place % plan.room], shared.columns[place % plan.room]
    value = Float32(cutlass.select_(place < count, value, Float32(-math.inf)))
    return Candidate(value, either(place < count, column, -1))


def stash(share: list[Float32], shared: Shared) -> None:
    registers = cute.make_rmem_tensor(shared.share.shape, Float32)
    for i, value in enumerate(share):
        registers[i] = value
    cute.autovec_copy(registers, shared.share)


def stashed(shared: Shared) -> list[Float32]:
    registers = cute.make_rmem_tensor(shared.share.shape, shared.share.element_type)
    cute.autovec_copy(shared.share, registers)
    return [registers[i].to(Float32) for i in range(cute.size(registers))]


@cute.jit
def append(
    mask: Uint64,
    place: Int32,
    end: Int32,
    start: Int32,
    held: list[Candidate],
    shared: Shared,
    plan: Constexpr,
) -> None:
    """Make candidates of those in `mask`, from `place` on. Stop at `end`."""
    values, columns, share = shared.values, shared.columns, shared.share
    for i in cutlass.range_constexpr(len(held)):
        if (mask >> (plan.per_thread + i) & 1 != 0) & (place < end):
            values[place], columns[place] = held[i]
            place += 1
    left = Uint32(mask & ((1 << plan.per_thread) - 1))
    while (left != 0) & (place < end):
        element = Uint32(cute.arch.bfind(left))
        values[place] = share[Int32(element % share.shape[0]), Int32(element // share.shape[0])].to(
            Float32
        )
        columns[place] = column_of(element, start, plan)
        left ^= Uint32(1) << element
        place += 1


def joined(read: Reader, held: list[Candidate]) -> list[Float32]:
    return read() + [each.value for each in held]


@cute.jit
def compete(
    read: Constexpr,
    segment: Segment,
    start: Int32,
    floor: Int32,
    count: Int32,
    k: Int32,
    most: Int32,
    shared: Shared,
    plan: Constexpr,
) -> tuple[Int32, Int32]:
    """Keep the best k to `most` of the tile and the candidates. Returns their bar and number."""
    places = [team.member(plan) + i * plan.threads for i in range(plan.held * plan.streams)]
    held = [candidate(place, count, shared, plan) for place in places]
    dtype, values = segment.first.dtype, partial(joined, read, held)
    bar, above = find_bar(values, floor, k, most, shared.slots, dtype, plan)
    team.sync(plan)  # everybody has read the old candidates
    append(above.mask, above.before, above.total, start, held, shared, plan)
    if team.anybody(above.total < k, plan):  # make up the number from those on the bar
        filled = sum([Uint64(held[i].column >= 0) << i for i in range(len(held))])
        real = present(start, segment.length, plan) | filled << plan.per_thread
        tied = tally(passing(values(), bar - 1, dtype) & real & ~above.mask, shared.slots, plan)
        append(tied.mask, above.total + tied.before, k, start, held, shared, plan)
    return bar, cutlass.max(above.total, k)
