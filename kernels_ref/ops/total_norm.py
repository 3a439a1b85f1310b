"""The norm of a list of tensors: a sum of squares for each tile, then one program adds them."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.gpu import can_overlap
from kernels_ref.library import opaque
from kernels_ref.ops import _tensor_list as lists
from kernels_ref.ops._overlap import let_next_start, wait_for_previous
from kernels_ref.ops._tensor_list import aligned, my_tile

LARGE = 2**24  # elements: from here on, longer tiles leave the last launch less to add up
# A tile's bytes, its warps, how its loads use L2, and the length of the last launch's tile.
SHORT, LONG = (8192, 4, "evict_first", 4096), (32768, 8, "", 16384)


@triton.jit(do_not_specialize=["shift", "first"])
def _squares(
    table: tl.tensor,
    shift: tl.tensor,
    partials: tl.tensor,
    first: tl.tensor,
    DTYPE: tl.constexpr,
    BLOCK: tl.constexpr,
    POLICY: tl.constexpr,
) -> None:
    """The body of a tile is read 16 bytes at a time, and its ragged ends one element at a time."""
    let_next_start()
    size, pointers = my_tile(table, shift, (DTYPE,), BLOCK)
    source, at, edge = pointers[0], tl.arange(0, BLOCK), tl.arange(0, 16)
    head = tl.minimum(
        (-source.to(tl.int64) & 15).to(tl.int32) * 8 // DTYPE.primitive_bitwidth, size
    )
    body = (size - head) // 8 * 8
    x = tl.load(aligned(source + head) + at, at < body, 0.0, eviction_policy=POLICY)
    edge += tl.where(edge < head, 0, body)
    x, y = x.to(tl.float32), tl.load(source + edge, edge < size, 0.0).to(tl.float32)
    tl.store(partials + first + tl.program_id(0), tl.sum(x * x) + tl.sum(y * y))


@triton.jit(do_not_specialize=["n"])
def _root_of_sum(partials: tl.tensor, n: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr) -> None:
    totals = tl.zeros([BLOCK], tl.float32)
    wait_for_previous()
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        totals += tl.load(partials + at, mask=at < n, other=0.0)
    tl.store(out, tl.sqrt_rn(tl.sum(totals)))


def _result(tensors: list[Tensor], keep: bool) -> Tensor:
    dtypes = {tensor.dtype for tensor in tensors}
    return tensors[0].new_empty((), dtype=dtypes.pop() if len(dtypes) == 1 else torch.float32)


@opaque(_result)
def _total_norm(tensors: list[Tensor], keep: bool) -> Tensor:
    out, dense = _result(tensors, keep), list(map(Tensor.contiguous, *lists.in_own_order(tensors)))
    tile_bytes, warps, policy, last = LONG if sum(map(Tensor.numel, dense)) >= LARGE else SHORT
    tables = {
        group[0][0].dtype: lists.table(group, tile_bytes // group[0][0].itemsize, keep)
        for group in lists.by_dtype(dense)
    }
    partials = out.new_empty(sum(table.programs for table in tables.values()), dtype=torch.float32)
    done = 0
    for dtype, (rows, shift, programs) in tables.items():
        element, block = lists.ELEMENT_TYPES[dtype], tile_bytes // dtype.itemsize
        _squares[(programs,)](rows, shift, partials, done, element, block, policy, num_warps=warps)
        done += programs
    overlap = can_overlap(out.get_device())
    _root_of_sum[(1,)](partials, done, out, BLOCK=last, num_warps=16, launch_pdl=overlap)
    return out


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
