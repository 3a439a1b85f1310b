"""Exact top-k. `kernels_ref.selection` has the kernel."""

import operator
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.compiling import compiled
from kernels_ref.gpu import can_overlap, properties
from kernels_ref.library import opaque
from kernels_ref.ops._topk_merge import merge_topk
from kernels_ref.rows.plan import VECTOR_BYTES
from kernels_ref.selection import plan as planning
from kernels_ref.selection.kernel import recipe


@lru_cache(maxsize=4096)
def _prepare(
    rows: int, width: int, k: int, dtype: torch.dtype, aligned: bool, device: int
) -> tuple[Callable[..., None], int]:
    """The launches, and a row's number of segments. Compiles those for any number of rows."""
    gpu, vector = properties(device), VECTOR_BYTES // dtype.itemsize if aligned else 1
    sms, plan = gpu.multi_processor_count, planning.plan_many(width, k, vector, dtype.itemsize)
    final = planning.plan_final(width, k, plan, sms)
    launch = compiled(recipe, device, dtype, plan, final, final is not None and can_overlap(device))
    rings = gpu.major >= 9 and gpu.shared_memory_per_block_optin >= planning.RING_BYTES
    if few := planning.plan_few(width, k, vector, sms, rings):
        other_plan, its_rows = few
        other_launch = compiled(recipe, device, dtype, other_plan, None, False)
        if rows in its_rows:
            return other_launch, 1
    return launch, planning.count_segments(rows, width, k, plan, sms)


def _results(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    shape = x.shape[0], k
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


@opaque(_results)
def _topk(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    (rows, width), results = x.shape, _results(x, k)
    if x.stride(1) != 1:
        x = x.clone(memory_format=torch.contiguous_format)
    if k > planning.MAX_K:
        merge_topk(x, *results)
    else:
        aligned = (x.data_ptr() | (x.stride(0) | width) * x.itemsize) % VECTOR_BYTES == 0
        launch, segments = _prepare(rows, width, k, x.dtype, aligned, x.get_device())
        launch(x, *(_results(x, segments * k) if segments > 1 else results), *results)
    return results


def topk(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest of the last dimension, largest first, and their indices. No backward.

    NaN counts as largest. Ties go any way, but the same way on every run.
    """
    x = checked("topk", x)
    k = k if isinstance(k, int) else operator.index(k)
    width = x.shape[-1] if x.dim() else 1
    if not 0 <= k <= width:
        raise ValueError(f"topk takes k from 0 to the row's width, {width}, not {k}")
    shape, k = ((*x.shape[:-1], k), k) if x.dim() else ((), 1)  # a scalar is its own top k
    if k == 0 or x.numel() == 0:
        return torch.return_types.topk((x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)))
    if x.dim() == 2:
        return torch.return_types.topk(_topk(x, k))
    values, indices = _topk(x.reshape(-1, width), k)
    return torch.return_types.topk((values.view(shape), indices.view(shape)))
