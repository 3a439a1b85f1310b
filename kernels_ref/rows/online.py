"""The pair behind softmax: (peak, total), where total is the sum of exp(x - peak).

Pairs merge in any order, so a row needs one reduction and not one for each of the two.
"""

import math

import cutlass
from cutlass import Constexpr, Float32, Int32, Int64, cute

from kernels_ref.rows.plan import Plan
from kernels_ref.rows.reduce import Scratch, Values, open_scratch, row_reduce
from kernels_ref.rows.tile import count_tiles, find_row, lane_in_row, load_tile

PADDING = -math.inf
# A peak never falls below the lowest finite Float32. Were it -inf, a thread that holds only
# masked elements would compute exp(-inf + inf), and that NaN would spread over its row.
LOWEST = -3.4028234663852886e38


def exp_below(x: cute.TensorSSA, peak: Float32) -> cute.TensorSSA:
    """exp(x - peak). Subtract first: near -1e7, scaling first rounds the difference away."""
    return cute.math.exp2((x - peak) * math.log2(math.e), fastmath=True)


def thread_pair(x: cute.TensorSSA) -> tuple[Values, cute.TensorSSA]:
    """The pair of one thread's elements, and the terms of its total."""
    peak = x.reduce(cute.ReductionOp.MAX, Float32(LOWEST), 0)
    terms = exp_below(x, peak)
    return (peak, terms.reduce(cute.ReductionOp.ADD, Float32(0), 0)), terms


def merge(a: Values, b: Values) -> Values:
    (peak_a, total_a), (peak_b, total_b) = a, b
    peak = cute.arch.fmax(peak_a, peak_b, nan=True)
    return peak, total_a * exp_below(peak_a, peak) + total_b * exp_below(peak_b, peak)


@cute.jit
def streamed_pair(
    x: cute.Tensor, index: Int64, first_tile: Int32, step: Int32, plan: Constexpr
) -> Values:
    """Walk every `step`-th tile of a row, keeping only the pair; then reduce over the cluster."""
    scratch = open_scratch(2, plan)
    row = find_row(x, index, plan)
    peak, total = Float32(LOWEST), Float32(0)
    for tile in cutlass.range(first_tile, count_tiles(x, plan), step, unroll=1):
        pair, _ = thread_pair(load_tile(x, row, tile, PADDING, plan))
        peak, total = merge((peak, total), pair)
    return row_reduce((peak, total), merge, scratch, plan)


@cute.kernel
def partials_kernel(x: cute.Tensor, partials: cute.Tensor, plan: Constexpr) -> None:
    """First of two launches: a block leaves the pair of its tiles in partials[row, split]."""
    if cutlass.const_expr(plan.overlap):
        cute.arch.griddepcontrol_launch_dependents()
    block, splits = cute.arch.block_idx()[0], Int32(partials.shape[1])
    index = Int64(block // splits)
    split = block - Int32(index) * splits
    peak, total = streamed_pair(x, index, split, splits, plan)
    if lane_in_row(plan) == 0:
        partials[index, split, 0] = peak
        partials[index, split, 1] = total


def launch_partials(x: cute.Tensor, partials: cute.Tensor, stream: object, plan: Plan) -> None:
    blocks = Int32(partials.shape[0] * partials.shape[1])
    partials_kernel(x, partials, plan).launch(grid=[blocks], block=[plan.threads], stream=stream)


@cute.jit
def merged_partials(
    partials: cute.Tensor, index: Int64, scratch: Scratch, plan: Constexpr
) -> Values:
    """In the second launch: the pair of a whole row."""
    if cutlass.const_expr(plan.overlap):
        cute.arch.griddepcontrol_wait()  # the first launch has ended and its partials are visible
    peak, total = Float32(LOWEST), Float32(0)
    splits = Int32(partials.shape[1])
    for split in cutlass.range(lane_in_row(plan), splits, plan.threads_per_row, unroll=1):
        peak, total = merge((peak, total), (partials[index, split, 0], partials[index, split, 1]))
    return row_reduce((peak, total), merge, scratch, plan)
