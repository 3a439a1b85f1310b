"""The kernels that run any row op. Each `launch_*` is one way to do a whole job.

held: a team's registers hold the row, which is read once.
walked: two launches and, if the row is written, two reads. For any length.
mapped: the op has no summary, so its tiles need not meet.

`stashed` has the way for a written row that is too long to be held.
"""

from typing import Any

import cutlass
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Float32, Int32, Int64, cute
from cutlass.memory import SmemAllocator

from kernels_ref.rows.reduce import Values, open_scratch, row_reduce
from kernels_ref.rows.tile import count_tiles, extents, lane_in_row
from kernels_ref.rows.work import (
    Code,
    Work,
    as_work,
    count_groups,
    fold,
    follow,
    load_tile,
    once,
    open_row,
    place,
    start,
    write,
)

# Unused shared memory that keeps an SM to four blocks of a walk that only reads. That many fill
# the memory system. More would all get their data late, and leave their arithmetic to the end.
BALLAST_BYTES = 46 << 10


@cute.kernel
def held_kernel(work: Work, code: Constexpr) -> None:
    """One read and one write for each element: the row waits in the team's registers."""
    plan, scratch = code.plan, open_scratch(len(code.op.NOTHING), code.plan)
    index, tile = place(cute.arch.block_idx()[0], plan.cluster, plan)
    follow()
    op, pieces = open_row(work, index, code), load_tile(work, index, tile, code)
    summary = row_reduce(op.summarise(pieces), op.merge, scratch(Int32(0)), plan)
    write(work, index, pieces, op, summary, code)
    once((tile == 0) & (index < extents(work.leader)[0]), plan, op.record, summary)


@cute.jit
def launch_held(stream: CUstream, code: Constexpr, leader: cute.Tensor, *arguments: Any) -> None:
    work, plan = as_work(leader, arguments, code), code.plan
    start(held_kernel(work, code), count_groups(work, plan) * plan.cluster, stream, plan)


def walk(work: Work, partials: cute.Tensor, code: Code) -> None:
    """A block reads every `splits`-th tile of a row, and leaves partials[row, split]."""
    plan, scratch = code.plan, open_scratch(len(code.op.NOTHING), code.plan)
    if not (code.writes or code.op.ALONG_BATCH):
        SmemAllocator().allocate_array(cutlass.Int8, BALLAST_BYTES)
    splits = Int32(partials.shape[1])
    index, split = place(cute.arch.block_idx()[0], splits, plan)
    follow()
    op = open_row(work, index, code)

    def tile_summary(tile: Int32) -> Values:
        return op.summarise(load_tile(work, index, tile, code))

    def leave(summary: Values) -> None:
        for i, value in enumerate(summary):
            partials[index, split, i] = value

    own = fold(split, count_tiles(work.leader, plan), splits, tile_summary, code.op)
    summary = row_reduce(own, op.merge, scratch(Int32(0)), plan)
    once(Boolean(True), plan, leave, summary)
    if not code.writes:  # a lone split needs no second launch
        once(splits == 1, plan, op.record, summary)


@cute.kernel
def walk_kernel(work: Work, partials: cute.Tensor, code: Constexpr) -> None:
    walk(work, partials, code)  # plain Python, where closures may capture run-time values


def own_partials(partials: cute.Tensor, index: Int64, code: Code) -> Values:
    """The merge of this thread's part of what `walk` has left for a row."""

    def partial(split: Int32) -> Values:
        return tuple(partials[index, split, i] for i in range(len(code.op.NOTHING)))

    splits, threads = Int32(partials.shape[1]), Int32(code.plan.threads_per_row)
    return fold(lane_in_row(code.plan), splits, threads, partial, code.op)


@cute.kernel
def finish_kernel(work: Work, partials: cute.Tensor, code: Constexpr) -> None:
    """A block reads one tile again. Last tiles go first: those are the ones still in L2."""
    plan, scratch = code.plan, open_scratch(len(code.op.NOTHING), code.plan)
    block = cute.arch.grid_dim()[0] - 1 - cute.arch.block_idx()[0]
    tile, index = place(block, count_groups(work, plan), plan)
    tile, index = Int32(tile), Int64(index)
    op, pieces = open_row(work, index, code), load_tile(work, index, tile, code)
    follow()  # only the partials have to wait: `walk` has already waited for the inputs
    summary = row_reduce(own_partials(partials, index, code), op.merge, scratch(Int32(0)), plan)
    write(work, index, pieces, op, summary, code)
    once(tile == 0, plan, op.record, summary)


@cute.jit
def launch_walked(
    stream: CUstream, code: Constexpr, leader: cute.Tensor, partials: cute.Tensor, *arguments: Any
) -> None:
    work, plan = as_work(leader, arguments, code), code.plan
    rows, splits = count_groups(work, plan), Int32(partials.shape[1])
    start(walk_kernel(work, partials, code), rows * splits, stream, plan)
    if cutlass.const_expr(code.writes):
        start(finish_kernel(work, partials, code), rows * count_tiles(leader, plan), stream, plan)
    elif splits > 1:
        start(finish_kernel(work, partials, code), rows, stream, plan)


def map_tile(work: Work, block: Int32, code: Code) -> None:
    index, tile = place(block, count_tiles(work.leader, code.plan), code.plan)
    op, pieces = open_row(work, index, code), load_tile(work, index, tile, code)
    write(work, index, pieces, op, (), code)


@cute.kernel
def map_kernel(work: Work, tiles: Int32, unless_one: cute.Tensor | None, code: Constexpr) -> None:
    """For an op with no summary. It does nothing if `unless_one` holds 1."""
    follow()
    if cutlass.const_expr(unless_one is None):
        map_tile(work, cute.arch.block_idx()[0], code)
    elif unless_one[0].to(Float32) != 1:  # type: ignore[index]
        for block in cutlass.range(
            cute.arch.block_idx()[0], tiles, cute.arch.grid_dim()[0], unroll=1
        ):
            map_tile(work, block, code)


@cute.jit
def launch_mapped(
    stream: CUstream,
    code: Constexpr,
    leader: cute.Tensor,
    unless_one: cute.Tensor | None,
    most_blocks: Int64,
    *arguments: Any,
) -> None:
    work, plan = as_work(leader, arguments, code), code.plan
    tiles = count_groups(work, plan) * count_tiles(leader, plan)
    start(
        map_kernel(work, tiles, unless_one, code),
        cutlass.min(tiles, Int32(most_blocks)),
        stream,
        plan,
    )
