"""A shortlist for a large k: the top k of each row and a few more, in no order.

An entry is 64 bits: a key that orders as the value does, and then the column. So none are equal.
Each launch counts entries by one more byte of theirs, until few enough reach the bar.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = 4096


@triton.jit
def _load_entries(
    x_ptr: tl.tensor, tile: tl.tensor, width: tl.tensor, TILE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The entries, and which of them exist. NaN has the largest key."""
    columns = tile * TILE + tl.arange(0, TILE)
    x = tl.load(x_ptr + columns, columns < width).to(tl.float32)
    bits = x.to(tl.int32, bitcast=True)
    keys = tl.where(x != x, 0x7FFFFFFF, bits ^ (bits >> 31 & 0x7FFFFFFF))
    return keys.to(tl.int64) << 32 | columns, columns < width


@triton.jit(do_not_specialize=["width", "k", "room", "known"])
def _shortlist_kernel(
    x_ptr: tl.tensor,
    counts_ptr: tl.tensor,
    list_ptr: tl.tensor,
    stride: tl.tensor,
    width: tl.tensor,
    k: tl.tensor,
    room: tl.tensor,
    known: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    """Count by the byte after the `known` ones. If all 8 are known, list all who reach the bar."""
    tiles, digits = tl.cdiv(width, TILE), tl.arange(0, 256)
    row, tile = (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles
    counts_ptr += row * 9 * 256
    # The counts so far give the bar's leading bytes, and how many entries reach it.
    bar, reach, byte = tl.full((), -(2**63), tl.int64), width, 0
    while (byte < known) & (reach > room):
        counts = tl.load(counts_ptr + byte * 256 + digits)
        reaching = reach - (tl.cumsum(counts) - counts)
        bar += (tl.sum((reaching >= k).to(tl.int32)) - 1).to(tl.int64) << 56 - 8 * byte
        reach, byte = tl.min(tl.where(reaching >= k, reaching, reach)), byte + 1
    if known == 8:
        entries, there = _load_entries(x_ptr + row * stride, tile, width, TILE)
        listed = (there & (entries >= bar)).to(tl.int32)
        first = tl.atomic_add(counts_ptr + 8 * 256, tl.sum(listed), sem="relaxed")
        tl.store(list_ptr + row * room + first + tl.cumsum(listed) - 1, entries, listed > 0)
    elif reach > room:
        entries, there = _load_entries(x_ptr + row * stride, tile, width, TILE)
        digit = (entries >> 56 - 8 * known) - (bar >> 56 - 8 * known)
        counts = tl.histogram(digit.to(tl.int32) & 255, 256, mask=there & (digit >> 8 == 0))
        tl.atomic_add(counts_ptr + known * 256 + digits, counts, counts > 0, sem="relaxed")


def shortlist(x: Tensor, k: int, room: int) -> Tensor:
    """`room` entries for each row. Spare places hold distinct entries that are below all others."""
    rows, width = x.shape
    counts = x.new_zeros((rows, 9, 256), dtype=torch.int32)  # for each byte, and then the list's
    entries = torch.arange(-(2**63), room - 2**63, device=x.device).repeat(rows, 1)
    for known in range(0 if width > room else 8, 9):
        grid = (rows * triton.cdiv(width, TILE),)
        _shortlist_kernel[grid](x, counts, entries, x.stride(0), width, k, room, known, TILE)
    return entries
