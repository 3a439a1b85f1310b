"""The norm of a list of tensors: a sum of squares for each tile, then one program adds them."""

from collections import defaultdict
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.ops import _tensor_list as lists
from kernels_ref.ops._tensor_list import aligned, locate, tile_pointer

TILE_BYTES, WARPS = 32768, 4


@triton.jit
def _squares(
    table: tl.tensor,
    count: int,
    partials: tl.tensor,
    DTYPE: tl.constexpr,
    BLOCK: tl.constexpr,
    GROUPS: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    entry, start, left = locate(table, count, BLOCK, GROUPS, GROUP)
    source, at = tile_pointer(entry, start, DTYPE), tl.arange(0, BLOCK)
    size = tl.minimum(left, BLOCK).to(tl.int32)
    if (source.to(tl.int64) % 16 == 0) & (size % 8 == 0):
        x = tl.load(aligned(source) + at, mask=at < size // 8 * 8, other=0.0).to(tl.float32)
        total = tl.sum(x * x)
    else:
        total = 0.0
        for first in range(0, size, BLOCK // 4):
            some = first + tl.arange(0, BLOCK // 4)
            y = tl.load(source + some, mask=some < size, other=0.0).to(tl.float32)
            total += tl.sum(y * y)
    tl.store(partials + tl.program_id(0), total)


@triton.jit
def _root_of_sum(partials: tl.tensor, n: int, out: tl.tensor, BLOCK: tl.constexpr) -> None:
    totals = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        totals += tl.load(partials + at, mask=at < n, other=0.0)
    tl.store(out, tl.sqrt_rn(tl.sum(totals)))


@torch.no_grad()
def total_norm(tensors: Sequence[Tensor]) -> Tensor:
    """The 2-norm of all the tensors' elements together, summed in float32 in a fixed order.

    Like `torch.nn.utils.get_total_norm`, it has no gradient, and gives 0 for an empty list.
    """
    tensors = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if not tensors:
        return torch.tensor(0.0)
    lists.check_all("total_norm", tensors)
    by_dtype = defaultdict(list)
    for tensor in tensors:
        by_dtype[tensor.dtype].append(tensor.contiguous())
    tables = [
        lists.table([group], TILE_BYTES // dtype.itemsize) for dtype, group in by_dtype.items()
    ]
    partials = tensors[0].new_empty(sum(table.tiles for table in tables), dtype=torch.float32)
    out = partials.new_empty((), dtype=tensors[0].dtype if len(tables) == 1 else torch.float32)
    shares = partials.split([table.tiles for table in tables])
    with torch.cuda.device_of(out):
        for (dtype, group), table, share in zip(by_dtype.items(), tables, shares, strict=True):
            _squares[(table.tiles,)](
                table.rows,
                len(group),
                share,
                lists.ELEMENT_TYPES[dtype],
                TILE_BYTES // dtype.itemsize,
                **table.search,
                num_warps=WARPS,
            )
        _root_of_sum[(1,)](partials, len(partials), out, BLOCK=16384, num_warps=16)
    return out
