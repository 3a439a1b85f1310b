import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from kernels_ref.checks import checked
from kernels_ref.ops._activation import ACTIVATIONS, activate, activation_backward
from kernels_ref.ops._gemm import (
    BAND,
    checked_pair,
    choose_plan,
    destination,
    device_of,
    operand,
    product,
    square,
    store,
)


@triton.jit
def _matmul_kernel(
    a: tl.tensor, A_FLIPPED: tl.constexpr, b: tl.tensor, B_FLIPPED: tl.constexpr,
    out: tl.tensor, DESCRIBED: tl.constexpr, z_out: tl.tensor, bias_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor, ACTIVATION: tl.constexpr,
    ROWS: tl.constexpr, COLS: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    tiles_m, tiles_n = tl.cdiv(M, ROWS), tl.cdiv(N, COLS)
    # Flattened, the pipeline loads the next tile's operands during this tile's epilogue.
    for number in tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True):
        first, within = number // (BAND * tiles_n) * BAND, number % (BAND * tiles_n)
        height = tl.minimum(BAND, tiles_m - first)
        row, col = (first + within % height) * ROWS, within // height * COLS
        total = product(a, 0, row, A_FLIPPED, b, 0, col, B_FLIPPED, K, ROWS, COLS, DEPTH, PRECISION)
        for part in tl.static_range(COLS // ROWS):
            z, left = square(total, part), col + part * ROWS
            if bias_ptr is not None:
                cols = left + tl.arange(0, ROWS)
                z += tl.load(bias_ptr + cols, mask=cols < N).to(tl.float32)[None, :]
            if z_out is not None:
                store(z_out, DESCRIBED, 0, row, left, z, M, N)
            store(out, DESCRIBED, 0, row, left, activate(z, ACTIVATION), M, N)


def _launch(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    z: Tensor | None = None,
) -> Tensor:
    """On matrices. `z`, if given, receives the values before the activation."""
    m, n = a.shape[0], b.shape[1]
    out = a.new_empty(m, n)
    if out.numel() == 0:
        return out
    if a.shape[1] == 0:  # a descriptor cannot be empty, and the epilogue must still run
        a, b = a.new_zeros(m, 1), b.new_zeros(1, n)
    plan = choose_plan(m, n, a)
    tiles = triton.cdiv(m, plan.rows) * triton.cdiv(n, plan.cols)
    with device_of(a):
        _matmul_kernel[plan.persistent_grid(tiles, a)](
            *operand(a[None], plan.rows, plan.depth),
            *operand(b[None], plan.depth, plan.cols),
            *destination(out[None], plan),
            None if z is None else destination(z[None], plan)[0],
            None if bias is None else bias.contiguous(),
            m,
            n,
            a.shape[1],
            activation,
            **plan.options(a),
        )
    return out


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, a: Tensor, b: Tensor, bias: Tensor | None, activation: str | None
    ) -> Tensor:
        z = a.new_empty(a.shape[0], b.shape[1]) if activation else None
        ctx.activation = activation
        ctx.save_for_backward(a, b, z)
        return _launch(a, b, bias, activation, z)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b, z = ctx.saved_tensors
        if ctx.activation:
            grad = activation_backward(z, grad, ctx.activation)
        for_a, for_b, for_bias, _ = ctx.needs_input_grad
        return (
            _launch(grad, b.mT) if for_a else None,
            _launch(a.mT, grad) if for_b else None,
            grad.sum(0, dtype=torch.float32) if for_bias else None,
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
    rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
    learning = torch.is_grad_enabled() and any(
        x is not None and x.requires_grad for x in (a, b, bias)
    )
    out = (
        _Matmul.apply(rows, b, bias, activation) if learning else _launch(rows, b, bias, activation)
    )
    return out.view(*a.shape[:-1], b.shape[1])
