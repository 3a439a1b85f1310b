"""Logsumexp kernels. `out` has one column."""

import math

import cutlass
from cuda.bindings.driver import CUstream
from cutlass import Constexpr, Float32, Int32, Int64, cute

from kernels_ref.rows.online import launch_partials, merged_partials, streamed_pair
from kernels_ref.rows.reduce import Values, open_scratch
from kernels_ref.rows.tile import extents, lane_in_row, launch_rows, place_in_grid


def log_total(pair: Values) -> Float32:
    """A row with +inf has a NaN total (inf - inf), and yet its logsumexp is +inf."""
    peak, total = pair
    return cutlass.select_(peak == math.inf, peak, peak + cute.math.log(total))


@cute.kernel
def streamed_kernel(x: cute.Tensor, out: cute.Tensor, plan: Constexpr) -> None:
    index, rank = place_in_grid(plan)
    pair = streamed_pair(x, index, rank, Int32(plan.cluster), plan)
    if (index < extents(x)[0]) & (rank == 0) & (lane_in_row(plan) == 0):
        out[index, 0] = log_total(pair).to(out.element_type)


@cute.kernel
def from_partials_kernel(partials: cute.Tensor, out: cute.Tensor, plan: Constexpr) -> None:
    index = Int64(cute.arch.block_idx()[0])
    pair = merged_partials(partials, index, open_scratch(2, plan), plan)
    if lane_in_row(plan) == 0:
        out[index, 0] = log_total(pair).to(out.element_type)


@cute.jit
def launch(
    x: cute.Tensor,
    out: cute.Tensor,
    partials: cute.Tensor | None,
    stream: CUstream,
    plan: Constexpr,
) -> None:
    if cutlass.const_expr(partials is None):
        launch_rows(streamed_kernel(x, out, plan), x, stream, plan)
    else:
        launch_partials(x, partials, stream, plan)
        from_partials_kernel(partials, out, plan).launch(
            grid=[Int32(x.shape[0])], block=[plan.threads], stream=stream, use_pdl=plan.overlap
        )
