"""One read and one write for a row that is too long for a cluster's registers.

A team is a block for each tile of a row, anywhere on the GPU, and it takes row after row. Its
blocks meet through `board`, which takes microseconds. So a tile waits for its row's summary in
shared memory, the stash, while the block loads its tile of the team's next row:

    turn 0    load A, post it, stash it
    turn 1    load B, post it, swap it for A, await A's summary, write A
    turn 2    load C, post it, swap it for B, await B's summary, write B
"""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import cutlass
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Int32, Int64, cute
from cutlass.memory import SmemAllocator

from kernels_ref.rows.access import as_vector, eviction_policy
from kernels_ref.rows.board import await_board, await_slot, open_board, post
from kernels_ref.rows.columns import repeat
from kernels_ref.rows.plan import CACHE_LINE_BYTES, MANY_VECTORS, Needs, Plan, Row, plan_tiled
from kernels_ref.rows.reduce import open_scratch, row_reduce
from kernels_ref.rows.tile import Piece, cut, extents, lane_in_row
from kernels_ref.rows.work import Code, Work, as_work, fold, once, open_row, with_inputs, write

BLOCK_SHARED_BYTES = 40 << 10  # at most, with edges and scratch
# Up to this size the first loads evict each other from L2, and not lines that must be written back.
MOST_BYTES_EVICTING = 48 << 20


def plan_stashed(row: Row, needs: Needs, sm_shared_bytes: int) -> Plan:
    plan = plan_tiled(row, MANY_VECTORS // needs.matrices)
    blocks = min(3 if needs.weights else 4, sm_shared_bytes // BLOCK_SHARED_BYTES)
    ahead = plan.edges_per_thread + 4 // max(needs.weights, 1)
    return replace(plan, blocks_per_sm=blocks, ahead=ahead)


@cute.jit
def when(wanted: Boolean, action: Constexpr) -> None:
    if wanted:
        action()


def swap(pieces: list[Piece], plan: Plan) -> list[Piece]:
    """Leave what these pieces have loaded in the stash, and give them what it held instead."""
    new = [word for piece in pieces[::-1] for packed in piece.loaded for word in packed.words]
    new += [Int32(0)] * (-len(new) % 4)
    layout = cute.make_layout((4, plan.threads, len(new) // 4))
    stash, old = SmemAllocator().allocate_tensor(Int32, layout, CACHE_LINE_BYTES), []
    for i in range(len(new) // 4):
        own = stash[None, cute.arch.thread_idx()[0], i]
        vector = own.load()
        old += [vector[j] for j in range(4)]
        own.store(as_vector(new[4 * i : 4 * i + 4]))
    words = iter(old)

    def refill(piece: Piece) -> Piece:
        loaded = (p._replace(words=list(islice(words, len(p.words)))) for p in piece.loaded)
        return piece._replace(loaded=tuple(loaded))

    return [refill(piece) for piece in pieces[::-1]][::-1]


def take_rows(work: Work, board: cute.Tensor, code: Code) -> None:
    plan, (rows, width) = code.plan, extents(work.leader)
    tiles, matrices = Int32(board.shape[1]), len(work.matrices)
    block, teams = cute.arch.block_idx()[0], cute.arch.grid_dim()[0] // tiles
    team, tile = block // tiles, block % tiles
    scratch = open_scratch(len(code.op.NOTHING), plan)
    opened = open_board(board[None, tile, None], team, teams)
    small = rows * width <= MOST_BYTES_EVICTING // plan.element_bytes

    def summarise(index: Int64, pieces: list[Piece]) -> None:
        # Only a gradient, which has two matrices, summarises weights. They are not stashed.
        op, inputs = open_row(work, index, code), len(work.inputs) if matrices > 1 else 1
        pieces = [with_inputs(piece, inputs, work, index, code) for piece in pieces]
        summary = row_reduce(op.summarise(pieces), op.merge, scratch(Int32(0)), plan)
        once(Boolean(True), plan, partial(post, board[index, tile, None]), summary)

    def finish(index: Int64, stashed: list[Piece], side: Int32) -> None:
        op, pieces = open_row(work, index, code), cut(work.leader, index, tile, plan)
        pieces = [new._replace(loaded=old.loaded) for new, old in zip(pieces, stashed, strict=True)]
        for i, piece in enumerate(pieces[: plan.ahead]):
            pieces[i] = with_inputs(piece, len(work.inputs), work, index, code)
        lane, threads = lane_in_row(plan), Int32(plan.threads)
        own = fold(lane, tiles, threads, lambda i: await_slot(board[index, i, None]), code.op)
        summary = row_reduce(own, op.merge, scratch(side), plan)
        write(work, index, pieces, op, summary, code)
        once(tile == 0, plan, op.record, summary)

    def take_turn(turn: Int32) -> None:
        index = Int64(team + turn * teams)
        live, policy = index < rows, eviction_policy(small)
        # A tile past the row's last has no pieces.
        pieces = cut(work.leader, index, Int32(cutlass.select_(live, tile, tiles)), plan)
        pieces = [with_inputs(piece, matrices, work, index, code, policy) for piece in pieces]
        when(turn == 1, lambda: await_board(opened))
        when(live, lambda: summarise(index, pieces))
        stashed = swap(pieces, plan)
        # Two reductions in a row must not use the same side of the scratch.
        when(turn > 0, lambda: finish(index - teams, stashed, Int32(live)))

    repeat((Int32(rows) - 1 - team) // teams + 2, take_turn)


@cute.kernel
def stashed_kernel(work: Work, board: cute.Tensor, code: Constexpr) -> None:
    take_rows(work, board, code)


@cute.jit
def launch_stashed(
    stream: CUstream,
    code: Constexpr,
    leader: cute.Tensor,
    slots: cute.Tensor,
    teams: Int64,
    *arguments: Any,
) -> None:
    """`slots` is contiguous, of shape (rows, tiles, values in a summary)."""
    (rows, tiles, _), count = slots.shape, len(code.op.NOTHING)
    layout = cute.make_layout((rows, tiles, count), stride=(tiles * count, count, 1))
    board = cute.make_tensor(cute.recast_ptr(slots.iterator, dtype=Int32), layout)
    stashed_kernel(as_work(leader, arguments, code), board, code).launch(
        grid=[Int32(teams) * tiles],
        block=[code.plan.threads],
        min_blocks_per_mp=code.plan.blocks_per_sm,
        preferred_smem_carveout=-1,
        stream=stream,
        cooperative=True,
    )
