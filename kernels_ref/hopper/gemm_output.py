"""A product's tile on its way out: by the copy engine where it can, and by the warps where not."""

from functools import partial
from typing import Any, NamedTuple

import cutlass
from cutlass import Int32, Int64, cute
from cutlass.cute.nvgpu import cpasync

from kernels_ref.hopper import accumulator as acc
from kernels_ref.hopper import tma
from kernels_ref.hopper.gemm_plan import Plan
from kernels_ref.hopper.gemm_tiles import Tile, divide


class Output(NamedTuple):
    outlet: acc.Outlet
    tensor: cute.Tensor
    adder: cpasync.TmaInfo | None = None  # a float32 tensor has one, which adds to what is there
    add: Int32 | None = None  # whether to use it


def describe_output(out: cute.Tensor, plan: Plan, direction: Any = tma.STORE) -> cpasync.TmaInfo:
    """If the rows are not aligned, this describes rows that are, and is never used."""
    unit = 128 // out.element_type.width
    strides = (s if isinstance(s, int) else (s + (unit - 1)) & -unit for s in out.stride)
    view = cute.make_tensor(out.iterator, cute.make_layout(out.shape, stride=tuple(strides)))
    return acc.describe_outlet(direction, view, plan.piece * unit // 8)


@cute.jit
def copy_rows(
    buffer: cute.Tensor, out: cute.Tensor, top: Int32, left: Int32, end: Int32, add: Any = None
) -> None:
    """A warp copies `buffer` to (top, left) of `out`, short of row `end`. Rows are contiguous."""
    height, width = cute.product_each(buffer.shape)
    lanes = min(width, 32)
    first, lane = divide(cute.arch.lane_idx(), lanes)
    for row in cutlass.range(first, cutlass.min(height, end - top), 32 // lanes, unroll=2):
        values = [buffer[row, lane + column] for column in range(0, width, lanes)]
        mine = out[Int64(top + row), None].iterator + (left + lane)
        for index in cutlass.range_constexpr(width // lanes):
            if left + lane + index * lanes < out.shape[1]:
                value = values[index]
                if cutlass.const_expr(add is not None):  # noqa: SIM102
                    if add != 0:
                        value += mine[index * lanes]
                mine[index * lanes] = value


@cute.jit
def ship(
    output: Output, end: Int32, target: cpasync.TmaInfo, buffer: cute.Tensor, corner: tma.Corner
) -> None:
    """The copy engine needs aligned rows, and cannot stop at a group's end."""
    _, out, adder, add = output
    (top, left, matrix), (m, n, _) = corner, out.shape
    whole = out[None, None, Int64(matrix)]
    if ((n * out.element_type.width & 127) == 0) & (cutlass.min(top + acc.WARP_ROWS, m) <= end):
        if cutlass.const_expr(adder is None):  # noqa: SIM114
            acc.ship(target, buffer, corner)
        elif add == 0:
            acc.ship(target, buffer, corner)
        else:
            acc.ship(adder, buffer, corner)
    elif cutlass.const_expr(tma.contiguous_mode(out) == 1):
        copy_rows(buffer, whole, top, left, end, add)
    else:
        copy_rows(acc.transposed(buffer), acc.transposed(whole), left, top, end)


def store(output: Output, total: cute.Tensor, tile: Tile) -> None:
    corner = tile.row + acc.ROWS * acc.my_group(), tile.column, tile.out
    acc.send(output.outlet, total, corner, partial(ship, output, tile.end))
