"""The kernels for a row op that also sums its columns: a norm's gradient.

A team takes many rows, and its threads keep the sums of their own columns in registers. Each block
leaves those in a row of `parts`, and a second kernel adds the rows up. The order is fixed, so the
result is the same on every run. A lone team of whole blocks leaves the result itself.
"""

from typing import Any

import cutlass
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32, Int64, cute
from cutlass.memory import SmemAllocator

from kernels_ref.rows.access import load_if, prefetch_if
from kernels_ref.rows.op import total
from kernels_ref.rows.plan import ceil_div
from kernels_ref.rows.reduce import open_scratch, row_reduce
from kernels_ref.rows.tile import (
    address,
    afresh,
    cut,
    extents,
    load,
    store,
    within,
)
from kernels_ref.rows.work import (
    Code,
    Work,
    as_work,
    follow,
    open_row,
    place,
    start,
    with_inputs,
)

Tensors = tuple  # one for each column sum. TVM-FFI refuses `tuple[cute.Tensor, ...]`
ADDING_THREADS = 512
ADDING_LOADS = 8  # that a thread has under way at once


@cute.jit
def repeat(times: Int32, action: Constexpr) -> None:
    for turn in cutlass.range(times, unroll=1):
        action(turn)


@cute.jit
def scatter(row: cute.Tensor, piece: Constexpr, values: cute.Tensor) -> None:
    if piece.present:
        for i in cutlass.range_constexpr(piece.size):
            row[Int32(piece.column) + i] = values[i]


@cute.jit
def leave_together(parts: cute.Tensor, pieces: Constexpr, sums: Constexpr, plan: Constexpr) -> None:
    """The teams of a block add up their sums through shared memory, and leave one row."""
    thread, width = cute.arch.thread_idx()[0], Int32(parts.shape[1])
    room = (plan.tile_vectors + 1) * plan.vector_elements + 1  # odd, to spread teams over banks
    shared = SmemAllocator().allocate_tensor(Float32, cute.make_layout((room, plan.rows_per_block)))
    for i in cutlass.range_constexpr(len(pieces)):
        scatter(shared[None, thread // plan.threads_per_row], pieces[i], sums[i])
    cute.arch.sync_threads()
    for column in cutlass.range(thread, width, plan.threads, unroll=1):
        parts[cute.arch.block_idx()[0], column] = total([shared[column, None].load()])


def sum_rows(work: Work, parts: Tensors, totals: Tensors, teams: Int32, code: Code) -> None:
    plan, rows = code.plan, extents(work.leader)[0]
    scratch = open_scratch(len(code.op.NOTHING), plan)
    team, tile = place(cute.arch.block_idx()[0], plan.cluster, plan)
    columns = cut(work.leader, team, tile, plan)
    sums = [[cute.make_rmem_tensor(piece.size, Float32) for piece in columns] for _ in parts]
    for registers in (registers for own in sums for registers in own):
        registers.fill(0)
    follow()
    weights = [load(work.inputs[2], team, piece, code.alike[2]) for piece in columns]

    def take_row(turn: Int32) -> None:
        index = team + Int64(turn) * teams
        op, later = open_row(work, index, code), index + teams
        pieces = within(columns, (team < teams) & (index < rows))
        pieces = [with_inputs(piece, 2, work, index, code) for piece in pieces]
        pieces = [
            piece._replace(loaded=(*piece.loaded, weight))
            for piece, weight in zip(pieces, weights, strict=True)
        ]
        # Few blocks fit on an SM, so have L2 fetch the next row meanwhile. That takes no registers.
        for piece in columns[plan.edges_per_thread :]:
            for matrix in work.inputs[:2]:
                prefetch_if(piece.present & (later < rows), address(matrix, later, piece.column))
        for statistics in work.extras:
            prefetch_if(later < rows, address(statistics, 0, later))
        summary = row_reduce(op.summarise(pieces), op.merge, scratch(turn), plan)
        formula = op.formula(summary)
        for i, piece in enumerate(afresh(pieces, summary[-1])):
            store(work.leader, index, piece, formula(piece))
            for own_sums, terms in zip(sums, op.column_terms(piece), strict=True):
                own_sums[i].store(own_sums[i].load() + terms)

    repeat(Int32(ceil_div(rows - (team & -plan.rows_per_block), Int64(teams))), take_row)
    for matrix, result, own_sums in zip(parts, totals, sums, strict=True):
        if plan.rows_per_block > 1:
            leave_together(matrix, columns, own_sums, plan)
        else:  # both are contiguous, like the leader, so the vectors are aligned in them too
            for out, wanted in ((matrix, teams > 1), (result, teams == 1)):
                for piece, registers in zip(within(columns, wanted), own_sums, strict=True):
                    store(out, team, piece, registers.load())


@cute.kernel
def summing_kernel(
    work: Work, parts: Tensors, totals: Tensors, teams: Int32, code: Constexpr
) -> None:
    sum_rows(work, parts, totals, teams, code)


@cute.jit
def add_column(parts: cute.Tensor, out: cute.Tensor) -> None:
    """Threads along x take neighbouring columns, and those along y share a column's rows."""
    (x, y, _), (columns, lanes, _) = cute.arch.thread_idx(), cute.arch.block_dim()
    column, (count, width) = Int64(cute.arch.block_idx()[0]) * columns + x, extents(parts)
    shared = SmemAllocator().allocate_tensor(Float32, cute.make_layout(ADDING_THREADS))
    own = Float32(0)
    for first in cutlass.range(y, Int32(count), lanes * ADDING_LOADS, unroll=1):
        for i in cutlass.range_constexpr(ADDING_LOADS):
            row = Int64(first + i * lanes)
            (word,) = load_if((row < count) & (column < width), address(parts, row, column), 4)
            own += word.bitcast(Float32)
    shared[y * columns + x] = own
    cute.arch.sync_threads()
    if (y == 0) & (column < width):
        for lane in cutlass.range(1, lanes):
            own += shared[lane * columns + x]
        out[column] = own.to(out.element_type)


@cute.kernel
def adding_kernel(parts: Tensors, sums: Tensors) -> None:
    follow()
    for i in cutlass.range_constexpr(len(parts)):
        if cute.arch.block_idx()[1] == i:
            add_column(parts[i], sums[i])


@cute.jit
def launch_summing(
    stream: CUstream,
    code: Constexpr,
    leader: cute.Tensor,
    parts: Tensors,
    sums: Tensors,
    teams: Int64,
    lanes: Int64,
    *arguments: Any,
) -> None:
    work, plan, width = as_work(leader, arguments, code), code.plan, extents(leader)[1]
    blocks = Int32(parts[0].shape[0]) * plan.cluster
    start(summing_kernel(work, parts, sums, Int32(teams), code), blocks, stream, plan)
    columns = ADDING_THREADS // lanes
    if teams * plan.rows_per_block > 1:
        adding_kernel(parts, sums).launch(
            grid=[Int32(ceil_div(width, columns)), len(parts)],
            block=[Int32(columns), Int32(lanes)],
            max_number_threads=[ADDING_THREADS, 1, 1],
            stream=stream,
            use_pdl=True,
        )
