"""The products' tile schedulers. The producer and the consumers each walk the same list."""

from collections.abc import Callable
from typing import NamedTuple

import cutlass
from cutlass import Boolean, Float32, Int32, Uint32, cute

from kernels_ref.hopper import tma
from kernels_ref.hopper.gemm_plan import Plan

BAND_ROWS = 2048  # that are walked together, so that a wave of tiles shares its loads in L2


class Sizes(NamedTuple):
    matrices: Int32  # of the output
    m: Int32
    n: Int32
    steps: Int32  # along K, in each tile
    splits: Int32  # of K. Each has an output matrix of its own
    last_row: Int32  # at which a tile may start
    last_column: Int32


class Tile(NamedTuple):
    row: Int32
    column: Int32
    start: Int32  # along K
    a: Int32  # which matrix of each
    b: Int32
    out: Int32
    end: Int32  # the first row that it may not write


Work = Callable[[Tile, Int32], None]  # a tile, and how many the block has done before it


def divide(number: Int32, by: Int32 | int) -> tuple[Int32, Int32]:
    return Int32(Uint32(number) // Uint32(by)), Int32(Uint32(number) % Uint32(by))


def clusters() -> tuple[Int32, Int32]:
    """This block's cluster, and how many there are."""
    return cute.arch.cluster_idx()[0], cute.arch.cluster_dim()[0]


def my_corner(plan: Plan, i: Int32, j: Int32) -> tuple[Int32, Int32]:
    """Of this block's part of its cluster's tile (i, j)."""
    lower, right = (tma.my_rank() * (count - 1) for count in (plan.down, plan.across))
    return (i * plan.down + lower) * plan.rows, (j * plan.across + right) * plan.columns


def last_corner(plan: Plan, out: cute.Tensor, apart: Boolean) -> list[Int32]:
    """Loads that hang over an edge are slow, so the last tiles move back, unless tiles must
    stay `apart`. They start on a multiple of 16 bytes, and store some values a second time."""
    sides = zip(out.shape[1:], (plan.rows, plan.columns), strict=True)
    return [cutlass.max(size - tile * (1 - Int32(apart)) + 7, 0) & -8 for size, tile in sides]


def in_bands(plan: Plan, number: Int32, down: Int32, across: Int32) -> tuple[Int32, Int32]:
    """Which tile has this number: in each band of rows, down one column after another."""
    band = BAND_ROWS // plan.span[0]
    which, within = divide(number, band * across)
    j, i = divide(within, cutlass.min(band, down - which * band))
    return which * band + i, j


def triangle(n: Int32) -> Int32:
    return n * (n + 1) >> 1


def triangle_row(number: Int32) -> Int32:
    """The row of an entry of a lower triangle that is numbered row by row."""
    row = Int32(cute.math.sqrt(2 * Float32(number)))  # right, or one too large
    return row - Int32(triangle(row) > number)


@cute.jit
def in_triangle(plan: cutlass.Constexpr, number: Int32, side: Int32) -> tuple[Int32, Int32]:
    """As `in_bands`, for a lower triangle. A band ends with the small triangle on the diagonal."""
    band = BAND_ROWS // plan.span[0]
    first = divide(triangle_row(number), band)[0] * band
    height, within = cutlass.min(band, side - first), number - triangle(first)
    j, i = divide(within, height)
    if j >= first:
        i = triangle_row(within - first * height)
        j = first + within - first * height - triangle(i)
    return first + i, j


@cute.jit
def walk_matrices(
    plan: cutlass.Constexpr, mirrored: cutlass.Constexpr, teams: cutlass.Constexpr,
    sizes: Sizes, work: Work,
) -> None:  # fmt: skip
    cluster, count = clusters()
    down, across = cute.ceil_div((sizes.m, sizes.n), plan.span)
    tiles = triangle(down) if cutlass.const_expr(mirrored) else down * across
    turn = Int32(0)
    for number in cutlass.range(cluster, sizes.matrices * tiles, count, unroll=1):
        out, within = divide(number, tiles)
        if cutlass.const_expr(mirrored):
            i, j = in_triangle(plan, within, down)
        else:
            i, j = in_bands(plan, within, down, across)
        matrix, split = divide(out, sizes.splits)
        if cutlass.const_expr(teams):
            split = split * cute.arch.cluster_size() + cute.arch.block_idx_in_cluster()
        start = split * sizes.steps * plan.depth
        row, column = my_corner(plan, i, j)
        row, column = cutlass.min(row, sizes.last_row), cutlass.min(column, sizes.last_column)
        work(Tile(row, column, start, matrix, matrix, out, sizes.m), turn)
        turn += 1


@cute.jit
def walk_groups(plan: cutlass.Constexpr, offsets: cute.Tensor, sizes: Sizes, work: Work) -> None:
    """A group's last tile takes in rows of the next group. They are not stored."""
    number, count = clusters()
    across, zero = cute.ceil_div(sizes.n, plan.span[1]), Int32(0)
    turn, first = zero, zero
    for group in cutlass.range(offsets.shape[0], unroll=1):
        # Clamped, so that no offsets can lead outside the output.
        end = cutlass.min(cutlass.max(Int32(offsets[group]), first), sizes.m)
        end = cute.arch.make_warp_uniform(end)
        down = cute.ceil_div(end - first, plan.span[0])
        while number < down * across:
            row, column = my_corner(plan, *in_bands(plan, number, down, across))
            work(
                Tile(first + row, column, zero, zero, group, zero, end),
                turn,
            )
            number += count
            turn += 1
        number -= down * across
        first = end
