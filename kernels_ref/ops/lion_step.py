"""The Lion optimiser's step for a whole list of tensors, in one launch for each mix of dtypes."""

from collections import defaultdict
from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.ops import _tensor_list as lists
from kernels_ref.ops._tensor_list import aligned, locate, tile_pointer

BLOCK, WARPS = 1024, 4


@triton.jit
def _update(
    params: tl.tensor, grads: tl.tensor, moments: tl.tensor, mask: tl.tensor, rates: tl.tuple
) -> None:
    lr, keep, beta1, rest1, beta2, rest2 = rates
    p = tl.load(params, mask=mask).to(tl.float32)
    g = tl.load(grads, mask=mask).to(tl.float32)
    m = tl.load(moments, mask=mask).to(tl.float32)
    blend = beta1 * m + rest1 * g
    step = tl.where(blend > 0, lr, tl.where(blend < 0, -lr, 0.0))
    tl.store(params, keep * p - step, mask=mask)
    tl.store(moments, beta2 * m + rest2 * g, mask=mask)


@triton.jit
def _lion(
    table: tl.tensor,
    count: int,
    rates: tl.tuple,
    PARAM: tl.constexpr,
    GRAD: tl.constexpr,
    MOMENT: tl.constexpr,
    BLOCK: tl.constexpr,
    GROUPS: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    entry, start, left = locate(table, count, BLOCK, GROUPS, GROUP)
    p = tile_pointer(entry, start, PARAM)
    g = tile_pointer(entry + count, start, GRAD)
    m = tile_pointer(entry + 2 * count, start, MOMENT)
    size = tl.minimum(left, BLOCK).to(tl.int32)
    if ((p.to(tl.int64) | g.to(tl.int64) | m.to(tl.int64)) % 16 == 0) & (size % 8 == 0):
        at = tl.arange(0, BLOCK)
        _update(aligned(p) + at, aligned(g) + at, aligned(m) + at, at < size // 8 * 8, rates)
    else:
        for first in range(0, size, BLOCK // 2):
            some = first + tl.arange(0, BLOCK // 2)
            _update(p + some, g + some, m + some, some < size, rates)


@torch.no_grad()
def lion_step(
    params: Sequence[Tensor],
    grads: Sequence[Tensor],
    moments: Sequence[Tensor],
    lr: float,
    betas: tuple[float, float] = (0.9, 0.99),
    weight_decay: float = 0.0,
) -> None:
    """Updates `params` and `moments` in place, computing in float32. Bad input changes nothing."""
    params, grads, moments = list(params), list(grads), list(moments)
    _validate(params, grads, moments)
    beta1, beta2 = betas
    rates = tuple(map(float, (lr, 1 - lr * weight_decay, beta1, 1 - beta1, beta2, 1 - beta2)))
    groups, copies = defaultdict(list), []
    for param, grad, moment in zip(params, grads, moments, strict=True):
        p, g, m = param.contiguous(), grad.contiguous(), moment.contiguous()
        groups[p.dtype, g.dtype, m.dtype].append((p, g, m))
        if p is not param or m is not moment:
            copies += [(param, p), (moment, m)]
    for dtypes, triples in groups.items():
        table = lists.table(list(zip(*triples, strict=True)), BLOCK)
        types = [lists.ELEMENT_TYPES[dtype] for dtype in dtypes]
        with torch.cuda.device_of(table.rows):
            _lion[(table.tiles,)](
                table.rows, len(triples), rates, *types, BLOCK, **table.search, num_warps=WARPS
            )
    for original, updated in copies:
        original.copy_(updated)
    torch.autograd.graph.increment_version(params + moments)  # so that a stale graph is refused


def _validate(params: list[Tensor], grads: list[Tensor], moments: list[Tensor]) -> None:
    if not len(params) == len(grads) == len(moments):
        raise ValueError(
            f"lion_step got {len(params)} params, {len(grads)} grads and {len(moments)} moments"
        )
    if not params:
        return
    lists.check_all("lion_step", params + grads + moments)
    for number, (p, g, m) in enumerate(zip(params, grads, moments, strict=True)):
        if not p.shape == g.shape == m.shape:
            shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (p, g, m))
            raise ValueError(f"lion_step: param, grad and moment {number} have shapes {shapes}")
    updated = [tensor.data_ptr() for tensor in params + moments if tensor.numel()]
    if len(set(updated)) < len(updated):
        raise ValueError("lion_step got a param or moment twice: list a tied weight only once")
