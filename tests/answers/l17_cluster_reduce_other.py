import math
import operator

import cutlass
import numpy as np
from cutlass import Float32, Int32, Int64, cute
from cutlass.memory import SmemAllocator

from grader.kit.rows import load_share, store_share, sum_share
from grader.kit.rows_reduce import block_reduce
from grader.kit.rows_team import exp, shared_floats, shared_mbarrier
from grader.kit.threads_reduce import merge_in_block

MAX, ADD = cute.ReductionOp.MAX, cute.ReductionOp.ADD


def meet():
    cute.arch.mbarrier_init_fence()
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()


@cute.kernel
def one_sender(x, out):
    """Four blocks. One thread sends to the three others, and one waits on behalf of the block."""
    r, part, t = cute.arch.block_idx()[1], cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
    inbox, bell = shared_floats(4), shared_mbarrier()
    if t == 0:
        cute.arch.mbarrier_init(bell, 1)
    meet()
    mine = block_reduce(sum_share(x, r, 512 * part + t, 2048), operator.add, 512)
    if t == 0:
        inbox[part] = mine
        for hop in range(1, 4):
            cute.arch.store_async_dsmem(
                inbox.iterator + part, mine.bitcast(Int32), bell, part ^ hop
            )
        cute.arch.mbarrier_arrive_and_expect_tx(bell, 12)
        cute.arch.mbarrier_wait(bell, 0)
    cute.arch.sync_threads()
    if t == 100 and part == 3:
        out[r] = inbox[0] + inbox[1] + inbox[2] + inbox[3]


@cute.jit
def row_sum_cluster(x, out):
    one_sender(x, out).launch(grid=[4, x.shape[0], 1], block=[512], cluster=[4, 1, 1])


@cute.jit
def swap(value, op, inbox, bell):
    t, value = cute.arch.thread_idx()[0], block_reduce(value, op, 512)
    if t >= 504:
        slot = inbox.iterator + cute.arch.block_idx_in_cluster()
        cute.arch.store_async_dsmem(slot, value.bitcast(Int32), bell, t - 504)
    cute.arch.mbarrier_wait(bell, 0)
    value = inbox[0]
    for peer in cutlass.range_constexpr(1, 8):
        value = op(value, inbox[peer])
    return value


@cute.kernel
def one_allocation(x, out):
    r, t = cute.arch.block_idx()[0] // 8, cute.arch.thread_idx()[0]
    shared = SmemAllocator()
    bells = shared.allocate_array(Int64, 2, byte_alignment=8)
    inboxes = shared.allocate_tensor(Float32, cute.make_layout((8, 2)))
    if t < 2:
        cute.arch.mbarrier_init(bells + t, 1)
        cute.arch.mbarrier_arrive_and_expect_tx(bells + t, 32)
    meet()
    member = 512 * cute.arch.block_idx_in_cluster() + t
    v = load_share(x, r, member, 4096, -math.inf)
    e = exp(v - swap(v.reduce(MAX, -math.inf, 0), cute.arch.fmax, inboxes[None, 0], bells))
    total = swap(e.reduce(ADD, 0.0, 0), operator.add, inboxes[None, 1], bells + 1)
    store_share(out, r, member, 4096, e / total)


@cute.jit
def softmax_cluster(x, out):
    one_allocation(x, out).launch(grid=[8 * x.shape[0]], block=[512], cluster=[8, 1, 1])


@cute.kernel
def block_pairs(x, out):
    """The pair is the block's, from two reductions, and -inf is guarded against by a test."""
    r, t, rank = (
        cute.arch.cluster_idx()[0],
        cute.arch.thread_idx()[0],
        cute.arch.block_idx_in_cluster(),
    )
    inbox, bell = shared_floats(8, 2), shared_mbarrier()
    if t == 0:
        cute.arch.mbarrier_init(bell, 1)
        cute.arch.mbarrier_arrive_and_expect_tx(bell, 64)
    meet()
    v = load_share(x, r, 512 * rank + t, 4096, -math.inf)
    top = block_reduce(v.reduce(MAX, -math.inf, 0), cute.arch.fmax, 512)
    e = exp(v - (Float32(0) if top == -math.inf else top))
    total = block_reduce(e.reduce(ADD, 0.0, 0), operator.add, 512)
    if t == 0:
        for peer in cutlass.range_constexpr(8):
            both = top.bitcast(Int32), total.bitcast(Int32)
            cute.arch.store_async_dsmem(inbox[rank, None].iterator, both, bell, peer)
    cute.arch.mbarrier_wait(bell, 0)
    tops, totals = inbox[None, 0].load(), inbox[None, 1].load()
    row_top = tops.reduce(MAX, -math.inf, 0)
    row_total = (totals * exp(tops - row_top)).reduce(ADD, 0.0, 0)
    store_share(out, r, 512 * rank + t, 4096, e * (exp(top - row_top) / row_total))


@cute.jit
def softmax_cluster_online(x, out):
    block_pairs(x, out).launch(grid=[8 * x.shape[0]], block=[512], cluster=[8, 1, 1])


def cluster_pull(me, value, op):
    mine = me.shared("mine", 1)
    if me.thread == me.threads - 1:
        mine[0] = value
    me.cluster_barrier()
    for step in range(1, me.ranks):
        value = op(mine.of((me.rank + step) % me.ranks)[0], value)
    me.cluster_arrive()
    me.cluster_wait()
    return value


def cluster_push(me, value, op):
    """Plain writes and arrivals in place of messages and bytes."""
    inbox, bell = me.shared("inbox", me.ranks), me.transaction_barrier("bell")
    if me.thread == 3:
        bell.setup(me.ranks)
    me.cluster_barrier()
    for peer in range(me.ranks) if me.thread == 9 else ():
        inbox.of(peer)[me.rank] = value
        bell.of(peer).arrive()
    bell.wait(0)
    for peer in set(range(me.ranks)) - {me.rank}:
        value = op(value, inbox[peer])
    return value


def cluster_push_pairs(me, share):
    """One number, the logarithm of the sum, says as much as the pair."""
    inbox, bell = me.shared("inbox", me.ranks), me.transaction_barrier("bell")
    if me.thread == 0:
        bell.setup(1)
    me.cluster_arrive()
    own = merge_in_block(me, np.logaddexp.reduce(share), np.logaddexp)
    me.cluster_wait()
    if me.thread == 0:
        for peer in range(me.ranks):
            me.send(own, to=peer, into=inbox, at=me.rank, barrier=bell)
        bell.arrive(expect_bytes=4 * me.ranks)
    bell.wait(0)
    return list(np.exp(share - np.logaddexp.reduce(list(inbox))))
