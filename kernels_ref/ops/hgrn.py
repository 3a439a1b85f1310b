import math
from typing import Any

import torch
import triton
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.ops._hgrn_kernels import look_back_kernel, walk_kernel

MAX_TIME = 1 << 30
MANY_STRIPS = 256  # from here on, a warp for each strip keeps the bus busy
WALK = {"STEPS": 16, "BLOCK": 64, "VECTOR": 2, "STAGES": 4, "num_warps": 1}
VECTOR, WIDEST, WARPS = 2, 64, 4  # of the look-back kernel
FEW_STRIPS = 16  # below this, its pace is set by the chain of groups, so those are made longer


def _scan(x: Tensor, g: Tensor, h: Tensor | None = None, dg: Tensor | None = None) -> Tensor:
    out = torch.empty_like(x)
    if x.numel() == 0:
        return out
    *leading, time, channels = x.shape
    batch, operands = math.prod(leading), (x, g, out, h, dg, time, channels)
    with torch.cuda.device_of(x):
        if (strips := batch * triton.cdiv(channels, WALK["BLOCK"])) >= MANY_STRIPS:
            walk_kernel[(strips,)](*operands, **WALK)
            return out
        # At 16 channels or more no two threads poll the same word, and so none can disagree.
        block = min(max(triton.next_power_of_2(channels), 16), WIDEST)
        strips, runs = batch * triton.cdiv(channels, block), 32 * WARPS * VECTOR // block
        run = group = 32 if strips < FEW_STRIPS else 16
        programs = strips * triton.cdiv(time, run * runs)
        board = x.new_zeros((1 + programs) * block, dtype=torch.int64)
        look_back_kernel[(programs,)](
            *operands, board, strips, run, runs, block, VECTOR, group, num_warps=WARPS
        )
    return out


class _Hgrn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, g: Tensor) -> Tensor:
        h = _scan(x, g)
        ctx.save_for_backward(g, h)
        return h

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dh: Tensor) -> tuple[Tensor, Tensor]:
        g, h = ctx.saved_tensors
        dg = torch.empty_like(g)
        return _scan(dh.contiguous(), g, h, dg), dg


def hgrn(x: Tensor, g: Tensor) -> Tensor:
    """h[t] = exp(g[t]) * h[t - 1] + x[t] on (..., time, channels), from a state of 0.

    Computed in float32 and returned in the dtype of `x`. Differentiable once, in both arguments.
    The gradient of `g` is built from that result, so it too has the precision of `x`.
    """
    x, g = checked("hgrn", x, differentiable=True), checked("hgrn", g, "g", differentiable=True)
    if x.ndim < 2 or x.shape != g.shape:
        raise ValueError(
            "hgrn takes x and g of one shape, (..., time, channels), "
            f"not {tuple(x.shape)} and {tuple(g.shape)}"
        )
    if x.shape[-2] > MAX_TIME:
        raise ValueError(f"hgrn takes at most 2**30 steps, not {x.shape[-2]:,}")
    if x.device != g.device:
        raise ValueError(f"hgrn needs x and g on one device, not {x.device} and {g.device}")
    return _Hgrn.apply(x.contiguous(), g.contiguous())
