"""Cross-entropy that makes its gradient in the forward pass, while each row is still in L2."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from kernels_ref.checks import checked
from kernels_ref.ops._cross_entropy import checked_target, count_kept, loss_and_grad


class _CrossEntropy(torch.autograd.Function):
    """The early gradient assumes that 1 will arrive from above. If anything else does, the rows
    are computed again: scaling them would round twice, and lose what float16 had flushed to 0."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, target: Tensor, ignore_index: int, reduction: str, early: bool
    ) -> Tensor:
        kept = count_kept(target, logits.shape[1], ignore_index)
        divisor = kept if reduction == "mean" else None
        losses = logits.new_empty(len(logits), dtype=torch.float32)
        ctx.grad = logits.new_empty(logits.shape) if early else None
        loss_and_grad(logits, target, ignore_index, losses, ctx.grad, divisor)
        ctx.save_for_backward(logits, target, divisor)
        ctx.ignore_index = ignore_index
        loss = losses if reduction == "none" else losses.sum()
        return (loss if divisor is None else loss / divisor).to(logits.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        logits, target, divisor = ctx.saved_tensors
        early, ctx.grad = ctx.grad, None  # autograd may change it, so it is handed out only once
        grad = logits.new_empty(logits.shape) if early is None else early
        loss_and_grad(
            logits, target, ctx.ignore_index, None, grad, divisor, upstream, grad is early
        )
        return grad, None, None, None, None


def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """`logits` is (rows, classes) and `target` is (rows,). `logits` is left as it is."""
    logits = checked("cross_entropy", logits, "logits", differentiable=True)
    if logits.ndim != 2 or logits.shape[1] == 0:
        raise ValueError(
            f"cross_entropy takes logits of (rows, classes), not {tuple(logits.shape)}"
        )
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    target = checked_target("cross_entropy", target, logits)
    if logits.stride(1) != 1:
        logits = logits.contiguous()
    early = logits.requires_grad and torch.is_grad_enabled() and reduction != "none"
    return _CrossEntropy.apply(logits, target, ignore_index, reduction, early)
