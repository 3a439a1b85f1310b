"""Two ways to carry the state from chunk to chunk, on any GPU. Each reads its inputs once."""

import triton
import triton.language as tl

from kernels_ref.ops._hgrn_chunk import finish, fold, last, load, summarise
from kernels_ref.ops._overlap import let_next_start, wait_for_previous

NO_STEP = tl.constexpr(0xBF800000_00000000 - 2**64)  # the word of a decay of 1 and an add of 0


@triton.jit(do_not_specialize=["time"])
def walk_kernel(
    tensors: tl.tuple,
    time: tl.tensor,
    channels: tl.constexpr,
    RUNS: tl.constexpr,
    RUN: tl.constexpr,
    BLOCK: tl.constexpr,
    STAGES: tl.constexpr,
) -> None:
    """A program takes one strip through all of time, and loads its next chunks meanwhile."""
    state = tl.zeros((BLOCK,), tl.float32)
    for chunk in tl.range(tl.cdiv(time, RUNS * RUN), num_stages=STAGES):
        at, mask, tiles = load(tensors, tl.program_id(0), chunk, time, channels, RUNS, RUN, BLOCK)
        decay, add = summarise(tiles)
        ends = decay * state + add
        finish(tensors, at, mask, tiles, state, ends)
        state = last(ends)


@triton.jit
def clear_kernel(board: tl.tensor, BLOCK: tl.constexpr) -> None:
    let_next_start()
    tl.store(board + tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK), 0)


@triton.jit
def _publish(slots: tl.tensor, decay: tl.tensor, add: tl.tensor) -> None:
    """One 64-bit word needs no fence. A decay is never negative, so its sign bit says "ready"."""
    high = decay.to(tl.int32, bitcast=True) | -(1 << 31)
    word = (high.to(tl.int64) << 32) | add.to(tl.uint32, bitcast=True).to(tl.int64)
    tl.atomic_xchg(slots, word, sem="relaxed")


@triton.jit
def _state_before(
    slots: tl.tensor, chunk: tl.tensor, PARTS: tl.constexpr, GROUP: tl.constexpr
) -> tl.tensor:
    """Waits for this group's earlier chunks and for the last chunk of the group before.

    The tile has at least two words for each thread. So no two threads poll the same word, and none
    can disagree.
    """
    BLOCK: tl.constexpr = slots.shape[0]
    member = tl.arange(0, PARTS)[:, None, None] * (GROUP // PARTS)
    earlier = chunk // GROUP * GROUP - 1 + member + tl.arange(0, GROUP // PARTS)[None, :, None]
    wanted = (earlier >= 0) & (earlier < chunk)
    decay, add = tl.zeros((PARTS, BLOCK), tl.float32), tl.zeros((PARTS, BLOCK), tl.float32)
    missing = True
    while missing:
        words = tl.load(slots + (earlier - chunk) * BLOCK, wanted, NO_STEP, volatile=True)
        high, low = (words >> 32).to(tl.int32), words.to(tl.int32).to(tl.float32, bitcast=True)
        decay, add = fold(tl.abs(high.to(tl.float32, bitcast=True)), low)
        missing = tl.max(tl.max(tl.max(high, 1), 1), 0) >= 0
    return fold(decay, add)[1]


@triton.jit
def _afresh(tile: tl.tensor) -> tl.tensor:
    """The same values, but the compiler no longer knows it. So it keeps the 16-bit tile through
    the wait, not the float32 tiles made from it, and twice as many chunks fit on an SM."""
    if tl.target_info.is_cuda() and tile.dtype.primitive_bitwidth == 16:
        tile = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tile], tile.dtype, False, 2)
    return tile


@triton.jit(do_not_specialize=["time", "strips"])
def look_back_kernel(
    tensors: tl.tuple,
    time: tl.tensor,
    board: tl.tensor,
    strips: tl.tensor,
    channels: tl.constexpr,
    RUNS: tl.constexpr,
    RUN: tl.constexpr,
    BLOCK: tl.constexpr,
    PARTS: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    """A program holds one chunk of a strip, publishes its pair, and waits for the earlier ones.

    Chunks come in groups, and the last of a group publishes the finished state, so nobody looks
    further back than one group. What gets combined never depends on timing, so results repeat
    bit for bit. The board starts as zeros, and its first word counts the programs.
    """
    wait_for_previous()
    # Work goes out in the order in which programs start, so whoever is waited for is running.
    ticket = tl.atomic_add(board, 1, sem="relaxed").to(tl.int32)
    chunk, strip = ticket // strips, ticket % strips
    at, mask, tiles = load(tensors, strip, chunk, time, channels, RUNS, RUN, BLOCK)
    decay, add = summarise(tiles)
    chunk_decay, chunk_add = last(decay), last(add)

    slot = 1 + strip.to(tl.int64) * tl.cdiv(time, RUNS * RUN) + chunk
    slots = board + slot * BLOCK + tl.arange(0, BLOCK)
    if chunk % GROUP != GROUP - 1:
        _publish(slots, chunk_decay, chunk_add)
    state = _state_before(slots, chunk, PARTS, GROUP)
    if chunk % GROUP == GROUP - 1:
        _publish(slots, chunk_decay, chunk_decay * state + chunk_add)
    finish(tensors, at, mask, [_afresh(tile) for tile in tiles], state, decay * state + add)
