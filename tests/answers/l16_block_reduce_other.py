import math

import cutlass
from cutlass import Float32, cute
from cutlass.memory import SmemAllocator

from grader.kit.rows import load_share, store_share
from grader.kit.rows_team import shared_floats


@cute.kernel
def backwards(x, out):
    last = out.shape[0] - 1
    r = cutlass.min(
        cute.arch.thread_idx()[0] + cute.arch.block_dim()[0] * cute.arch.block_idx()[0], last
    )
    col, acc = x.shape[1] - 1, 0.0
    while col >= 0:
        acc = acc + x[r, col]
        col -= 1
    out[r] = acc


@cute.jit
def row_sum_thread(x, out):
    backwards(x, out).launch(grid=[(x.shape[0] + 63) // 64, 1, 1], block=[64, 1, 1])


@cute.jit
def strided_sum(x, r, first, step):
    acc = Float32(0)
    for col in range(first, x.shape[1], step):
        acc += Float32(x[r, col])
    return acc


@cute.kernel
def one_warp(x, out):
    r, lane = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
    acc = strided_sum(x, r, lane, 32)
    for bit in cutlass.range(5, unroll=1):
        acc += cute.arch.shuffle_sync(acc, lane ^ (16 >> bit))
    if lane == 31:
        out[r] = acc


@cute.jit
def row_sum_warp(x, out):
    one_warp(x, out).launch(grid=[x.shape[0]], block=[32])


@cute.kernel
def funnel(x, out):
    r, t = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
    partial = SmemAllocator().allocate_tensor(Float32, cute.make_layout(16))
    if r < x.shape[0]:
        acc = strided_sum(x, r, t, 512)
        for offset in (16, 8, 4, 2, 1):
            acc += cute.arch.shuffle_sync_down(acc, offset)
        if t & 31 == 0:
            partial[t >> 5] = acc
        cute.arch.barrier()
        if t == 0:
            for w in range(1, 16):
                acc += partial[w]
            out[r] = acc


@cute.jit
def row_sum_block(x, out):
    funnel(x, out).launch(grid=[x.shape[0]], block=[512])


@cute.jit
def everyone(value, op, board, warps: cutlass.Constexpr):
    board[cute.arch.warp_idx()] = cute.arch.warp_reduction(value, op)
    cute.arch.sync_threads()
    value = board[0]
    for w in cutlass.range_constexpr(1, warps):
        value = op(value, board[w])
    cute.arch.sync_threads()
    return value


@cute.kernel
def one_board(x, out):
    r, t, board = cute.arch.block_idx()[0], cute.arch.thread_idx()[0], shared_floats(32)
    v = load_share(x, r, t, 1024, -math.inf)
    top = everyone(v.reduce(cute.ReductionOp.MAX, -math.inf, 0), cutlass.max, board, 32)
    e = cute.math.exp(v - top, fastmath=True)
    total = everyone(e.reduce(cute.ReductionOp.ADD, 0.0, 0), lambda a, b: a + b, board, 32)
    store_share(out, r, t, 1024, e * cute.arch.rcp_approx(total))


@cute.jit
def softmax_block(x, out):
    one_board(x, out).launch(grid=[x.shape[0]], block=[1024])


def warp_merge(me, value, op):
    step = 16
    while step:  # a ring in place of pairs
        value = op(me.shuffle(value, (me.lane + step) % 32), value)
        step //= 2
    return value


def block_merge(me, value, op, neutral, slots):
    value = warp_merge(me, value, op)
    if me.lane == 31:
        slots[me.warps - 1 - me.warp] = value
    me.barrier()
    if me.lane == 7:
        for found in slots:
            neutral = op(neutral, found)
    return me.shuffle(neutral, 7)


def block_merge_rows(me, values, op, neutral):
    board, side, results = me.shared("board", me.warps, 2), 1, []
    for value in values:
        value, side = warp_merge(me, value, op), 1 - side
        if me.lane == 0:
            board[me.warp, side] = value
        me.barrier()
        results.append(neutral)
        for warp in range(me.warps):
            results[-1] = op(results[-1], board[warp, side])
    return results
