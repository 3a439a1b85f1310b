"""The steps that every row kernel is made of: start, find a row, load a tile, write it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cutlass
from cuda.bindings.driver import CUstream
from cutlass import Boolean, Constexpr, Float32, Int32, Int64, Uint32, cute

from kernels_ref.rows.access import eviction_policy
from kernels_ref.rows.op import RowOp
from kernels_ref.rows.plan import Plan, ceil_div
from kernels_ref.rows.prefetch import look_ahead, warm
from kernels_ref.rows.reduce import Values
from kernels_ref.rows.staging import write_staged
from kernels_ref.rows.tile import (
    Piece,
    afresh,
    cut,
    extents,
    lane_in_row,
    load,
    store,
    within,
)

# An op that only reads leaves L2 to its old contents, which it would otherwise have to wait to see
# written back. That saves a few microseconds, and costs 2% of the bandwidth: more, past this size.
MOST_BYTES_PAST_L2 = 384 << 20


@dataclass(frozen=True)
class Code:
    """What is compiled in."""

    op: type[RowOp]
    plan: Plan
    alike: tuple[bool, ...]  # for each input: its vectors are aligned where the leader's are
    writes: bool  # the leader is the output; otherwise it is the first input


class Work(NamedTuple):
    """What a launch is given."""

    leader: cute.Tensor
    inputs: tuple[cute.Tensor, ...]
    extras: tuple[Any, ...]

    @property
    def matrices(self) -> tuple[cute.Tensor, ...]:
        """The inputs that come before the weights."""
        return tuple(each for each in self.inputs if cute.rank(each) == 2)


def as_work(leader: cute.Tensor, arguments: tuple[Any, ...], code: Code) -> Work:
    """A launch's arguments are the op's inputs, then its extras."""
    return Work(leader, arguments[: len(code.alike)], arguments[len(code.alike) :])


def start(kernel: Any, blocks: Int32, stream: CUstream, plan: Plan) -> None:
    """The launch may overlap the kernel before it, so every kernel must call `follow`."""
    kernel.launch(
        grid=[blocks],
        block=[plan.threads],
        cluster=[plan.cluster, 1, 1] if plan.cluster > 1 else None,
        min_blocks_per_mp=plan.blocks_per_sm,
        preferred_smem_carveout=-1,  # the driver's choice, which leaves the most to L1
        stream=stream,
        use_pdl=True,
    )


def follow() -> None:
    """Wait until the kernel before has ended, and let the one after start to launch."""
    cute.arch.griddepcontrol_wait()
    cute.arch.griddepcontrol_launch_dependents()


def place(block: Int32, blocks_per_row: Int32 | int, plan: Plan) -> tuple[Int64, Int32]:
    """This thread's row, and its block's rank among those that share it."""
    group = Int32(Uint32(block) // Uint32(blocks_per_row))
    index = Int64(group) * plan.rows_per_block
    if plan.rows_per_block > 1:
        index += cute.arch.thread_idx()[0] // plan.threads_per_row
    return index, block - group * blocks_per_row


def count_groups(work: Work, plan: Plan) -> Int32:
    return Int32(ceil_div(extents(work.leader)[0], plan.rows_per_block))


def open_row(work: Work, index: Int64, code: Code) -> RowOp:
    rows, width = extents(work.leader)
    return code.op(cutlass.min(index, rows - 1), width, *work.extras)


def with_inputs(
    piece: Piece, count: int, work: Work, index: Int64, code: Code, policy: Int64 | None = None
) -> Piece:
    """`piece`, loaded from the first `count` inputs."""
    missing = range(len(piece.loaded), count)
    more = (load(work.inputs[i], index, piece, code.alike[i], policy) for i in missing)
    return piece._replace(loaded=(*piece.loaded, *more))


def load_tile(work: Work, index: Int64, tile: Int32, code: Code) -> list[Piece]:
    """From the matrices; and from the weights too, for the first `plan.ahead` pieces."""
    plan, (rows, width), policy = code.plan, extents(work.leader), None
    pieces = cut(work.leader, index, tile, plan)
    if plan.rows_per_block > 1:
        pieces = within(pieces, index < rows)
    if not code.writes:
        policy = eviction_policy(rows * width <= MOST_BYTES_PAST_L2 // plan.element_bytes)
    matrices = len(work.matrices)
    if pieces[plan.ahead :] and work.inputs[matrices:]:
        warm(work.inputs[matrices:], index, tile, plan)
    pieces = [with_inputs(piece, matrices, work, index, code, policy) for piece in pieces]
    early = [with_inputs(p, len(work.inputs), work, index, code) for p in pieces[: plan.ahead]]
    return early + pieces[plan.ahead :]


def write(
    work: Work, index: Int64, pieces: list[Piece], op: RowOp, summary: Values, code: Code
) -> None:
    """Each store frees the registers for the weights of a later piece."""
    if not code.writes:
        return
    for matrix in work.matrices if code.plan.lead else ():
        look_ahead(matrix, code.plan)
    formula = op.formula(summary)

    def write_to(matrix: cute.Tensor, row: Int64) -> None:
        own = afresh(pieces, summary[-1]) if code.plan.packed else list(pieces)
        for i in range(len(own)):
            store(matrix, row, own[i], formula(own[i]))
            if (later := i + code.plan.ahead) < len(own):
                own[later] = with_inputs(own[later], len(work.inputs), work, index, code)

    if code.plan.staged:
        write_staged(work.leader, index, code.plan, write_to)
    else:
        write_to(work.leader, index)


@cute.jit
def once(wanted: Boolean, plan: Constexpr, action: Constexpr, summary: Values) -> None:
    """In one thread of the row's part of a block, if `wanted`."""
    if wanted & (lane_in_row(plan) == 0):
        action(summary)


@cute.jit
def fold(first: Int32, count: Int32, step: Int32, summary_of: Constexpr, op: Constexpr) -> Values:
    """Merge `summary_of(i)` for every `step`-th i."""
    merge = op.merge
    summary = tuple(Float32(value) for value in op.NOTHING)
    for i in cutlass.range(first, count, step, unroll=1):
        summary = merge(summary, summary_of(i))
    return summary
