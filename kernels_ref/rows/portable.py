"""The path for a GPU without clusters: the same ops and arguments, run by plain Triton kernels."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import triton
from torch import Tensor

from kernels_ref.rows import cross_entropy, norm, softmax
from kernels_ref.rows.op import RowOp
from kernels_ref.rows.portable_kernels import (
    column_sums_kernel,
    exponential_kernel,
    norm_gradient_kernel,
    norm_kernel,
    softmax_gradient_kernel,
)

STEPS = {3 << 17: (2, 1024), 1 << 16: (4, 512), 0: (64, 64)}  # least width: rows and columns


def count_kept(target: Tensor, kept: Tensor, classes: int, ignore_index: int) -> None:
    counts = target != ignore_index
    stray = counts & ((target < 0) | (target >= classes))
    torch._assert_async(~stray.any(), cross_entropy.STRAY_LABEL)
    kept.copy_(counts.sum())


def total_loss(losses: Tensor, loss: Tensor, divisor: Tensor | None) -> None:
    loss.copy_(losses.sum() if divisor is None else losses.sum() / divisor)


ALONG_BATCH: dict[type[RowOp], Callable[..., None]] = {
    cross_entropy.CountKept: count_kept,
    cross_entropy.TotalLoss: total_loss,
}
KERNELS: dict[type[RowOp], Any] = {
    softmax.SoftmaxGradient: softmax_gradient_kernel,
    norm.RmsNorm: norm_kernel,
    norm.LayerNorm: norm_kernel,
    norm.RmsNormGradient: norm_gradient_kernel,
    norm.LayerNormGradient: norm_gradient_kernel,
}


def as_view(given: Any) -> Any:
    return (given, *(0, *given.stride())[-2:]) if isinstance(given, Tensor) else given


def sum_columns(sums: tuple[Tensor, ...], x: Tensor, dy: Tensor, *statistics: Tensor) -> None:
    """The gradients of a norm's weight and bias. Every GPU uses this for rows too long to hold."""
    rows, width = x.shape
    tall, wide = next(step for least, step in STEPS.items() if width >= least)
    column_sums_kernel[(-(-width // wide),)](
        tuple(map(as_view, sums)),
        *(as_view(x), as_view(dy), rows, width, tall, wide),
        *map(as_view, statistics),
    )


def run(op: type[RowOp], count: int, more: int, writes: bool, leader: Tensor, *given: Any) -> None:
    """`given` is `count` inputs, the extras, and `more` tensors."""
    end = len(given) - more
    out, inputs, extras, sums = (
        leader if writes else None,
        given[:count],
        given[count:end],
        given[end:],
    )
    if op.ALONG_BATCH:
        ALONG_BATCH[op](*inputs, *extras)
        return
    (rows, width), views = inputs[0].shape, tuple(map(as_view, inputs))
    names = list(inspect.signature(op).parameters)[2:]  # the kernels name the extras as ops do
    named = dict(zip(names, map(as_view, extras), strict=False))
    block = min(triton.next_power_of_2(width), 4096)
    kernel = KERNELS.get(op, exponential_kernel)
    kernel[(rows,)](as_view(out), *views, width=width, BLOCK=block, **named)
    if kernel is norm_gradient_kernel:
        sum_columns(sums, *inputs[:2], *extras)
