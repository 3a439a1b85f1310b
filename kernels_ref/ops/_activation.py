"""The activations of a matrix product's epilogue, and their gradients."""

import torch
import triton
import triton.language as tl
from torch import Tensor

ACTIVATIONS = (None, "gelu", "leaky_relu")
LEAK = tl.constexpr(0.01)
GELU_SCALE = tl.constexpr(1.5957691216057308)  # 2 sqrt(2 / pi), as (1 + tanh u) / 2 = sigmoid 2u
GELU_CUBIC = tl.constexpr(0.044715)
LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _gate(z: tl.tensor) -> tl.tensor:
    linear: tl.constexpr = -LOG2_E * GELU_SCALE
    return 1 / (1 + tl.exp2(z * (linear + linear * GELU_CUBIC * z * z)))


@triton.jit
def activate(z: tl.tensor, ACTIVATION: tl.constexpr) -> tl.tensor:
    if ACTIVATION == "gelu":
        z = z * _gate(z)
    elif ACTIVATION == "leaky_relu":
        z = tl.where(z > 0, z, LEAK * z)
    return z


@triton.jit
def _backward_kernel(
    z_ptr: tl.tensor, grad_ptr: tl.tensor, out_ptr: tl.tensor, n: tl.tensor,
    ACTIVATION: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    z = tl.load(z_ptr + offsets, mask=offsets < n).to(tl.float32)
    grad = tl.load(grad_ptr + offsets, mask=offsets < n).to(tl.float32)
    if ACTIVATION == "gelu":
        gate = _gate(z)
        slope = gate + gate * (1 - gate) * z * GELU_SCALE * (1 + 3 * GELU_CUBIC * z * z)
    else:
        slope = tl.where(z > 0, 1.0, LEAK)
    tl.store(out_ptr + offsets, grad * slope, mask=offsets < n)


def activation_backward(z: Tensor, grad: Tensor, activation: str) -> Tensor:
    """The gradient of the contiguous `z`, given that of activate(z)."""
    out, block = torch.empty_like(z), 2048
    with torch.cuda.device_of(z):
        _backward_kernel[(triton.cdiv(z.numel(), block),)](
            z, grad.contiguous(), out, z.numel(), activation, block
        )
    return out
