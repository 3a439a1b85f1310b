"""Softmax kernels. Rows of `out` must be aligned like those of `x`."""

import cutlass
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Int32, Int64, cute

from kernels_ref.rows.online import (
    PADDING,
    exp_below,
    launch_partials,
    merge,
    merged_partials,
    thread_pair,
)
from kernels_ref.rows.reduce import open_scratch, row_reduce
from kernels_ref.rows.tile import (
    count_tiles,
    find_row,
    launch_rows,
    load_tile,
    place_in_grid,
    store_tile,
)


@cute.kernel
def held_kernel(x: cute.Tensor, out: cute.Tensor, plan: Constexpr) -> None:
    """One read, one exp and one write for each element: the row waits in registers."""
    scratch = open_scratch(2, plan)
    index, tile = place_in_grid(plan)
    row = find_row(x, index, plan)
    (own_peak, own_total), terms = thread_pair(load_tile(x, row, tile, PADDING, plan))
    peak, total = row_reduce((own_peak, own_total), merge, scratch, plan)
    scale = exp_below(own_peak, peak) * cute.arch.rcp_approx(total)
    store_tile(out, row, tile, terms * scale, plan)


@cute.kernel
def second_read_kernel(
    x: cute.Tensor, out: cute.Tensor, partials: cute.Tensor, plan: Constexpr
) -> None:
    """A block takes one tile. Last tiles go first: those are the ones still in the L2 cache."""
    scratch = open_scratch(2, plan)
    block, rows = cute.arch.grid_dim()[0] - 1 - cute.arch.block_idx()[0], Int32(x.shape[0])
    tile = block // rows
    row = find_row(x, Int64(block - tile * rows), plan)
    values = load_tile(x, row, tile, PADDING, plan)
    peak, total = merged_partials(partials, row.index, scratch, plan)
    store_tile(out, row, tile, exp_below(values, peak) * cute.arch.rcp_approx(total), plan)


@cute.jit
def launch(
    x: cute.Tensor,
    out: cute.Tensor,
    partials: cute.Tensor | None,
    stream: CUstream,
    plan: Constexpr,
) -> None:
    if cutlass.const_expr(partials is None):
        launch_rows(held_kernel(x, out, plan), x, stream, plan)
    else:
        launch_partials(x, partials, stream, plan)
        second_read_kernel(x, out, partials, plan).launch(
            grid=[Int32(x.shape[0]) * count_tiles(x, plan)],
            block=[plan.threads],
            stream=stream,
            use_pdl=plan.overlap,
        )
