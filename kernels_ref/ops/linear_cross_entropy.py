"""The last linear layer and its loss, a chunk of tokens at a time: the logits never all exist."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

import kernels_ref
from kernels_ref.checks import checked
from kernels_ref.ops._cross_entropy import checked_target, count_kept, loss_and_grad

IGNORE_INDEX = -100
LEAST_CHUNK = 2048  # tokens; with fewer, the trips over the weight's gradient outweigh the products


class _LinearCrossEntropy(torch.autograd.Function):
    """The forward pass keeps the gradients of the summed loss. The mean's divisor is applied last,
    with the factor from above, because a probability divided by it would underflow float16."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, target: Tensor, want_dx: bool, want_dw: bool
    ) -> Tensor:
        kept = count_kept(target, len(weight), IGNORE_INDEX)
        losses = x.new_empty(len(x), dtype=torch.float32)
        dx = x.new_empty(x.shape) if want_dx else None
        dw = weight.new_zeros(weight.shape, dtype=torch.float32) if want_dw else None
        chunk = max(LEAST_CHUNK, x.shape[1])
        for start in range(0, len(x), chunk):
            rows = slice(start, start + chunk)
            logits = kernels_ref.matmul(x[rows], weight.T)
            grad = logits if want_dx or want_dw else None
            loss_and_grad(logits, target[rows], IGNORE_INDEX, losses[rows], grad)
            if dx is not None:
                dx[rows] = kernels_ref.matmul(logits, weight)
            if dw is not None:
                dw += kernels_ref.matmul(logits.T, x[rows])
            del logits, grad  # before the next chunk's are made
        ctx.save_for_backward(dx, dw, kept)
        ctx.dtype = x.dtype
        return (losses.sum() / kept).to(x.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        *sums, kept = ctx.saved_tensors
        factor = (upstream / kept.clamp(min=1)).view(1)  # with a dimension, it promotes to float32
        grads = [
            None if s is None else torch.mul(s, factor, out=torch.empty_like(s, dtype=ctx.dtype))
            for s in sums
        ]
        return *grads, None, None, None


def linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    """The mean loss of the logits `x @ weight.T`. Targets of -100 are ignored.

    `x` is (..., hidden), `weight` is (classes, hidden), and `target` has the leading shape of `x`.
    """
    op = "linear_cross_entropy"
    x = checked(op, x, differentiable=True)
    weight = checked(op, weight, "weight", differentiable=True)
    if x.ndim == 0 or weight.ndim != 2 or x.shape[-1] != weight.shape[1] or not len(weight):
        raise ValueError(
            f"{op} takes x of (..., hidden) and weight of (classes, hidden), "
            f"not {tuple(x.shape)} and {tuple(weight.shape)}"
        )
    if (x.dtype, x.device) != (weight.dtype, weight.device):
        raise ValueError(
            f"{op}: x is {x.dtype} on {x.device}, and weight is {weight.dtype} on {weight.device}"
        )
    target = checked_target(op, target, x)
    wanted = [tensor.requires_grad and torch.is_grad_enabled() for tensor in (x, weight)]
    return _LinearCrossEntropy.apply(x.reshape(len(target), x.shape[-1]), weight, target, *wanted)
