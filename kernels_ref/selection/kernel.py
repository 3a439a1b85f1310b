"""The top k of each segment of each row, in one pass.

A team loads a tile, and raises a bar until few elements pass it. Those are the candidates. Later
tiles add theirs, the bar rises whenever the room runs out, and the ones left at the end are sorted.
A row of several segments takes a second launch, over the finalists of the first. Short rows may
skip all that: see `network.py`.
"""

import cutlass
import torch
from cutlass import Boolean, Constexpr, Int32, Int64, cute

from kernels_ref.compiling import Recipe, current_stream, fake_tensor
from kernels_ref.rows.plan import WARP, ceil_div
from kernels_ref.selection import team
from kernels_ref.selection.bar import either
from kernels_ref.selection.candidates import allocate, places_held
from kernels_ref.selection.network import sort_rows
from kernels_ref.selection.plan import UNIT, Plan
from kernels_ref.selection.ranking import ranked
from kernels_ref.selection.sift import sift
from kernels_ref.selection.tile import Segment, policy_for

LONG_SORT = 2048  # candidates


@cute.kernel
def select(
    x: cute.Tensor,
    origins: cute.Tensor,
    values: cute.Tensor,
    indices: cute.Tensor,
    k: Int32,
    units: Int32,
    longer: Int32,
    plan: Constexpr,
    overlap: Constexpr,
) -> None:
    """Segments have `units` units, and the first `longer` have one more. The last has the rest.

    If `x` holds finalists, `origins` has the columns that they came from. If not, it is None.
    """
    block, part, _ = cute.arch.block_idx()
    row = Int64(block) * plan.teams + cute.arch.thread_idx()[0] // plan.threads
    row = cutlass.min(row, cute.size(x, mode=[0]) - 1)  # spare teams stay, for the shuffles
    parts, first, length = 1, Int64(0), Int32(cute.size(x, mode=[1]))
    if cutlass.const_expr(plan.streams and origins is None):
        parts, first = cute.arch.grid_dim()[1], (Int64(part) * units + min(part, longer)) * UNIT
        rest = Int32(cute.size(x, mode=[1]) - first)
        length = either(part == parts - 1, rest, (units + Int32(part < longer)) * UNIT)
    if cutlass.const_expr(overlap and origins is None):
        cute.arch.griddepcontrol_launch_dependents()
    elif cutlass.const_expr(overlap):
        cute.arch.griddepcontrol_wait()

    # Finalists need no order, and leaving exactly k of them is quicker than a long sort.
    sorts = Boolean(parts == 1) | (plan.room < LONG_SORT)
    segment = Segment(x.iterator + (row * x.stride[0] + first), length, policy_for(x))
    shared = allocate(x.element_type, plan)
    count = sift(segment, k, either(sorts, plan.room, k), shared, plan)
    if team.member(plan) < max(plan.room, WARP):
        ranks, places = places_held(plan), places_held(plan)
        if sorts:
            ranks, places = ranked(count, shared, x.element_type, plan)
        for i in cutlass.range_constexpr(plan.held):
            if ranks[i] < k:
                value, column = shared.values[places[i]], shared.columns[places[i]]
                values[row, part * k + ranks[i]] = value.to(x.element_type)
                indices[row, part * k + ranks[i]] = (
                    first + column if cutlass.const_expr(origins is None) else origins[row, column]
                )


@cute.jit
def launch(
    x: cute.Tensor,
    finalists: cute.Tensor,
    origins: cute.Tensor,
    values: cute.Tensor,
    indices: cute.Tensor,
    stream: object,
    plan: Constexpr,
    final: Constexpr,
    overlap: Constexpr,
) -> None:
    """With one segment to a row, `finalists` and `origins` are `values` and `indices`."""
    rows, units, k = cute.size(x, mode=[0]), cute.size(x, mode=[1]) // UNIT, values.shape[1]
    parts = finalists.shape[1] // k
    lengths = Int32(units // parts), Int32(units % parts)
    grid = [Int32(ceil_div(rows, plan.teams)), parts]
    if cutlass.const_expr(plan.network):
        sort_rows(x, values, indices, k, plan).launch(grid=grid, block=[plan.block], stream=stream)
    else:
        select(x, None, finalists, origins, k, *lengths, plan, overlap).launch(
            grid=grid,
            block=[plan.block],
            min_blocks_per_mp=1024 // plan.block if plan.held <= 4 else 1,  # 64 registers
            preferred_smem_carveout=-1,  # the driver's choice
            stream=stream,
        )
    if cutlass.const_expr(final is not None):  # noqa: SIM102 - decided while compiling
        if parts > 1:
            select(finalists, origins, values, indices, k, *lengths, final, overlap).launch(
                grid=[Int32(ceil_div(rows, final.teams))],
                block=[final.block],
                use_pdl=overlap,
                stream=stream,
            )


def recipe(dtype: torch.dtype, plan: Plan, final: Plan | None, overlap: bool) -> Recipe:
    size = cute.sym_int64
    types = dtype, dtype, torch.int64, dtype, torch.int64
    matrices = [fake_tensor(each, (size(), size()), (size(), 1), each.itemsize) for each in types]
    return launch, *matrices, current_stream(), plan, final, overlap
