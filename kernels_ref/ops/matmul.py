import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from kernels_ref.checks import checked
from kernels_ref.library import opaque
from kernels_ref.ops._activation import ACTIVATIONS
from kernels_ref.ops._epilogue_backward import epilogue_backward
from kernels_ref.ops._gemm import checked_pair, product


def _result(a: Tensor, b: Tensor, *_: Any) -> Tensor:
    return a.new_empty(a.shape[0], b.shape[1])


@opaque(_result)
def _matmul(
    a: Tensor, b: Tensor, bias: Tensor | None, activation: str | None, counts: str
) -> Tensor:
    out = _result(a, b)
    product(a[None], b[None], out[None], bias, activation, counts=counts)
    return out


@opaque(lambda a, b, *_: (_result(a, b), _result(a, b)))
def _matmul_and_z(
    a: Tensor, b: Tensor, bias: Tensor | None, activation: str
) -> tuple[Tensor, Tensor]:
    """Also the values before the activation, for its backward."""
    out, z = _result(a, b), _result(a, b)
    product(a[None], b[None], out[None], bias, activation, z[None])
    return out, z


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None, activation: str | None
    ) -> Tensor:
        if activation:
            out, z = _matmul_and_z(a, b, bias, activation)
        else:
            out, z = _matmul(a, b, bias, None, "m"), None
        ctx.activation = activation
        ctx.save_for_backward(a, b, z, bias)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b, z, bias = ctx.saved_tensors
        for_a, for_b, for_bias, _ = ctx.needs_input_grad
        if ctx.activation or for_bias:
            dz, dbias = epilogue_backward(grad, z, bias if for_bias else None, ctx.activation)
            grad = dz if ctx.activation else grad
        return (
            _matmul(grad, b.mT, None, None, "m") if for_a else None,
            _matmul(a.mT, grad, None, None, "k") if for_b else None,
            dbias if for_bias else None,
            None,
        )


def matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """activation(a @ b + bias) for `a` (..., K), `b` (K, N) and `bias` (N,), with a backward.

    `activation` is None, "gelu" (the tanh form) or "leaky_relu" (slope 0.01). Sums are in float32.
    Operands may have any strides. One is read in place if its rows, or its columns, are
    contiguous and start on multiples of 16 bytes. Otherwise it is copied first.
    """
    a, b = checked_pair("matmul", a, b, differentiable=True)
    if a.ndim < 1 or b.ndim != 2 or a.shape[-1] != b.shape[0]:
        raise ValueError(
            f"matmul takes a (..., K) and b (K, N), not {tuple(a.shape)} and {tuple(b.shape)}"
        )
    if bias is not None:
        checked("matmul", bias, "bias", differentiable=True)
        if bias.shape != b.shape[1:] or bias.device != a.device:
            raise ValueError(
                f"matmul takes a bias of shape ({b.shape[1]},) on {a.device}, "
                f"not {tuple(bias.shape)} on {bias.device}"
            )
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation is None, 'gelu' or 'leaky_relu', not {activation!r}")
    rows = a if a.ndim == 2 else a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
    learning = torch.is_grad_enabled() and any(
        x is not None and x.requires_grad for x in (a, b, bias)
    )
    given = rows, b, bias, activation
    out = _Matmul.apply(*given) if learning else _matmul(*given, "m")
    return out if a.ndim == 2 else out.view(*a.shape[:-1], b.shape[1])
