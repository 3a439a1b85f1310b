from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from kernels_ref.checks import checked

POSITIONS = 1024


@triton.jit
def _kernel(
    inputs: tl.tuple,
    strides: tl.tuple,
    outputs: tl.tuple,
    height: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    """(a, b) to (out,), or (a, b, grad) to (grad_a, grad_b)."""
    program, across = tl.program_id(0), (width - 1) // COLS + 1
    rows = (program // across).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = (program % across).to(tl.int64) * COLS + tl.arange(0, COLS)[None, :]
    mask, offsets = (rows < height) & (cols < width), rows * width + cols
    a = tl.load(inputs[0] + rows * strides[0] + cols * strides[1], mask).to(tl.float32)
    b = tl.load(inputs[1] + rows * strides[2] + cols * strides[3], mask).to(tl.float32)
    if len(inputs) == 2:
        tl.store(outputs[0] + offsets, a * tl.sigmoid(a) * b, mask)
    else:
        grad = tl.load(inputs[2] + rows * strides[4] + cols * strides[5], mask).to(tl.float32)
        s = tl.sigmoid(a)
        tl.store(outputs[0] + offsets, s * (1 + a * (1 - s)) * b * grad, mask)
        tl.store(outputs[1] + offsets, a * s * grad, mask)


def _launch(inputs: tuple[Tensor, ...], *dtypes: torch.dtype) -> tuple[Tensor, ...]:
    """Rows keep their strides, so the two halves of one projection are read where they lie."""
    first = inputs[0]
    outputs = tuple(first.new_empty(first.shape, dtype=dtype) for dtype in dtypes)
    if first.numel():
        width = first.numel() if all(x.is_contiguous() for x in inputs) else first.shape[-1]
        height = first.numel() // width
        matrices = tuple(x.reshape(height, width) for x in inputs)
        strides = tuple(stride for x in matrices for stride in x.stride())
        cols = min(triton.next_power_of_2(width), POSITIONS)
        rows = POSITIONS // cols
        programs = triton.cdiv(height, rows) * triton.cdiv(width, cols)
        with torch.cuda.device_of(first):
            _kernel[(programs,)](matrices, strides, outputs, height, width, rows, cols)
    return outputs


class _SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(a, b)
        return _launch((a, b), dtype)[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors
        return *_launch((a, b, grad), a.dtype, b.dtype), None


def swiglu(a: Tensor, b: Tensor) -> Tensor:
    """silu(a) * b, computed in float32. The backward keeps only `a` and `b`."""
    a = checked("swiglu", a, "a", differentiable=True)
    b = checked("swiglu", b, "b", differentiable=True)
    if a.device != b.device:
        raise ValueError(f"swiglu needs a and b on one device, not {a.device} and {b.device}")
    return _SwiGLU.apply(*torch.broadcast_tensors(a, b), torch.result_type(a, b))
