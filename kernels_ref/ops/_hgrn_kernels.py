"""Two kernels for the HGRN recurrence, each of which reads its inputs once.

Given `h_ptr`, either is the backward pass: x is dh, out is dx, and the steps run back in time.
`channels` is a constexpr, which makes the distance between steps part of each instruction.
"""

import triton
import triton.language as tl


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
def _strip(
    strip: tl.tensor,
    time: int,
    channels: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
    BACKWARD: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """A strip's offsets at its first step, the distance to the next, and which channels exist.

    With only VECTOR channels to a thread, a warp lies across the channels and not along time.
    That keeps consecutive steps in one thread, where scanning them needs no shuffles.
    """
    blocks = tl.cdiv(channels, BLOCK)
    cols = tl.max_contiguous(strip % blocks * BLOCK + tl.arange(0, BLOCK), VECTOR)
    first = (strip // blocks).to(tl.int64) * time + (time - 1 if BACKWARD else 0)
    return first * channels + cols, -channels if BACKWARD else channels, cols < channels


@triton.jit
def _scanned(
    x_ptr: tl.tensor,
    g_ptr: tl.tensor,
    at: tl.tensor,
    step: tl.tensor,
    mask: tl.tensor,
    channels: tl.constexpr,
    BACKWARD: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The (decay, add) pairs of these steps, scanned along the last axis but one."""
    x = tl.load(x_ptr + at, mask, 0.0)
    if BACKWARD:
        g = tl.load(g_ptr + at + channels, mask & (step > 0), 0.0)
    else:
        g = tl.load(g_ptr + at, mask, 0.0)
    pairs = tl.exp(g.to(tl.float32)), x.to(tl.float32)
    return tl.associative_scan(pairs, len(at.shape) - 2, _then)


@triton.jit
def _gate_factor(
    g_ptr: tl.tensor, h_ptr: tl.tensor, at: tl.tensor, has_past: tl.tensor, channels: tl.constexpr
) -> tl.tensor:
    """What turns dx into dg: the part of the earlier state that each step kept."""
    decay = tl.exp(tl.load(g_ptr + at, has_past, 0.0).to(tl.float32))
    return decay * tl.load(h_ptr + at - channels, has_past, 0.0)


@triton.jit
def walk_kernel(
    x_ptr: tl.tensor,
    g_ptr: tl.tensor,
    out_ptr: tl.tensor,
    h_ptr: tl.tensor,
    dg_ptr: tl.tensor,
    time: int,
    channels: tl.constexpr,
    STEPS: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """A program takes BLOCK channels of one sequence through all of time."""
    BACKWARD: tl.constexpr = h_ptr is not None
    first, stride, exists = _strip(tl.program_id(0), time, channels, BLOCK, VECTOR, BACKWARD)
    state = tl.zeros((BLOCK,), tl.float32)
    for start in tl.range(0, time, STEPS, num_stages=STAGES):
        ahead = tl.arange(0, STEPS)[:, None]
        at = (first + tl.cast(start, tl.int64) * stride) + ahead.to(tl.int64) * stride
        step = start + ahead
        mask = (step < time) & exists
        decay, add = _scanned(x_ptr, g_ptr, at, step, mask, channels, BACKWARD)
        out = decay * state + add
        if BACKWARD:
            factor = _gate_factor(g_ptr, h_ptr, at, mask & (step < time - 1), channels)
            tl.store(dg_ptr + at, out * factor, mask)
        tl.store(out_ptr + at, out, mask)
        state = _last(out)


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
def look_back_kernel(
    x_ptr: tl.tensor,
    g_ptr: tl.tensor,
    out_ptr: tl.tensor,
    h_ptr: tl.tensor,
    dg_ptr: tl.tensor,
    time: int,
    channels: tl.constexpr,
    board_ptr: tl.tensor,
    strips: int,
    RUN: tl.constexpr,
    RUNS: tl.constexpr,
    BLOCK: tl.constexpr,
    VECTOR: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    """A program holds one chunk of a strip, publishes its pair, and waits for the earlier ones.

    Chunks come in groups, and the last of a group publishes the finished state, so nobody looks
    further back than one group. What gets combined never depends on timing, so results repeat
    bit for bit. The board starts as zeros, and its first word counts the programs.
    """
    BACKWARD: tl.constexpr = h_ptr is not None
    # Work goes out in the order in which programs start, so whoever is waited for is running.
    ticket = tl.atomic_add(board_ptr, 1, sem="relaxed").to(tl.int32)
    chunk, strip = ticket // strips, ticket % strips
    first, stride, exists = _strip(strip, time, channels, BLOCK, VECTOR, BACKWARD)

    # Threads spread over the runs and the channels, so the steps of a run share one thread.
    run = tl.arange(0, RUNS)[:, None]
    start, ahead = (chunk * RUNS + run)[:, :, None] * RUN, tl.arange(0, RUN)[None, :, None]
    at = (first + start.to(tl.int64) * stride) + ahead.to(tl.int64) * stride
    step = start + ahead
    mask = (step < time) & exists
    decay, add = _scanned(x_ptr, g_ptr, at, step, mask, channels, BACKWARD)
    run_decay, run_add = tl.associative_scan((_last(decay), _last(add)), 0, _then)
    chunk_decay, chunk_add = _last(run_decay), _last(run_add)

    slot = 1 + strip.to(tl.int64) * tl.cdiv(time, RUN * RUNS) + chunk
    slots = board_ptr + slot * BLOCK + tl.arange(0, BLOCK)
    if chunk % GROUP != GROUP - 1:
        _publish(slots, chunk_decay, chunk_add)
    state = _state_before(slots, chunk, GROUP)
    if chunk % GROUP == GROUP - 1:
        _publish(slots, chunk_decay, chunk_decay * state + chunk_add)

    previous = tl.broadcast_to(tl.maximum(run - 1, 0), (RUNS, BLOCK))
    before_run = tl.where(run == 0, state, tl.gather(run_decay * state + run_add, previous, 0))
    out = decay * before_run[:, None, :] + add
    if BACKWARD:
        factor = _gate_factor(g_ptr, h_ptr, at, mask & (step < time - 1), channels)
        tl.store(dg_ptr + at, out * factor, mask)
    tl.store(out_ptr + at, out, mask)
