"""The HGRN recurrence on one chunk: RUNS runs of RUN steps, for a strip of BLOCK channels.

A thread holds all the steps of one run for two channels, and scans them with no shuffles. Only the
runs' (decay, add) pairs pass between threads.

`tensors` is (x, g, out). For the backward pass it is (dh, g, dx, h, dg), and the steps run back in
time. `channels` is a constexpr, which makes the distance between steps part of each instruction.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)
ROUNDER = tl.constexpr(1.5 * 2**23)  # a float32 this large has no fraction


@triton.jit
def _then(
    decay1: tl.tensor, add1: tl.tensor, decay2: tl.tensor, add2: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return decay1 * decay2, add1 * decay2 + add2


@triton.jit
def last(tile: tl.tensor) -> tl.tensor:
    """tile[..., -1, :]. Within one thread the choice is known, and this compiles to nothing."""
    steps: tl.constexpr = tile.shape[-2]
    bits = tl.where(tl.arange(0, steps)[:, None] == steps - 1, tile.to(tl.int32, bitcast=True), 0)
    return tl.sum(bits, -2).to(tl.float32, bitcast=True)


@triton.jit
def scan(decay: tl.tensor, add: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Along the last axis but one."""
    return tl.associative_scan((decay, add), len(decay.shape) - 2, _then)


@triton.jit
def fold(decay: tl.tensor, add: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """All those steps as one. `tl.reduce` would not keep their order."""
    decay, add = scan(decay, add)
    return last(decay), last(add)


@triton.jit
def _decay(g: tl.tensor) -> tl.tensor:
    """exp(g). The GPU's own is off by about a unit of float32, and mostly to one side, which adds
    up over the steps. So float32 takes a series for what is left after a power of two."""
    if g.dtype == tl.float32:
        g = tl.where(g < -100, -100, g)  # exp2 gives 0 here, and -inf would leave a rest of NaN
        twos = (g * LOG2_E + ROUNDER) - ROUNDER
        rest = g - twos * 0.693145751953125 - twos * 1.428606765330187e-06  # ln 2, in two parts
        tail = 1 / 24 + rest * (1 / 120 + rest * (1 / 720 + rest * (1 / 5040)))
        decay = tl.exp2(twos) * (1 + rest * (1 + rest * (1 / 2 + rest * (1 / 6 + rest * tail))))
    else:
        decay = tl.exp2(g.to(tl.float32) * LOG2_E)  # `tl.exp` spends time on subnormals
    return decay


@triton.jit
def load(
    tensors: tl.tuple,
    strip: tl.tensor,
    chunk: tl.tensor,
    time: tl.tensor,
    channels: tl.constexpr,
    RUNS: tl.constexpr,
    RUN: tl.constexpr,
    BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tuple]:
    """The chunk's offsets, its mask, and its tiles: the inputs, the gates between the steps and,
    going backward, each step's own gate and the state before it."""
    BACKWARD: tl.constexpr = len(tensors) > 3
    blocks: tl.constexpr = (channels - 1) // BLOCK + 1
    cols = strip % blocks * BLOCK + tl.arange(0, BLOCK)
    start = (chunk * RUNS + tl.arange(0, RUNS))[:, None, None] * RUN
    ahead = tl.arange(0, RUN)[None, :, None]
    first = (strip // blocks).to(tl.int64) * time + (time - 1 - start if BACKWARD else start)
    at = (first * channels + cols) + ahead.to(tl.int64) * (-channels if BACKWARD else channels)
    at = tl.max_contiguous(at, [1, 1, 2])  # or a warp would lie along time as well
    mask = (ahead < time - start) & (cols < channels)
    x, g_ptr = tl.load(tensors[0] + at, mask, 0.0), tensors[1] + at
    if BACKWARD:
        has_past = mask & (ahead < time - 1 - start)
        later = tl.load(g_ptr + channels, mask & (ahead > -start), 0.0)
        tiles = x, later, tl.load(g_ptr, mask), tl.load(tensors[3] + at - channels, has_past, 0.0)
    else:
        tiles = x, tl.load(g_ptr, mask, 0.0)  # type: ignore[assignment]
    return at, mask, tiles


@triton.jit
def summarise(tiles: tl.tuple) -> tuple[tl.tensor, tl.tensor]:
    """For each run, the pair that leads from the chunk's start to that run's end."""
    decay, add = fold(_decay(tiles[1]), tiles[0].to(tl.float32))
    return scan(decay, add)


@triton.jit
def finish(
    tensors: tl.tuple,
    at: tl.tensor,
    mask: tl.tensor,
    tiles: tl.tuple,
    state: tl.tensor,
    ends: tl.tensor,
) -> None:
    """Stores the results, given the states before the chunk and at the end of each run."""
    run = tl.arange(0, ends.shape[0])[:, None]
    previous = tl.gather(ends, tl.broadcast_to(tl.maximum(run - 1, 0), ends.shape), 0)
    before = tl.where(run == 0, state, previous)[:, None, :]
    x, decay = tiles[0].to(tl.float32), _decay(tiles[1])
    opens = tl.arange(0, x.shape[1])[None, :, None] == 0
    out = scan(decay, tl.where(opens, decay * before + x, x))[1]
    tl.store(tensors[2] + at, out, mask)
    if len(tensors) > 3:
        tl.store(tensors[4] + at, out * _decay(tiles[2]) * tiles[3], mask)
