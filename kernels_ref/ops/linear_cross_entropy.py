"""The last linear layer and its loss, a chunk of tokens at a time: the logits never all exist."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from kernels_ref.checks import checked
from kernels_ref.library import opaque
from kernels_ref.ops._cross_entropy import add_losses, checked_target, count_kept
from kernels_ref.ops._gemm import product
from kernels_ref.rows.cross_entropy import CrossEntropy
from kernels_ref.rows.host import run

IGNORE_INDEX = -100
LEAST_CHUNK = 2048  # tokens; with fewer, the trips over the weight's gradient outweigh the products
BLOCK = tl.constexpr(2048)


def chunk_tokens(hidden: int) -> int:
    """Twice `hidden` tokens have 16-bit logits of the same bytes as the float32 `dw`."""
    return LEAST_CHUNK * max(2 * hidden // LEAST_CHUNK, 1)


def _results(
    x: Tensor, weight: Tensor, target: Tensor, want_dx: bool, want_dw: bool
) -> list[Tensor]:
    """The loss, the count of tokens kept, and the summed loss's gradients, or empty tensors."""
    dx = x.new_empty(x.shape if want_dx else 0)
    dw = x.new_empty(weight.shape if want_dw else 0, dtype=torch.float32)
    return [x.new_empty(()), dw.new_empty(1), dx, dw]


@opaque(_results)
def _linear_cross_entropy(
    x: Tensor, weight: Tensor, target: Tensor, want_dx: bool, want_dw: bool
) -> list[Tensor]:
    loss, kept, dx, dw = results = _results(x, weight, target, want_dx, want_dw)
    losses, pairs = kept.new_empty(len(x)), kept.new_empty(len(x), 2)
    count_kept(target, len(weight), IGNORE_INDEX, kept)
    chunk, classes = chunk_tokens(x.shape[1]), len(weight)
    # Spare classes align the rows of the logits, which both later products would otherwise copy.
    room = x.new_empty(1, min(chunk, len(x)), classes + -classes % 64)
    for start in range(0, len(x), chunk):
        rows = slice(start, start + chunk)
        tokens, padded = x[None, rows], room[:, : len(x) - start]
        product(tokens, weight.T[None], padded)
        logits = padded[0, :, :classes]
        extras = losses[rows], pairs[rows], target[rows], IGNORE_INDEX, None
        run(CrossEntropy, logits if want_dx or want_dw else None, (logits,), *extras)
        if want_dx:
            product(logits[None], weight[None], dx[None, rows])
        if want_dw:
            product(logits.T[None], tokens, dw[None], counts="k", add=start > 0)
    if len(x) == 0:
        dw.zero_()
    add_losses(losses, kept, loss)
    return results


@triton.jit(do_not_specialize=["size"])
def _mean_kernel(
    sums_ptr: tl.tensor, out_ptr: tl.tensor, upstream_ptr: tl.tensor, kept_ptr: tl.tensor,
    size: tl.int64,
) -> None:  # fmt: skip
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    factor = tl.load(upstream_ptr) / tl.maximum(tl.load(kept_ptr), 1)
    if tl.program_id(0) < size // BLOCK:  # with no mask, loads are whole vectors
        tl.store(out_ptr + places, tl.load(sums_ptr + places) * factor)
    else:
        inside = places < size
        tl.store(out_ptr + places, tl.load(sums_ptr + places, inside) * factor, inside)


def _like(sums: Tensor, upstream: Tensor, kept: Tensor) -> Tensor:
    return upstream.new_empty(sums.shape)


@opaque(_like)
def _gradient_of_mean(sums: Tensor, upstream: Tensor, kept: Tensor) -> Tensor:
    out, size = _like(sums, upstream, kept), sums.numel()
    _mean_kernel[(triton.cdiv(size, BLOCK.value),)](sums, out, upstream, kept, size)
    return out


class _LinearCrossEntropy(torch.autograd.Function):
    """The forward pass keeps the gradients of the summed loss. The mean's divisor is applied last,
    with the factor from above, because a probability divided by it would underflow float16."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, target: Tensor, want_dx: bool, want_dw: bool
    ) -> Tensor:
        ctx.wanted = want_dx, want_dw
        loss, *saved = _linear_cross_entropy(x, weight, target, *ctx.wanted)
        ctx.save_for_backward(*saved)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        kept, *sums = ctx.saved_tensors
        grads = [
            _gradient_of_mean(s, upstream, kept) if wanted else None
            for s, wanted in zip(sums, ctx.wanted, strict=True)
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
    rows = x.reshape(target.shape[0], x.shape[-1])
    if torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad):
        return _LinearCrossEntropy.apply(
            rows, weight, target, x.requires_grad, weight.requires_grad
        )
    return _linear_cross_entropy(rows, weight, target, False, False)[0]
