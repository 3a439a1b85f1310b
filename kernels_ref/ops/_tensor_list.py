"""One launch over lists of tensors, through a table of their addresses.

Tensors are cut into spans of whole tiles, and the table has a row for each span: its size, and
its address in each list. So a program finds its tile with one load, and no search.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked

ELEMENT_TYPES = {torch.float32: tl.float32, torch.float16: tl.float16, torch.bfloat16: tl.bfloat16}
SPANS = 16384  # about the most: past that they grow longer, and some tiles are empty

Numbers = tuple[int, ...]


class Table(NamedTuple):
    rows: Tensor
    shift: int  # a whole span has 2**shift tiles
    tiles: int
    zeros: Tensor  # an even number of 32-bit words for a kernel to use, and then clear again


def check_all(op: str, tensors: Sequence[Tensor]) -> None:
    """`checked` runs once for each dtype, since a list can be thousands long."""
    for tensor in {getattr(tensor, "dtype", None): tensor for tensor in tensors}.values():
        checked(op, tensor, "a tensor")
    if len(devices := {tensor.device for tensor in tensors}) > 1:
        raise ValueError(f"{op} needs one device, and got {', '.join(sorted(map(str, devices)))}")


def by_dtype(*lists: Sequence[Tensor]) -> list[Sequence[Sequence[Tensor]]]:
    """The lists in groups, within which each list has one dtype."""
    if all(len(set(map(attrgetter("dtype"), tensors))) == 1 for tensors in lists):
        return [lists]
    groups = defaultdict(list)
    for members in zip(*lists, strict=True):
        groups[tuple(tensor.dtype for tensor in members)].append(members)
    return [list(zip(*group, strict=True)) for group in groups.values()]


def in_own_order(*lists: Sequence[Tensor]) -> list[list[Tensor]]:
    """Views with the dimensions in the order that the first list has in memory.

    A transposed or channels-last tensor then counts as contiguous, and needs no copy.
    """
    views = [list(tensors) for tensors in lists]
    for n, first in enumerate(lists[0]):
        if not first.is_contiguous():
            order = sorted(range(first.ndim), key=first.stride, reverse=True)
            for tensors in views:
                tensors[n] = tensors[n].permute(order)
    return views


def table(lists: Sequence[Sequence[Tensor]], block: int, keep: bool, zeros: int = 0) -> Table:
    """A training loop passes the same addresses on every step, so the table stays on the GPU.

    Not under a CUDA graph, which would go on reading a table that had been dropped. `keep` must be
    false in compiled code too, whose graphs reclaim all memory that was allocated while it ran.
    """
    device = lists[0][0].device
    sizes = tuple(map(Tensor.numel, lists[0]))
    addresses = tuple(tuple(map(Tensor.data_ptr, tensors)) for tensors in lists)
    itemsizes = tuple(tensors[0].itemsize for tensors in lists)
    stream = triton.runtime.driver.active.get_current_stream(device.index)
    keep = keep and not torch.cuda.is_current_stream_capturing()
    upload = _upload if keep else _upload.__wrapped__
    return upload(sizes, addresses, itemsizes, block, zeros, device, stream)


@lru_cache(maxsize=32)
def _upload(
    sizes: Numbers,
    addresses: tuple[Numbers, ...],
    itemsizes: Numbers,
    block: int,
    zeros: int,
    device: torch.device,
    stream: int,  # only launches on this stream are sure to follow the copy
) -> Table:
    shift = (sum(sizes) // (block * SPANS)).bit_length()
    span = block << shift
    spans = -(-np.array(sizes) // span)
    owner = np.repeat(np.arange(len(sizes)), spans)
    start = (np.arange(len(owner)) - (spans.cumsum() - spans)[owner]) * span
    columns = [np.minimum(np.array(sizes)[owner] - start, span)]
    for firsts, itemsize in zip(addresses, itemsizes, strict=True):
        columns.append(np.array(firsts)[owner] + start * itemsize)
    words = np.concatenate([np.zeros(zeros, np.int32), np.stack(columns, 1).ravel().view(np.int32)])
    # Pinned, so that the host need not wait, and so that a graph can repeat the copy.
    sent = torch.from_numpy(words).pin_memory().to(device, non_blocking=True)
    return Table(sent[zeros:].view(torch.int64), shift, len(owner) << shift, sent[:zeros])


@triton.jit
def find_tile(
    table: tl.tensor, shift: tl.tensor, tile: tl.tensor, DTYPES: tl.constexpr, BLOCK: tl.constexpr
) -> tuple[tl.tensor, tl.tuple]:
    """How many elements a tile has, which may be none, and where they are in each list."""
    span = tile >> shift
    row = table + span * (1 + len(DTYPES))
    start = (tile - (span << shift)).to(tl.int64) * BLOCK
    size = tl.minimum(tl.maximum(tl.load(row) - start, 0), BLOCK).to(tl.int32)
    pointers = ()
    for n in tl.static_range(len(DTYPES)):
        pointers += (tl.load(row + 1 + n).to(tl.pointer_type(DTYPES[n])) + start,)  # type: ignore[assignment]
    return size, pointers


@triton.jit
def aligned(pointer: tl.tensor) -> tl.tensor:
    """A pointer that is known to be a multiple of 16, in a form that tells the compiler so."""
    return tl.multiple_of((pointer.to(tl.int64) & -16).to(pointer.dtype), 16)
