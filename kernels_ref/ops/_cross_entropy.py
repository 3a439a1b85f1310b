"""The kernels behind both cross-entropy ops: a row's loss and its gradient from one program.

A program reads its row twice, the second time backwards, so that L2 still holds what it wants
first. Rows of an odd width start off a 16-byte boundary: their few unaligned elements at either
end go in a small tile of their own, and the rest keeps its wide loads and stores.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

LOWEST = tl.constexpr(-3.4028234663852886e38)  # a running maximum that -inf cannot turn into NaN


@triton.jit
def _count(
    target: tl.tensor,
    rows: int,
    classes: int,
    ignore_index: int,
    kept: tl.tensor,
    valid: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    counted, stray = tl.zeros([BLOCK], tl.int32), tl.zeros([BLOCK], tl.int32)
    for start in range(0, rows, BLOCK):
        at = start + tl.arange(0, BLOCK)
        label = tl.load(target + at, mask=at < rows, other=ignore_index)
        counted += label != ignore_index
        stray += (label != ignore_index) & ((label < 0) | (label >= classes))
    tl.store(kept, tl.sum(counted))
    tl.store(valid, tl.sum(stray) == 0)


@triton.jit
def _rows(
    logits: tl.tensor,
    target: tl.tensor,
    losses: tl.tensor,
    grad: tl.tensor,
    divisor: tl.tensor,
    upstream: tl.tensor,
    stride: int,
    upstream_stride: int,
    classes: int,
    ignore_index: int,
    UNLESS_ONE: tl.constexpr,
    VECTOR: tl.constexpr,
    THREADS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    factor = 1.0
    if upstream is not None:
        factor = tl.load(upstream + row * upstream_stride).to(tl.float32)
        if UNLESS_ONE and factor == 1:
            return
    if divisor is not None:
        factor /= tl.load(divisor)
    label = tl.load(target + row)
    counts = (label != ignore_index) & (label >= 0) & (label < classes)
    picked = tl.load(logits + row * stride + label, mask=counts, other=0.0).to(tl.float32)

    # The body is whole, aligned vectors. The edge is what lies before and after it.
    first = (row * stride + VECTOR - 1) // VECTOR * VECTOR
    head = (first - row * stride).to(tl.int32)
    body = tl.maximum(classes - head, 0) // VECTOR * VECTOR
    slot = tl.arange(0, 2 * VECTOR)
    edge = tl.where(slot < VECTOR, slot, head + body + slot - VECTOR)
    on_edge = (edge < classes) & ((slot >= VECTOR) | (slot < head))
    ends = tl.load(logits + row * stride + edge, on_edge, -float("inf")).to(tl.float32)

    # Each thread keeps a pair of its own, so the loop needs no barrier.
    BLOCK: tl.constexpr = DEPTH * THREADS * VECTOR
    vectors = tl.arange(0, THREADS)[:, None] + THREADS * tl.arange(0, DEPTH)[None, :]
    tile = vectors[:, :, None] * VECTOR + tl.arange(0, VECTOR)[None, None, :]
    tops, totals = tl.full([THREADS], LOWEST, tl.float32), tl.zeros([THREADS], tl.float32)
    for start in range(0, body, BLOCK):
        at = start + tile
        x = tl.load(logits + first + at, at < body, -float("inf")).to(tl.float32)
        higher = tl.maximum(tops, tl.max(tl.max(x, 2), 1))
        terms = _exp(x - higher[:, None, None])
        totals = totals * _exp(tops - higher) + tl.sum(tl.sum(terms, 2), 1)
        tops = higher
    top = tl.maximum(tl.max(tops), tl.max(ends))
    total = tl.sum(totals * _exp(tops - top)) + tl.sum(_exp(ends - top))
    if losses is not None:
        tl.store(losses + row, tl.where(counts, top - picked + tl.log(total), 0.0))

    if grad is not None:
        tl.debug_barrier()  # grad may be logits: every thread has read `picked` and `ends` by now
        share, column = factor / total, label.to(tl.int32)
        out = grad + (row * classes + VECTOR - 1) // VECTOR * VECTOR
        tiles = tl.cdiv(body, BLOCK)
        for done in range(tiles):
            at = (tiles - 1 - done) * BLOCK + tile
            x = tl.load(logits + first + at, at < body, eviction_policy="evict_first")
            slope = _exp(x.to(tl.float32) - top) * share
            slope = tl.where(at == column - head, slope - factor, slope)
            tl.store(out + at, tl.where(counts, slope, 0.0), at < body, cache_modifier=".cs")
        end_slope = _exp(ends - top) * share - tl.where(edge == column, factor, 0.0)
        tl.store(grad + row * classes + edge, tl.where(counts, end_slope, 0.0), on_edge)


@triton.jit
def _exp(x: tl.tensor) -> tl.tensor:
    return tl.exp2(x * 1.4426950408889634)


def checked_target(op: str, target: Tensor, like: Tensor) -> Tensor:
    """`target` as a contiguous vector, with an entry for each row of `like`."""
    if not isinstance(target, Tensor) or target.dtype != torch.int64:
        found = getattr(target, "dtype", type(target).__name__)
        raise TypeError(f"{op} takes class numbers as an int64 tensor, not {found}")
    if target.shape != like.shape[:-1]:
        raise ValueError(
            f"{op} needs a target of shape {tuple(like.shape[:-1])}, not {tuple(target.shape)}"
        )
    if target.device != like.device:
        raise ValueError(f"{op} needs one device, and got {like.device} and {target.device}")
    return target.contiguous().view(-1)


def count_kept(target: Tensor, classes: int, ignore_index: int) -> Tensor:
    """How many rows are not ignored. A target out of range fails an assertion on the device, as
    in PyTorch, so that the host need not wait for the answer."""
    kept, valid = target.new_empty((), dtype=torch.float32), target.new_empty((), dtype=torch.bool)
    with torch.cuda.device_of(target):
        _count[(1,)](target, len(target), classes, ignore_index, kept, valid, 8192, num_warps=16)
    torch._assert_async(valid, "cross-entropy: a target is neither a class nor ignore_index")
    return kept


def launch_shape(classes: int, itemsize: int) -> tuple[int, int]:
    """Warps, and vectors for each thread. Long rows get large programs: with fewer rows under
    way at once, more of each is still in L2 for the second read."""
    vectors = triton.next_power_of_2(triton.cdiv(classes * itemsize, 16))
    if vectors > 4096:  # rows of more than 64 KB: two programs to an SM, and past 128 KB only one
        return 16, 2 if vectors == 8192 else 4
    warps = min(max(vectors // 256, 1), 8)
    return warps, min(max(vectors // (32 * warps), 1), 4)


def loss_and_grad(
    logits: Tensor,
    target: Tensor,
    ignore_index: int,
    losses: Tensor | None,
    grad: Tensor | None,
    divisor: Tensor | None = None,
    upstream: Tensor | None = None,
    unless_one: bool = False,
) -> None:
    """Fills `losses` and `grad`, where given. `grad` is contiguous and may be `logits` itself.

    Each row's gradient is multiplied by `upstream` (one number, or one for each row) and divided
    by `divisor`. With `unless_one`, rows whose `upstream` is 1 are left as they are.
    """
    rows, classes = logits.shape
    vector = 16 // logits.element_size()
    same_offsets = grad is None or (logits.stride(0) - classes) % vector == 0
    warps, depth = launch_shape(classes, logits.element_size())
    with torch.cuda.device_of(logits):
        _rows[(rows,)](
            logits,
            target,
            losses,
            grad,
            divisor,
            upstream,
            logits.stride(0),
            0 if upstream is None else upstream.expand(rows).stride(0),
            classes,
            ignore_index,
            UNLESS_ONE=unless_one,
            VECTOR=vector if same_offsets else 1,
            THREADS=32 * warps,
            DEPTH=depth if same_offsets else depth * vector // 2,
            num_warps=warps,
        )
