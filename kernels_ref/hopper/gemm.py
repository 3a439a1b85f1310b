"""The kernel of every 16-bit product on Hopper: lesson 19's, for any tile and tile scheduler."""

from functools import partial
from typing import Any, NamedTuple

import cutlass
from cutlass import Float32, Int32, cute
from cutlass.cute.nvgpu import warpgroup

from kernels_ref.hopper import accumulator as acc
from kernels_ref.hopper import tma
from kernels_ref.hopper.gemm_output import Output, describe_output, store
from kernels_ref.hopper.gemm_plan import Plan
from kernels_ref.hopper.gemm_team import add_parts, open_inbox
from kernels_ref.hopper.gemm_tiles import Sizes, Tile, last_corner, walk_groups, walk_matrices
from kernels_ref.hopper.ring import Ring, fill, open_ring, release, take, take_roles


class Variant(NamedTuple):
    plan: Plan
    activation: str | None
    mirrored: bool
    teams: bool  # a kernel of its own, because clusters of one block run slower than no clusters


@cute.jit
def produce(
    plan: cutlass.Constexpr, ring: Ring, biases: Any, steps: Int32, tile: Tile, turn: Int32
) -> None:
    for step in cutlass.range(steps, unroll=1):
        k = tile.start + step * plan.depth
        fill(ring, turn * steps + step, (tile.row, k, tile.a), (tile.column, k, tile.b))
    if cutlass.const_expr(biases is not None):
        fill(biases, turn, (0, tile.column))


@cute.jit
def main_loop(plan: cutlass.Constexpr, ring: Ring, first: Int32, steps: Int32) -> cute.Tensor:
    total = acc.accumulator(plan.columns)
    for step in cutlass.range(steps, unroll=1):
        a, b = take(ring, first + step)
        acc.multiply(total, acc.my_rows(a), b, add=step > 0)
        warpgroup.wait_group(1)
        if step > 0:
            release(ring, first + step - 1)
    warpgroup.wait_group(0)
    release(ring, first + steps - 1)
    return total


def activate(z: Any, activation: str) -> Any:
    if activation == "leaky_relu":
        return cute.where(z > 0.0, z, 0.01 * z)
    half, inner = 0.5 * z, z * (0.7978845608 + 0.7978845608 * 0.044715 * z * z)
    return half + half * cute.math.tanh(inner, fastmath=True)


@cute.jit
def consume(
    variant: cutlass.Constexpr, ring: Ring, biases: Any, inbox: Any, steps: Int32,
    out: Output, second: Any, tile: Tile, turn: Int32,
) -> None:  # fmt: skip
    """`second` takes the values before the activation, or the mirror image."""
    plan = variant.plan
    total = main_loop(plan, ring, turn * steps, steps)
    if cutlass.const_expr(inbox is not None):  # a warp stores its rows only in their owner
        tile = tile._replace(end=tile.end * Int32(add_parts(inbox, total)))
    if cutlass.const_expr(biases is not None):
        bias = acc.by_column(take(biases, turn)[0][0, None], plan.columns)
        for lower in cutlass.range_constexpr(2):
            acc.row_of(total, lower).store(acc.row_of(total, lower).load() + bias)
        release(biases, turn)
    if cutlass.const_expr(second is not None):  # noqa: SIM102
        if (tile.row >= tile.column + plan.columns) | (not variant.mirrored):
            store(second, total, tile)
    if cutlass.const_expr(variant.activation is not None):
        total.store(activate(total.load(), variant.activation))
    store(out, total, tile)


@cute.kernel
def kernel(
    variant: cutlass.Constexpr, sizes: Sizes, a: Any, b: Any, bias: Any,
    offsets: cute.Tensor | None, targets: list[Any], outs: list[cute.Tensor], adding: Any,
) -> None:  # fmt: skip
    plan = variant.plan
    out, second = Output(acc.open_outlet(targets[0], plan.groups), outs[0], *adding), None
    if cutlass.const_expr(len(outs) > 1):
        second = Output(acc.share_outlet(targets[1], out.outlet), outs[1])
    ring = open_ring((a, b), plan.stages, plan.groups)
    biases = None if cutlass.const_expr(bias is None) else open_ring((bias,), 1, plan.groups)
    inbox = open_inbox(ring, plan.groups) if cutlass.const_expr(variant.teams) else None
    if cutlass.const_expr(offsets is None):
        walk = partial(walk_matrices, plan, variant.mirrored, variant.teams, sizes)
    else:
        walk = partial(walk_groups, plan, offsets, sizes)
    cute.arch.griddepcontrol_launch_dependents()  # a split's second launch may get ready
    take_roles(
        plan.groups,
        partial(walk, partial(produce, plan, ring, biases, sizes.steps)),
        partial(walk, partial(consume, variant, ring, biases, inbox, sizes.steps, out, second)),
        paired=plan.blocks > 1,
    )


@cute.jit
def launch(
    a: cute.Tensor, b: cute.Tensor, bias: Any, offsets: cute.Tensor | None,
    out: cute.Tensor, z: cute.Tensor | None, steps: Int32, splits: Int32, add: Int32,
    team: Int32, blocks: Int32, stream: Any, variant: cutlass.Constexpr,
) -> None:  # fmt: skip
    plan, outs, bias_tiles = variant.plan, [tma.reordered(out, 1, 2, 0)], None
    if cutlass.const_expr(variant.mirrored):
        outs.append(tma.reordered(out, 2, 1, 0))
    if cutlass.const_expr(z is not None):
        outs.append(tma.reordered(z, 1, 2, 0))
    if cutlass.const_expr(bias is not None):
        row = cute.make_tensor(bias.iterator, cute.make_layout((1, bias.shape[0]), stride=(0, 1)))
        bias_tiles = tma.describe_plain(row, (1, plan.columns))
    a_load, b_load = [tma.SHARE if count > 1 else tma.LOAD for count in (plan.across, plan.down)]
    (matrices, m, n), last = out.shape, last_corner(plan, out, (add != 0) | variant.mirrored)
    kernel(
        variant,
        Sizes(matrices, m, n, steps, splits, *last),
        tma.describe(a_load, tma.reordered(a, 1, 2, 0), (plan.rows, plan.depth)),
        tma.describe(b_load, tma.reordered(b, 2, 1, 0), (plan.columns, plan.depth)),
        bias_tiles,
        offsets,
        [describe_output(each, plan) for each in outs],
        outs,
        (describe_output(outs[0], plan, tma.ADD), add) if out.element_type is Float32 else (),
    ).launch(
        grid=[blocks],
        block=[128 * (plan.groups + 1)],
        cluster=[team if variant.teams else plan.blocks, 1, 1]
        if variant.teams or plan.blocks > 1
        else None,
        min_blocks_per_mp=1,
        stream=stream,
    )
