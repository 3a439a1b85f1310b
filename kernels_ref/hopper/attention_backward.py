"""Attention's backward pass. A job is a tile of keys, and walks over the queries that see them.

Scores are taken with the keys as rows, so that the weights and their gradients are already in the
registers that the products for `dv` and `dk` want. Only `dq` sums over both warpgroups' keys. Its
operand goes through shared memory, and the copy engine adds the result to a float32 total.
"""

import math
import operator
from functools import partial
from typing import Any, NamedTuple

import cutlass
from cutlass import Float32, Int32, cute
from cutlass.cute.nvgpu import warpgroup

from kernels_ref.hopper import accumulator as acc
from kernels_ref.hopper import softmax, tma
from kernels_ref.hopper.jobs import Job, Jobs, Problem, by_row, run_jobs
from kernels_ref.hopper.ring import Ring, fill, open_ring, release, take

GROUPS = 2


class Plan(NamedTuple):
    """With 128 keys, each warpgroup takes half. The widest heads' `dk` and `dv` would not fit in
    its registers, so there both score the same 64 keys, and each takes half of the columns."""

    width: int
    queries: int
    keys: int
    dq_columns: int = 64  # that one product makes
    piece: int = 32  # float32 columns that leave together. Twice as many 16-bit columns fit


PLANS = (
    Plan(64, 128, 128),
    Plan(128, 64, 128, piece=64),
    Plan(192, 64, 64, dq_columns=96, piece=48),
    Plan(256, 64, 64),
)


def my_share(plan: Plan) -> tuple[Int32 | int, Int32 | int, int]:
    """Which 64 keys this warpgroup takes, which share of the columns, and how wide that is."""
    if plan.keys > acc.ROWS:
        return acc.my_group(), 0, plan.width
    return 0, acc.my_group(), plan.width // GROUPS


def my_part(plan: Plan, index: int) -> tuple[Int32 | int, Int32 | int]:
    """A tile of `dq` is a column or a row of parts of 64 queries. Each warpgroup makes half."""
    if plan.queries > 64:
        return acc.my_group(), 0
    return 0, acc.my_group() * (plan.width // (GROUPS * plan.dq_columns)) + index


def extent(plan: Plan, problem: Problem, job: Job) -> tuple[Int32, Int32, Int32]:
    """A job's first key, the first query that sees it, and the tiles of queries from there on."""
    key = job.rank * plan.keys
    query = key * problem.causal
    return key, query, cute.ceil_div(cutlass.max(problem.queries - query, 0), plan.queries)


@cute.jit
def produce(
    plan: cutlass.Constexpr, problem: Problem, keys: Ring, queries: Ring,
    job: Job, turn: Int32, done: Int32,
) -> Int32:  # fmt: skip
    key, first_query, steps = extent(plan, problem, job)
    fill(keys, turn, (key, 0, job.head, job.batch), (key, 0, job.head, job.batch))
    for step in cutlass.range(steps, unroll=1):
        query = first_query + step * plan.queries
        corner = query, 0, job.head, job.batch
        fill(queries, done + step, corner, corner, (0, query, job.head, job.batch))
    return steps


@cute.jit
def weigh(problem: Problem, dots: cute.Tensor, log_sums: Any, key: Int32, query: Int32) -> None:
    """From products to weights, in place, for the 64 keys from `key`."""
    row, column = acc.my_corner()
    for lower in cutlass.range_constexpr(2):
        acc.row_of(dots, lower).store(acc.row_of(dots, lower).load() * problem.scale - log_sums)
    if (key + acc.ROWS > problem.keys) | ((key + acc.ROWS) * problem.causal > query):
        for lower in cutlass.range_constexpr(2):
            mine, never = key + (row & 63) + 8 * lower, query + 2 * cute.size(dots)
            seen_from = Int32(cutlass.select_(mine < problem.keys, mine * problem.causal, never))
            softmax.hide(dots, lower, partial(operator.gt, seen_from - query - column))
    dots.store(softmax.exp2(dots.load()))


@cute.jit
def consume(
    plan: cutlass.Constexpr, problem: Problem, keys: Ring, queries: Ring, exchange: cute.Tensor,
    dqs: acc.Outlet, dks: acc.Outlet, dvs: acc.Outlet, job: Job, turn: Int32, done: Int32,
) -> Int32:  # fmt: skip
    first_key, first_query, steps = extent(plan, problem, job)
    rows, columns, width = my_share(plan)
    key, dtype, scale = first_key + 64 * rows, exchange.element_type, problem.scale * math.log(2)
    parts = plan.queries * plan.width // (64 * plan.dq_columns * GROUPS)
    dk, dv = acc.accumulator(width), acc.accumulator(width)
    dk.fill(0.0)
    dv.fill(0.0)
    k, v = take(keys, turn)
    for step in cutlass.range(steps, unroll=1):
        query = first_query + step * plan.queries
        weights, slopes = acc.accumulator(plan.queries), acc.accumulator(plan.queries)
        p, ds = acc.accumulator(plan.queries, dtype), acc.accumulator(plan.queries, dtype)
        q, grad, statistics = take(queries, done + step)
        acc.multiply(weights, acc.band(k, rows), q, add=False)
        acc.multiply(slopes, acc.band(v, rows), grad, add=False)
        log_sums = acc.by_column(statistics[0, None], plan.queries)
        warpgroup.wait_group(1)
        weigh(problem, weights, log_sums, key, query)
        means = acc.by_column(statistics[1, None], plan.queries)
        warpgroup.wait_group(0)
        for lower in cutlass.range_constexpr(2):
            slope = acc.row_of(weights, lower).load() * (acc.row_of(slopes, lower).load() - means)
            acc.row_of(slopes, lower).store(slope)
        ds.store(slopes.load().to(dtype))
        all_ds = exchange[None, None, (done + step) & 1]  # the other warpgroup may be a step behind
        acc.write(ds, acc.band(all_ds, rows))
        p.store(weights.load().to(dtype))
        acc.multiply(dv, acc.as_operand(p), acc.band(acc.transposed(grad), columns, width))
        cute.arch.fence_view_async_shared()
        cute.arch.barrier(barrier_id=1, number_of_threads=128 * GROUPS)
        for index in cutlass.range_constexpr(parts):
            down, across = my_part(plan, index)
            dq, left = acc.accumulator(plan.dq_columns), acc.band(acc.transposed(all_ds), down)
            acc.multiply(dq, left, acc.band(acc.transposed(k), across, plan.dq_columns), add=False)
            if cutlass.const_expr(index == parts - 1):  # this runs while the part leaves
                acc.multiply(dk, acc.as_operand(ds), acc.band(acc.transposed(q), columns, width))
            warpgroup.wait_group(int(index == parts - 1))
            dq.store(dq.load() * scale)
            acc.send(dqs, dq, (query + 64 * down, plan.dq_columns * across, job.head, job.batch))
        warpgroup.wait_group(0)
        release(queries, done + step)
    release(keys, turn)
    acc.send(dvs, dv, (key, columns * width, job.head, job.batch))
    dk.store(dk.load() * scale)
    acc.send(dks, dk, (key, columns * width, job.head, job.batch))
    return steps


@cute.kernel
def kernel(
    plan: cutlass.Constexpr, problem: Problem, jobs: Jobs,
    q: Any, k: Any, v: Any, grad: Any, statistics: Any, dq: Any, dk: Any, dv: Any,
) -> None:  # fmt: skip
    dtype = q.atom.value_type
    exchange = tma.shared_tiles(dtype, tma.swizzled(dtype, (plan.keys, plan.queries)), 2)
    dqs = acc.open_outlet(dq, GROUPS)
    outlets = dqs, acc.share_outlet(dk, dqs), acc.share_outlet(dv, dqs)
    both = plan, problem, open_ring((k, v), 1, GROUPS), open_ring((q, grad, statistics), 2, GROUPS)
    run_jobs(jobs, GROUPS, partial(produce, *both), partial(consume, *both, exchange, *outlets))


@cute.jit
def launch(
    q: cute.Tensor, k: cute.Tensor, v: cute.Tensor, grad: cute.Tensor, statistics: cute.Tensor,
    dq: cute.Tensor, dk: cute.Tensor, dv: cute.Tensor,
    counter: cute.Tensor, counted: Int32, tiles: Int32, together: Int32, blocks: Int32,
    causal: Int32, scale: Float32, stream: Any, plan: cutlass.Constexpr,
) -> None:  # fmt: skip
    batch, heads, keys, _ = k.shape
    load = partial(tma.describe, tma.LOAD, parts=plan.width // plan.dq_columns)
    kernel(
        plan,
        Problem(q.shape[2], keys, causal, scale),
        Jobs(tiles, heads, batch * heads, together, counted, counter),
        load(by_row(q), (plan.queries, plan.width)),
        load(by_row(k), (plan.keys, plan.width)),
        load(by_row(v), (plan.keys, plan.width)),
        load(by_row(grad), (plan.queries, plan.width)),
        tma.describe_plain(by_row(statistics), (2, plan.queries)),
        acc.describe_outlet(tma.ADD, by_row(dq), plan.piece),
        acc.describe_outlet(tma.STORE, by_row(dk), 2 * plan.piece),
        acc.describe_outlet(tma.STORE, by_row(dv), 2 * plan.piece),
    ).launch(grid=[blocks], block=[128 * (GROUPS + 1)], min_blocks_per_mp=1, stream=stream)
