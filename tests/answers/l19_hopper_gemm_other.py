import cutlass
from cutlass import Float32, Int32, cute
from cutlass.cute.nvgpu import warpgroup

from grader.kit.gemm_ring import (
    describe_inputs,
    fetch,
    open_ring,
    stage_and_lap,
    tile_at,
    tile_count,
    zero_total,
)
from grader.kit.gemm_stores import store_direct, write_piece
from grader.kit.tma import LOAD, STORE, describe, mbarriers, route, shared_tiles


@cute.kernel
def expect_afterwards(x, out):
    i, j, _ = cute.arch.block_idx()
    bell, room = mbarriers(1, 1), shared_tiles(x, 2)
    inward, outward = route(x, room), route(out, room)
    cute.arch.sync_threads()
    cute.copy(inward.atom, inward.main[None, i, j], inward.shared[None, 1], tma_bar_ptr=bell)
    if cute.arch.lane_idx() == 7:
        cute.arch.mbarrier_expect_tx(bell, 8192)
        cute.arch.mbarrier_arrive_and_expect_tx(bell, 8192)
    cute.arch.mbarrier_wait(bell, 0)
    cute.arch.sync_warp()
    cute.copy(outward.atom, outward.shared[None, 1], outward.main[None, i, j])
    cute.arch.cp_async_bulk_commit_group()
    cute.arch.cp_async_bulk_wait_group(0)


@cute.jit
def tma_copy(x, out):
    expect_afterwards(describe(LOAD, x, (128, 64)), describe(STORE, out, (128, 64))).launch(
        grid=[cute.ceil_div(x.shape[0], 128), cute.ceil_div(x.shape[1], 64)], block=[32]
    )


def one_by_one(ring, stage, acc):
    warpgroup.fence()
    for k in range(4):
        a, w = ring.a_part[None, None, k, stage], ring.w_part[None, None, k, stage]
        cute.gemm(ring.mma, acc, a, w, acc)
    warpgroup.commit_group()


@cute.kernel
def meet_first(a, w, out):
    ring, (n, m, _) = open_ring(a, w, 1), cute.arch.block_idx()
    acc, phase = zero_total(ring), Int32(0)
    for k in range(ring.steps):
        cute.arch.sync_threads()
        if cute.arch.warp_idx() == 5:
            fetch(ring, 0, m, n, k)
        cute.arch.mbarrier_wait(ring.full, phase)
        one_by_one(ring, 0, acc)
        warpgroup.wait_group(0)
        phase ^= 1
    store_direct(ring, acc, out, m, n)


@cute.jit
def gemm_wgmma(a, w, out):
    down, across = cute.ceil_div(out.shape, (128, 256))
    meet_first(*describe_inputs(a, w), out).launch(grid=[across, down], block=[256])


@cute.kernel
def counters(a, w, out):
    """Three stages, all filled at the start, with a stage and a phase that are kept by hand."""
    ring, warp = open_ring(a, w, 3), cute.arch.warp_idx()
    m, n = tile_at(cute.arch.block_idx()[0], out)
    acc, stage, last, phase = zero_total(ring), Int32(0), Int32(0), Int32(0)
    for k in cutlass.range_constexpr(3):
        if warp == 0 and k < ring.steps:
            fetch(ring, k, m, n, k)
    for k in range(ring.steps):
        cute.arch.mbarrier_wait(ring.full + stage, phase)
        one_by_one(ring, stage, acc)
        warpgroup.wait_group(1)
        cute.arch.sync_threads()
        if warp == 0 and k > 0 and k + 2 < ring.steps:
            fetch(ring, last, m, n, k + 2)
        last, stage = stage, stage + 1
        if stage == 3:
            stage, phase = Int32(0), phase ^ 1
    warpgroup.wait_group(0)
    store_direct(ring, acc, out, m, n)


@cute.jit
def gemm_multistage(a, w, out):
    counters(*describe_inputs(a, w), out).launch(grid=[tile_count(out)], block=[256])


@cute.jit
def feed(ring, done, m, n):
    for k in range(ring.steps):
        stage, lap = stage_and_lap(ring, done + k)
        if lap > 0:
            cute.arch.mbarrier_wait(ring.empty + stage, (lap + 1) & 1)
        fetch(ring, stage, m, n, k)


@cute.jit
def eat(ring, done):
    """A tile's last stage is released in the next tile's first step."""
    acc = zero_total(ring)
    for count in range(done, done + ring.steps):
        stage, lap = stage_and_lap(ring, count)
        cute.arch.mbarrier_wait(ring.full + stage, lap & 1)
        one_by_one(ring, stage, acc)
        warpgroup.wait_group(1)
        if count > 0 and cute.arch.lane_idx() == 0:
            cute.arch.mbarrier_arrive(ring.empty + stage_and_lap(ring, count - 1)[0])
    warpgroup.wait_group(0)
    return acc


@cute.kernel
def nine_warps(a, w, out):
    ring, warp = open_ring(a, w, 4), cute.arch.warp_idx()
    m, n = tile_at(cute.arch.block_idx()[0], out)
    if warp == 8:
        feed(ring, 0, m, n)
    if warp < 8:
        store_direct(ring, eat(ring, 0), out, m, n)


@cute.jit
def gemm_specialised(a, w, out):
    nine_warps(*describe_inputs(a, w), out).launch(grid=[tile_count(out)], block=[288])


@cute.jit
def runs_of_tiles(ring, out, finish):
    """A block takes neighbouring tiles, and the roles part inside the one loop over them."""
    each = (tile_count(out) + 99) // 100
    start = each * cute.arch.block_idx()[0]
    for turn in range(cutlass.min(each, tile_count(out) - start)):
        m, n = tile_at(start + turn, out)
        if cute.arch.warp_idx() == 8:
            feed(ring, turn * ring.steps, m, n)
        else:
            finish(eat(ring, turn * ring.steps), m, n)


@cute.kernel
def in_runs(a, w, out):
    ring = open_ring(a, w, 4)
    runs_of_tiles(ring, out, lambda acc, m, n: store_direct(ring, acc, out, m, n))


@cute.jit
def gemm_persistent(a, w, out):
    in_runs(*describe_inputs(a, w), out).launch(grid=[100], block=[288])


@cute.jit
def whole_tile(target, acc, m, n):
    """One piece, stored by the last warp. Every warp waits, though only that one has a store."""
    cute.arch.cp_async_bulk_wait_group(0, read=True)
    cute.arch.barrier(barrier_id=3, number_of_threads=256)
    write_piece(acc, 0, target.buffers)
    cute.arch.fence_proxy("async.shared", space="cta")
    cute.arch.barrier(barrier_id=3, number_of_threads=256)
    if cute.arch.warp_idx() == 7:
        cute.copy(target.atom, target.shared[None, 0], target.main[None, m, n])
    cute.arch.cp_async_bulk_commit_group()


@cute.kernel
def three_stages(a, w, tiles, out):
    ring, target = open_ring(a, w, 3), route(tiles, shared_tiles(tiles, 1))
    runs_of_tiles(ring, out, lambda acc, m, n: whole_tile(target, acc, m, n))
    cute.arch.cp_async_bulk_wait_group(0)


@cute.jit
def gemm_staged(a, w, out):
    tiles = describe(STORE, out, (128, 256))
    three_stages(*describe_inputs(a, w), tiles, out).launch(grid=[100], block=[288])


def by_coordinates(ring, bias, target, acc, m, n):
    mine = ring.mma.get_slice(cute.arch.thread_idx()[0])
    places = mine.partition_C(cute.make_identity_tensor((128, 256)))
    for i in range(128):
        acc[i] += Float32(bias[256 * n + places[i][1]])
    z = acc.load()
    acc.store(z / (1.0 + cute.math.exp2(-2.3022082 * (z + 0.044715 * z * z * z), fastmath=True)))
    whole_tile(target, acc, m, n)


@cute.kernel
def with_sigmoid(a, w, bias, tiles, out):
    ring, target = open_ring(a, w, 3), route(tiles, shared_tiles(tiles, 1))
    runs_of_tiles(ring, out, lambda acc, m, n: by_coordinates(ring, bias, target, acc, m, n))
    cute.arch.cp_async_bulk_wait_group(0)


@cute.jit
def gemm_bias_gelu(a, w, bias, out):
    tiles = describe(STORE, out, (128, 256))
    with_sigmoid(*describe_inputs(a, w), bias, tiles, out).launch(grid=[100], block=[288])
