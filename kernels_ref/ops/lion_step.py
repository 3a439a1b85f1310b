"""The Lion optimiser's step for a whole list of tensors, in one launch for each mix of dtypes."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.library import opaque
from kernels_ref.ops import _tensor_list as lists
from kernels_ref.ops._tensor_list import aligned, find_tile

TILE_BYTES = 2048  # 16 for each thread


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
def _update_tile(size: tl.tensor, pointers: tl.tuple, rates: tl.tuple, BLOCK: tl.constexpr) -> None:
    p, g, m = pointers
    if ((p.to(tl.int64) | g.to(tl.int64) | m.to(tl.int64)) % 16 == 0) & (size % 8 == 0):
        at = tl.arange(0, BLOCK)
        _update(aligned(p) + at, aligned(g) + at, aligned(m) + at, at < size // 8 * 8, rates)
    else:  # a tile of another shape, so that it does not inherit the layout of the wide loads
        each = tl.arange(0, 2)[:, None] * (BLOCK // 2) + tl.arange(0, BLOCK // 2)[None, :]
        _update(p + each, g + each, m + each, each < size, rates)


@triton.jit(do_not_specialize=["shift"])
def _list_kernel(
    table: tl.tensor,
    shift: tl.tensor,
    rates: tl.tuple,
    PARAM: tl.constexpr,
    GRAD: tl.constexpr,
    MOMENT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    size, pointers = find_tile(table, shift, tl.program_id(0), (PARAM, GRAD, MOMENT), BLOCK)
    _update_tile(size, pointers, rates, BLOCK)


@triton.jit(do_not_specialize=["p", "g", "m", "size"])
def _lone_kernel(
    p: tl.tensor, g: tl.tensor, m: tl.tensor, size: tl.tensor, rates: tl.tuple, BLOCK: tl.constexpr
) -> None:
    """One param needs no table, which would cost a small one a tenth of its time."""
    start = tl.program_id(0).to(tl.int64) * BLOCK
    size = tl.minimum(size - start, BLOCK).to(tl.int32)
    _update_tile(size, (p + start, g + start, m + start), rates, BLOCK)


def _launch(group: Sequence[Sequence[Tensor]], rates: tuple[float, ...], keep: bool) -> None:
    firsts = [tensors[0] for tensors in group]
    block = TILE_BYTES // min(tensor.itemsize for tensor in firsts)
    if len(group[0]) == 1:
        size = firsts[0].numel()
        _lone_kernel[(-(-size // block),)](*firsts, size, rates, block)
    else:
        rows, shift, tiles, _ = lists.table(group, block, keep)
        types = [lists.ELEMENT_TYPES[tensor.dtype] for tensor in firsts]
        _list_kernel[(tiles,)](rows, shift, rates, *types, block)


@opaque(lambda *_: None, mutates=("params", "moments"))
def _lion_step(
    params: list[Tensor], grads: list[Tensor], moments: list[Tensor], rates: list[float], keep: bool
) -> None:
    updated = params + moments
    addresses = list(filter(None, map(Tensor.data_ptr, updated)))  # an empty tensor's is 0
    if len(set(addresses)) < len(addresses):
        raise ValueError("lion_step got a param or moment twice: list a tied weight only once")
    views = lists.in_own_order(params, grads, moments)
    dense = [list(map(Tensor.contiguous, tensors)) for tensors in views]
    for group in lists.by_dtype(*dense):
        _launch(group, tuple(rates), keep)
    for view, stepped in zip(views[0] + views[2], dense[0] + dense[2], strict=True):
        if stepped is not view:
            view.copy_(stepped)
    torch.autograd.graph.increment_version(updated)  # so that a stale graph is refused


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
    beta1, beta2 = betas
    rates = [float(r) for r in (lr, 1 - lr * weight_decay, beta1, 1 - beta1, beta2, 1 - beta2)]
    _lion_step(params, grads, moments, rates, not torch.compiler.is_compiling())
