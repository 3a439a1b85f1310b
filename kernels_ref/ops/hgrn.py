import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.gpu import can_overlap
from kernels_ref.hopper.relay import relay, team_for
from kernels_ref.library import opaque
from kernels_ref.ops._hgrn_kernels import clear_kernel, look_back_kernel, walk_kernel
from kernels_ref.rows.plan import power_of_two_from

MAX_TIME = 1 << 30
MANY_STRIPS = 128  # from here on, a program for each strip keeps the bus busy
SHORT = 4  # chunks: so few are walked before a second launch could start
CLEARED = 2048  # words of the board for each program that clears it
GROUP = 32  # chunks. One group waits for the last, so short groups would set the pace.


def _chunk(
    tensors: Sequence[Tensor], block: int, paired: bool, warps: int, held: int
) -> tuple[int, int]:
    """Runs, and steps in a run, so that a thread's tiles take `held` registers."""
    registers = max(tensor.itemsize for tensor in tensors) // 2 if paired else 1
    return max(32 * warps * (1 + paired) // block, 1), held // (registers * (len(tensors) - 1))


def _scan(*tensors: Tensor) -> None:
    x = tensors[0]
    if x.numel() == 0:
        return
    *leading, time, channels = x.shape
    block = min(max(power_of_two_from(channels), 16), 64)
    batch = math.prod(leading)
    strips = batch * -(-channels // block)
    # A thread loads two channels at once if it can. Triton cannot load 2 bytes ahead of time.
    paired = channels % 2 == 0 and not any(tensor.data_ptr() % 16 for tensor in tensors)
    warps, stages = 4, 3
    chunk = _chunk(tensors, block, paired, warps, 32)
    if time <= SHORT * math.prod(chunk) or strips >= MANY_STRIPS * (1 if paired else 8):
        if paired and channels >= 128 and strips >= 8 * MANY_STRIPS:  # no need to share out time
            block, warps, stages = 128, 2, 4
            chunk = _chunk(tensors, block, paired, warps, 16)
        if time <= 16:  # the time goes on fetching code, so have little of it
            warps, stages = 1 if time <= 4 else 4, 1
            chunk = _chunk(tensors, block, paired, warps, 32)[0], 4
        walk_kernel[(batch * -(-channels // block),)](
            tensors, time, channels, *chunk, block, stages, num_warps=warps
        )
        return
    warps = 8
    runs, run = _chunk(tensors, block, paired, warps, 64)
    programs = strips * -(-time // (runs * run))
    clearers = (1 + programs) * block // CLEARED + 1
    board = x.new_empty(clearers * CLEARED, dtype=torch.int64)
    clear_kernel[(clearers,)](board, CLEARED)
    look_back_kernel[(programs,)](
        *(tensors, time, board, strips, channels, runs, run, block, 64 * warps // block, GROUP),
        num_warps=warps,
        maxnreg=128,  # two programs to an SM, so that one loads while the other waits
        launch_pdl=can_overlap(x.get_device()),
    )


def _result(x: Tensor, g: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def _gradients(g: Tensor, h: Tensor, dh: Tensor) -> tuple[Tensor, Tensor]:
    return h.new_empty(h.shape), g.new_empty(h.shape)


@opaque(_result)
def _hgrn_forward(x: Tensor, g: Tensor) -> Tensor:
    x, g, h = x.contiguous(), g.contiguous(), _result(x, g)
    if team := team_for(x, g):
        relay(x, g, h, team)
    else:
        _scan(x, g, h)
    return h


@opaque(_gradients)
def _hgrn_backward(g: Tensor, h: Tensor, dh: Tensor) -> tuple[Tensor, Tensor]:
    dx, dg = _gradients(g, h, dh)
    _scan(dh.contiguous(), g.contiguous(), dx, h.contiguous(), dg)
    return dx, dg


class _Hgrn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, g: Tensor) -> Tensor:
        h = _hgrn_forward(x, g)
        ctx.save_for_backward(g, h)
        return h

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dh: Tensor) -> tuple[Tensor, Tensor]:
        g, h = ctx.saved_tensors
        return _hgrn_backward(g, h, dh)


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
    if torch.is_grad_enabled() and (x.requires_grad or g.requires_grad):
        return _Hgrn.apply(x, g.contiguous())
    return _hgrn_forward(x, g)
