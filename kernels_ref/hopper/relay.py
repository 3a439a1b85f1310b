"""HGRN's forward pass as a relay: the blocks of a cluster take turns along one strip of channels.

A block works out its chunk as if from a state of 0, while the copy engine loads its next ones.
When the true state arrives from the block before, one multiply-add passes it on. The baton never
leaves shared memory, and the hardware runs a cluster's blocks together, so none can wait in vain.
"""

import math
from typing import NamedTuple

import cutlass
import torch
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32, Uint32, cute
from cutlass.cute.nvgpu import cpasync
from cutlass.memory import SmemAllocator
from torch import Tensor

from kernels_ref.compiling import Recipe, compiled, current_stream
from kernels_ref.gpu import sm_count
from kernels_ref.hopper import suits, tma
from kernels_ref.hopper.accumulator import ship
from kernels_ref.hopper.host import stand_in
from kernels_ref.hopper.ring import Ring, fill, mbarriers, open_ring, release, take

VECTOR = 4  # channels for each thread
STRIP = 32 * VECTOR  # channels for each warp, and so for each cluster
RUNS, RUN = 8, 16  # a chunk has a run of steps for each warp
CHUNK = RUNS * RUN  # long, because each hand-over takes about 0.2 us
STAGES = 2
MAX_TEAM = 8  # blocks in a cluster
LOG2_E = 1.4426950408889634

Pair = tuple[cute.TensorSSA, cute.TensorSSA]


class Baton(NamedTuple):
    """Turns alternate between two sides: the next state can arrive before all have read this."""

    states: cute.Tensor  # (channel, side)
    arrived: cute.Tensor  # an mbarrier for each side, which counts its bytes


def mine(channels: cute.Tensor) -> cute.Tensor:
    return cute.local_tile(channels, (VECTOR,), (cute.arch.lane_idx(),))


def read(channels: cute.Tensor) -> cute.TensorSSA:
    held = cute.make_rmem_tensor(VECTOR, channels.element_type)
    cute.autovec_copy(mine(channels), held)
    return held.load().to(Float32)


def write(values: cute.TensorSSA, channels: cute.Tensor) -> None:
    held = cute.make_rmem_tensor(VECTOR, channels.element_type)
    held.store(values.to(channels.element_type))
    cute.autovec_copy(held, mine(channels))


def scan_run(x: cute.Tensor, g: cute.Tensor, first: Int32) -> list[Pair]:
    """For each step, the (decay, add) that leads there from the state before the run."""
    pairs: list[Pair] = []
    for step in range(RUN):
        decay = cute.exp2(read(g[first + step, None]) * LOG2_E, fastmath=True)
        add = read(x[first + step, None])
        pairs.append((pairs[-1][0] * decay, pairs[-1][1] * decay + add) if pairs else (decay, add))
    return pairs


@cute.jit
def state_before(totals: cute.Tensor, baton: Baton, turn: Int32, chunk: Int32) -> cute.TensorSSA:
    """Before this warp's run. Earlier runs are folded first, so that little follows the wait."""
    arrived = baton.arrived.iterator + (turn & 1)
    if cute.arch.thread_idx()[0] == 0:
        cute.arch.mbarrier_arrive_and_expect_tx(arrived, 4 * STRIP * Int32(chunk > 0))
    decay, add = cute.full((VECTOR,), 1, Float32), cute.full((VECTOR,), 0, Float32)
    for run in range(cute.arch.warp_idx()):
        gate = read(totals[None, 0, run])
        decay, add = decay * gate, add * gate + read(totals[None, 1, run])
    cute.arch.mbarrier_wait(arrived, (turn >> 1) & 1)
    if chunk > 0:
        add = add + decay * read(baton.states[None, turn & 1])
    return add


def pass_on(state: cute.TensorSSA, baton: Baton, turn: Int32, team: Int32) -> None:
    rank = cute.arch.block_idx_in_cluster() + 1
    wraps = Int32(rank == team)
    side, words = (turn + wraps) & 1, tuple(state[n].bitcast(Int32) for n in range(VECTOR))
    slot, arrived = mine(baton.states[None, side]).iterator, baton.arrived.iterator + side
    cute.arch.store_async_dsmem(slot, words, arrived, rank - wraps * team)


@cute.jit
def order(ring: Ring, turn: Int32, corner: tma.Corner, time: Int32) -> None:
    if cute.arch.warp_idx() == 0 and corner[0] < time:
        fill(ring, turn, corner, corner)


@cute.kernel
def relay_kernel(
    x: cpasync.TmaInfo,
    g: cpasync.TmaInfo,
    h: cpasync.TmaInfo,
    time: Int32,
    strips: Int32,
    team: Int32,
) -> None:
    job, rank = cute.arch.cluster_idx()[0], cute.arch.block_idx_in_cluster()
    batch, run = Int32(Uint32(job) // Uint32(strips)), cute.arch.warp_idx()
    place = (job - batch * strips) * STRIP, batch
    ring, outbox = open_ring((x, g), STAGES, RUNS // 4), tma.buffers_for(h, (RUNS,))
    shared = SmemAllocator()
    totals = shared.allocate_tensor(Float32, cute.make_layout((STRIP, 2, RUNS, 2)), 16)
    states = shared.allocate_tensor(Float32, cute.make_layout((STRIP, 2)), 16)
    baton = Baton(states, mbarriers(2, 1))
    cute.arch.mbarrier_init_fence()
    cute.arch.sync_threads()
    cute.arch.cluster_arrive_relaxed()
    for turn in range(STAGES):
        order(ring, turn, ((turn * team + rank) * CHUNK, *place), time)
    cute.arch.cluster_wait()  # every block has set up its barriers

    for turn in range(cute.ceil_div(time - rank * CHUNK, team * CHUNK)):
        chunk, tiles = turn * team + rank, take(ring, turn)
        pairs = scan_run(tiles[0], tiles[1], run * RUN)
        decay, add = pairs[-1]
        write(decay, totals[None, 0, run, turn & 1])
        write(add, totals[None, 1, run, turn & 1])
        release(ring, turn)
        cute.arch.sync_threads()
        order(ring, turn + STAGES, ((chunk + STAGES * team) * CHUNK, *place), time)
        state = state_before(totals[None, None, None, turn & 1], baton, turn, chunk)
        if run == RUNS - 1 and (chunk + 1) * CHUNK < time:  # never to a block that has left
            pass_on(decay * state + add, baton, turn, team)

        cute.arch.cp_async_bulk_wait_group(0, read=True)  # the last results have left the outbox
        cute.arch.sync_warp()
        for step in cutlass.range_constexpr(RUN):
            write(pairs[step][0] * state + pairs[step][1], outbox[step, None, run])
        cute.arch.fence_view_async_shared()
        cute.arch.sync_warp()
        ship(h, outbox[None, None, run], (chunk * CHUNK + run * RUN, *place))
    cute.arch.cp_async_bulk_wait_group(0, read=True)  # shared memory goes with the block


@cute.jit
def launch(x: cute.Tensor, g: cute.Tensor, h: cute.Tensor, team: Int32, stream: CUstream) -> None:
    batch, time, channels = x.shape
    x, g, h = tma.reordered(x, 1, 2, 0), tma.reordered(g, 1, 2, 0), tma.reordered(h, 1, 2, 0)
    chunk, run = (CHUNK, STRIP), (RUN, STRIP)
    results = tma.describe_plain(h, run, tma.STORE)
    loads = tma.describe_plain(x, chunk), tma.describe_plain(g, chunk)
    strips = cute.ceil_div(channels, STRIP)
    relay_kernel(*loads, results, time, strips, team).launch(
        grid=[batch * strips * team],
        block=[32 * RUNS],
        cluster=[team, 1, 1],
        min_blocks_per_mp=1,
        stream=stream,
    )


def recipe(dtype: torch.dtype) -> Recipe:
    return launch, *(stand_in(dtype, 3) for _ in range(3)), Int32(1), current_stream()


def team_for(x: Tensor, g: Tensor) -> int:
    """How many blocks should share a strip of contiguous inputs, or 0 if no relay suits them.

    Half of the SMs keep the bus busy. This is the smallest team that has two chunks for each
    block, and whose last wave falls short of that half by at most a twentieth of all the blocks.
    """
    *leading, time, channels = x.shape
    aligned = (x.data_ptr() | g.data_ptr() | x.itemsize * channels) % 16 == 0
    if not (suits(x) and g.dtype == x.dtype and aligned and channels >= 3 * STRIP // 4):
        return 0
    strips, sms = math.prod(leading) * -(-channels // STRIP), sm_count(x)
    for team in range(2, min(time // (2 * CHUNK), MAX_TEAM) + 1):
        last_wave = (strips * team - 1) % sms + 1
        if strips and 20 * (sms // 2 - last_wave) <= strips * team:
            return team
    return 0


def relay(x: Tensor, g: Tensor, h: Tensor, team: int) -> None:
    batched = (tensor.view(-1, *x.shape[-2:]) for tensor in (x, g, h))
    compiled(recipe, x.get_device(), x.dtype)(*batched, team)
