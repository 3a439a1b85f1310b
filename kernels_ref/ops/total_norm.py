"""The norm of a list of tensors in one launch: programs sum squares, and the last adds the sums."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.gpu import sm_count
from kernels_ref.library import opaque
from kernels_ref.ops import _tensor_list as lists
from kernels_ref.ops._tensor_list import aligned, find_tile

WARPS = 8
TILE_BYTES = 16384  # 64 for each thread
SLOTS = tl.constexpr(1024)  # at least one for each thread, so that no two threads poll the same
PER_SM = 6  # programs
# Lines that are marked to leave L2 first make room for each other, so fewer old ones are written
# back. That saves a few microseconds, but slows the reading itself, which tells past 256 MiB.
MANY_TILES = 2**28 // TILE_BYTES
READY = tl.constexpr(-(2**31))  # a sum of squares has no use for its sign bit


@triton.jit
def _squares(
    source: tl.tensor, size: tl.tensor, BLOCK: tl.constexpr, POLICY: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The body of a tile is read 16 bytes at a time, and its ragged ends one element at a time."""
    bits: tl.constexpr = source.dtype.element_ty.primitive_bitwidth
    head = tl.minimum((-source.to(tl.int64) & 15).to(tl.int32) * 8 // bits, size)
    body = (size - head) // 8 * 8
    at = tl.arange(0, 4)[:, None] * (BLOCK // 4) + tl.arange(0, BLOCK // 4)
    x = tl.load(aligned(source + head) + at, at < body, 0.0, eviction_policy=POLICY)
    edge = tl.arange(0, 16)
    edge += tl.where(edge < head, 0, body)
    x, y = x.to(tl.float32), tl.load(source + edge, edge < size, 0.0).to(tl.float32)
    return tl.sum(x * x, 0), y * y


@triton.jit
def _collect(slots: tl.tensor, count: tl.tensor) -> tl.tensor:
    """Waits for `count` sums, adds them, and clears their slots for the next call."""
    each = tl.arange(0, SLOTS)
    total, ready = 0.0, -1.0
    while ready < count:
        words = tl.load(slots + each, volatile=True)
        sums = tl.abs(words.to(tl.float32, bitcast=True))
        total, ready = tl.split(tl.sum(tl.join(sums, (words < 0).to(tl.float32)), 0))
    tl.store(slots + each, 0)
    return total


@triton.jit(do_not_specialize=["shift", "tiles"])
def _kernel(
    table: tl.tensor,
    shift: tl.tensor,
    tiles: tl.tensor,
    slots: tl.tensor,
    out: tl.tensor,
    DTYPE: tl.constexpr,
    BLOCK: tl.constexpr,
    POLICY: tl.constexpr,
) -> None:
    """Only the last program waits, so the others need not all be running at once."""
    me, summers = tl.program_id(0), tl.num_programs(0) - 1
    if me < summers:
        bodies, edges = tl.zeros([BLOCK // 4], tl.float32), tl.zeros([16], tl.float32)
        found = find_tile(table, shift, me, (DTYPE,), BLOCK)
        for tile in range(me, tiles, summers):
            size, pointers = found
            found = find_tile(table, shift, tl.minimum(tile + summers, tiles - 1), (DTYPE,), BLOCK)
            body, edge = _squares(pointers[0], size, BLOCK, POLICY)
            bodies, edges = bodies + body, edges + edge
        total = tl.sum(bodies) + tl.sum(edges)
        tl.atomic_xchg(slots + me, total.to(tl.int32, bitcast=True) | READY, sem="relaxed")
    else:
        tl.store(out, tl.sqrt_rn(_collect(slots, summers)))


def _norm(tensors: Sequence[Tensor], out: Tensor, keep: bool) -> Tensor:
    """Of contiguous tensors with one dtype."""
    element, block = lists.ELEMENT_TYPES[tensors[0].dtype], TILE_BYTES // tensors[0].itemsize
    rows, shift, tiles, slots = lists.table([tensors], block, keep, SLOTS.value)
    each = max(-(-tiles // min(PER_SM * sm_count(out) - 1, SLOTS.value)), 1)
    programs, policy = -(-tiles // each) + 1, "evict_first" if tiles < MANY_TILES else ""
    _kernel[(programs,)](rows, shift, tiles, slots, out, element, block, policy, num_warps=WARPS)
    return out


def _result(tensors: list[Tensor], keep: bool) -> Tensor:
    dtypes = {tensor.dtype for tensor in tensors}
    return tensors[0].new_empty((), dtype=dtypes.pop() if len(dtypes) == 1 else torch.float32)


@opaque(_result)
def _total_norm(tensors: list[Tensor], keep: bool) -> Tensor:
    out, dense = _result(tensors, keep), list(map(Tensor.contiguous, *lists.in_own_order(tensors)))
    groups = [group for (group,) in lists.by_dtype(dense)]
    if len(groups) > 1:  # the norm of each dtype's norm
        dense = [_norm(group, torch.empty_like(out), keep) for group in groups]
    return _norm(dense, out, keep)


@torch.no_grad()
def total_norm(tensors: Sequence[Tensor]) -> Tensor:
    """The 2-norm of all the tensors' elements together, summed in float32 in a fixed order.

    Like `torch.nn.utils.get_total_norm`, it has no gradient, and gives 0 for an empty list.
    """
    tensors = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if not tensors:
        return torch.tensor(0.0)
    lists.check_all("total_norm", tensors)
    return _total_norm(tensors, not torch.compiler.is_compiling())
