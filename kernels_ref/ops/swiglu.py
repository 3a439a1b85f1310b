import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from kernels_ref.checks import checked
from kernels_ref.library import opaque
from kernels_ref.ops._strided import in_memory_order, multiple, offset, paired, vector
from kernels_ref.rows.plan import power_of_two_from

POSITIONS = 1024
TINY = 2**15  # elements: with fewer, the time is that of one thread's instructions


@triton.jit
def _apply(pointers: tl.tuple, mask: tl.tensor) -> None:
    """(a, b, out), or (a, b, grad, grad_a, grad_b)."""
    a = tl.load(pointers[0], mask).to(tl.float32)
    b = tl.load(pointers[1], mask).to(tl.float32)
    s = 1 / (1 + tl.exp2(a * -1.4426950408889634))  # `tl.exp` spends time on subnormals
    if len(pointers) == 3:
        tl.store(pointers[2], a * s * b, mask)
    else:
        grad = tl.load(pointers[2], mask).to(tl.float32)
        tl.store(pointers[3], s * (1 + a * (1 - s)) * b * grad, mask)
        tl.store(pointers[4], a * s * grad, mask)


@triton.jit(do_not_specialize=["n"])
def _flat_kernel(tensors: tl.tuple, n: tl.tensor, POSITIONS: tl.constexpr) -> None:
    first = tl.program_id(0).to(tl.int64) * POSITIONS
    at = first + tl.arange(0, POSITIONS)
    if first + POSITIONS <= n:  # with no mask, the loads are wide whatever `n` is
        _apply([tensor + at for tensor in tensors], None)
    else:
        _apply([tensor + at for tensor in tensors], at < n)


@triton.jit(do_not_specialize=["height"])
def _strided_kernel(
    views: tl.tuple,
    sizes: tl.tuple,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    """A view is a tensor, its stride along a row, and the strides that lead to a row."""
    program, across = tl.program_id(0), (width - 1) // COLS + 1
    rows = (program // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = (program % across).to(tl.int64) * COLS + tl.arange(0, COLS)[None, :]
    mask = (rows < height) & (cols < multiple(width, VECTOR))
    _apply([v[0] + offset(rows, sizes, v[2], VECTOR) + cols * v[1] for v in views], mask)


def _launch(*tensors: Tensor) -> None:
    first = tensors[0]
    if not (n := first.numel()):
        return
    if all(map(Tensor.is_contiguous, tensors)):
        positions = POSITIONS if n >= TINY else POSITIONS // 4
        _flat_kernel[(-(-n // positions),)](tensors, n, positions)
        return
    (width, *outer), strides = in_memory_order(first.shape, *map(Tensor.stride, tensors))
    views = tuple((x, steps[0], steps[1:]) for x, steps in zip(tensors, strides, strict=True))
    height, cols = math.prod(outer), min(power_of_two_from(width), POSITIONS)
    rows, wide = POSITIONS // cols, vector(width, *(s for steps in strides for s in steps[1:]))
    _strided_kernel[(-(-height // rows) * -(-width // cols),)](
        views, tuple(outer[:-1]), height, width, rows, cols, wide
    )


def _result(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.empty_like(a, dtype=dtype)


def _gradients(a: Tensor, b: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    return torch.empty_like(a), torch.empty_like(a, dtype=b.dtype)


@opaque(_result)
def _swiglu_forward(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    _launch(a, b, out := _result(a, b, dtype))
    return out


@opaque(_gradients)
def _swiglu_backward(a: Tensor, b: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    gradients = _gradients(a, b, grad)
    _launch(a, b, grad, *gradients)
    return gradients


class _SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(a, b)
        return _swiglu_forward(a, b, dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors
        return *_swiglu_backward(a, b, grad), None


def swiglu(a: Tensor, b: Tensor) -> Tensor:
    """silu(a) * b, computed in float32. The backward keeps only `a` and `b`."""
    a = checked("swiglu", a, "a", differentiable=True)
    b = checked("swiglu", b, "b", differentiable=True)
    a, b, dtype = paired("swiglu", a, b)
    if torch.is_grad_enabled() and (a.requires_grad or b.requires_grad):
        return _SwiGLU.apply(a, b, dtype)
    return _swiglu_forward(a, b, dtype)
