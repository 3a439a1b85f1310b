"""One launch over a list of tensors: a table of their addresses, and a program for each tile."""

from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked

ELEMENT_TYPES = {torch.float32: tl.float32, torch.float16: tl.float16, torch.bfloat16: tl.bfloat16}
MAX_SLOTS = 256  # ends that a program compares at once; longer lists are searched in two steps


class Table(NamedTuple):
    """`rows` has a column for each tensor, and these rows: the number of tiles up to and including
    that tensor, its size, and its address in each list."""

    rows: Tensor
    tiles: int
    search: dict[str, int]  # the constants of `locate`


def table(lists: Sequence[Sequence[Tensor]], block: int) -> Table:
    sizes = [tensor.numel() for tensor in lists[0]]
    entries = array("q", accumulate((size + block - 1) // block for size in sizes))
    tiles = entries[-1]
    entries.extend(sizes)
    for tensors in lists:
        entries.extend([tensor.data_ptr() for tensor in tensors])
    rows = torch.frombuffer(entries, dtype=torch.int64).to(lists[0][0].device, non_blocking=True)
    slots = triton.next_power_of_2(len(sizes))
    group = 1 if slots <= MAX_SLOTS else 1 << (slots.bit_length() // 2)
    return Table(rows, tiles, {"GROUPS": slots // group, "GROUP": group})


def check_all(op: str, tensors: Sequence[Tensor]) -> None:
    """`checked` runs once for each dtype, since a list can be thousands long."""
    for tensor in {getattr(tensor, "dtype", None): tensor for tensor in tensors}.values():
        checked(op, tensor, "a tensor")
    if len(devices := {tensor.device for tensor in tensors}) > 1:
        raise ValueError(f"{op} needs one device, and got {', '.join(sorted(map(str, devices)))}")


@triton.jit
def locate(
    table: tl.tensor, count: int, BLOCK: tl.constexpr, GROUPS: tl.constexpr, GROUP: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """For this program's tile: its tensor's first address entry, the offset at which the tile
    starts, and how many elements the tensor has from there on."""
    program = tl.program_id(0)
    lasts = (tl.arange(0, GROUPS) + 1) * GROUP - 1
    ends = tl.load(table + lasts, mask=lasts < count, other=program + 1)
    tensor = tl.sum((ends <= program).to(tl.int32)) * GROUP
    if GROUP > 1:
        members = tensor + tl.arange(0, GROUP)
        member_ends = tl.load(table + members, mask=members < count, other=program + 1)
        tensor += tl.sum((member_ends <= program).to(tl.int32))
    start = (program - tl.load(table + tensor - 1, mask=tensor > 0, other=0)) * BLOCK
    return table + 2 * count + tensor, start, tl.load(table + count + tensor) - start


@triton.jit
def tile_pointer(entry: tl.tensor, start: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    return tl.load(entry).to(tl.pointer_type(DTYPE)) + start


@triton.jit
def aligned(pointer: tl.tensor) -> tl.tensor:
    """A pointer that is known to be a multiple of 16, in a form that tells the compiler so."""
    return tl.multiple_of((pointer.to(tl.int64) & -16).to(pointer.dtype), 16)
