"""The HGRN recurrence and its gradient, each in one pass over memory.

A program holds one chunk of time for a few channels. It publishes what its chunk does to the
state, and then waits for the chunks before it to do the same. Chunks come in groups: the last of a
group publishes the finished state, so nobody looks back further than one group. Which numbers get
combined never depends on timing, so results repeat bit for bit.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked

RUN, GROUP, WARPS = 8, 16, 4
VECTOR_BYTES = 16


@triton.jit
def _then(
    decay1: tl.tensor, add1: tl.tensor, decay2: tl.tensor, add2: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return decay1 * decay2, add1 * decay2 + add2


@triton.jit
def _last(tile: tl.tensor) -> tl.tensor:
    """tile[..., -1, :]. Within one thread the choice is known, and this compiles to nothing."""
    steps: tl.constexpr = tile.shape[-2]
    bits = tl.where(tl.arange(0, steps)[:, None] == steps - 1, tile.to(tl.int32, bitcast=True), 0)
    return tl.sum(bits, -2).to(tl.float32, bitcast=True)


@triton.jit
def _publish(slots: tl.tensor, decay: tl.tensor, add: tl.tensor) -> None:
    """One 64-bit word needs no fence. A decay is never negative, so its sign bit says "ready"."""
    high = decay.to(tl.int32, bitcast=True) | -(1 << 31)
    word = (high.to(tl.int64) << 32) | add.to(tl.uint32, bitcast=True).to(tl.int64)
    tl.atomic_xchg(slots, word, sem="relaxed")


@triton.jit
def _state_before(slots: tl.tensor, chunk: tl.tensor, GROUP: tl.constexpr) -> tl.tensor:
    """Waits for this group's earlier chunks and for the last chunk of the group before."""
    earlier = chunk // GROUP * GROUP - 1 + tl.arange(0, GROUP)[:, None]
    wanted = (earlier >= 0) & (earlier < chunk)
    words = tl.zeros((GROUP, slots.shape[0]), tl.int64)
    while tl.max((words >= 0).to(tl.int32)) > 0:
        words = tl.load(
            slots[None, :] + (earlier - chunk) * slots.shape[0], wanted, -1, volatile=True
        )
    decay = tl.where(wanted, tl.abs((words >> 32).to(tl.int32).to(tl.float32, bitcast=True)), 1.0)
    add = tl.where(wanted, words.to(tl.int32).to(tl.float32, bitcast=True), 0.0)
    return _last(tl.associative_scan((decay, add), 0, _then)[1])


@triton.jit
def _scan_kernel(
    x_ptr: tl.tensor,
    g_ptr: tl.tensor,
    out_ptr: tl.tensor,
    h_ptr: tl.tensor,
    dg_ptr: tl.tensor,
    board_ptr: tl.tensor,
    batch: int,
    time: int,
    channels: int,
    RUN: tl.constexpr,
    RUNS: tl.constexpr,
    BLOCK: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    """With `h_ptr` this is the backward pass: x is dh, out is dx, and time runs the other way."""
    # Work goes out in the order in which programs start, so whoever is waited for is running.
    ticket = tl.atomic_add(board_ptr, 1, sem="relaxed").to(tl.int32)
    blocks = tl.cdiv(channels, BLOCK)
    chunk, strip = ticket // (batch * blocks), ticket % (batch * blocks)
    cols = strip % blocks * BLOCK + tl.arange(0, BLOCK)

    # Threads spread over the runs and the channels, so the steps of a run share one thread.
    run = tl.arange(0, RUNS)[:, None]
    step = ((chunk.to(tl.int64) * RUNS + run) * RUN + tl.arange(0, RUN)[None, :])[:, :, None]
    mask = (step < time) & (cols < channels)[None, None, :]
    t = step if h_ptr is None else time - 1 - step
    at = ((strip // blocks).to(tl.int64) * time + t) * channels + cols[None, None, :]
    x = tl.load(x_ptr + at, mask, 0.0)
    if h_ptr is None:
        g = tl.load(g_ptr + at, mask, 0.0)
    else:
        g = tl.load(g_ptr + at + channels, mask & (step > 0), 0.0)
    decay, add = tl.associative_scan((tl.exp(g.to(tl.float32)), x.to(tl.float32)), 1, _then)
    run_decay, run_add = tl.associative_scan((_last(decay), _last(add)), 0, _then)
    chunk_decay, chunk_add = _last(run_decay), _last(run_add)

    slot = 1 + strip.to(tl.int64) * tl.cdiv(time, RUN * RUNS) + chunk
    slots = board_ptr + slot * BLOCK + tl.arange(0, BLOCK)
    if chunk % GROUP != GROUP - 1:
        _publish(slots, chunk_decay, chunk_add)
    state = _state_before(slots, chunk, GROUP)
    if chunk % GROUP == GROUP - 1:
        _publish(slots, chunk_decay, chunk_decay * state + chunk_add)

    after_run = run_decay * state[None, :] + run_add
    previous = tl.broadcast_to(tl.maximum(run - 1, 0), (RUNS, BLOCK))
    before_run = tl.where(run == 0, state[None, :], tl.gather(after_run, previous, 0))
    out = decay * before_run[:, None, :] + add
    if h_ptr is not None:
        gate = tl.exp(tl.load(g_ptr + at, mask).to(tl.float32))
        h_before = tl.load(h_ptr + at - channels, mask & (t > 0), 0.0)
        tl.store(dg_ptr + at, out * gate * h_before, mask)
    tl.store(out_ptr + at, out, mask)


def _scan(x: Tensor, g: Tensor, h: Tensor | None = None, dg: Tensor | None = None) -> Tensor:
    out = torch.empty_like(x)
    if x.numel() == 0:
        return out
    *leading, time, channels = x.shape
    batch, vector = math.prod(leading), VECTOR_BYTES // x.itemsize
    # At 16 channels or more no two threads poll the same word, and so none can disagree.
    block = min(max(triton.next_power_of_2(channels), 16), 8 * vector)
    runs = 32 * WARPS * vector // block
    programs = batch * triton.cdiv(channels, block) * triton.cdiv(time, RUN * runs)
    board = x.new_zeros((1 + programs) * block, dtype=torch.int64)  # the ticket counter first
    with torch.cuda.device_of(x):
        _scan_kernel[(programs,)](
            x, g, out, h, dg, board, batch, time, channels, RUN, runs, block, GROUP, num_warps=WARPS
        )
    return out


class _Hgrn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, g: Tensor) -> Tensor:
        h = _scan(x, g)
        ctx.save_for_backward(g, h)
        return h

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dh: Tensor) -> tuple[Tensor, Tensor]:
        g, h = ctx.saved_tensors
        dg = torch.empty_like(g)
        return _scan(dh.contiguous(), g, h, dg), dg


def hgrn(x: Tensor, g: Tensor) -> Tensor:
    """h[t] = exp(g[t]) * h[t - 1] + x[t] on (..., time, channels), from a state of 0.

    Computed in float32 and returned in the dtype of `x`. Differentiable once, in both arguments.
    The gradient of `g` is built from that result, so it too has the precision of `x`.
    """
    x, g = checked("hgrn", x, differentiable=True), checked("hgrn", g, "g", differentiable=True)
    if x.ndim < 2 or x.shape != g.shape:
        raise ValueError(
            "hgrn takes x and g of one shape, (..., time, channels), "
            f"not {tuple(x.shape)} and {tuple(g.shape)}"
        )
    if x.device != g.device:
        raise ValueError(f"hgrn needs x and g on one device, not {x.device} and {g.device}")
    return _Hgrn.apply(x.contiguous(), g.contiguous())
