"""A product's epilogue in Triton: the bias and the activation, and the activation's slope."""

import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.gpu import can_overlap
from kernels_ref.ops._overlap import wait_for_previous

ACTIVATIONS = (None, "gelu", "leaky_relu")
FINISHED = 512  # elements of a split product, by each program
LEAK = tl.constexpr(0.01)
GELU_SCALE = tl.constexpr(1.5957691216057308)  # 2 sqrt(2 / pi), as (1 + tanh u) / 2 = sigmoid 2u
GELU_CUBIC = tl.constexpr(0.044715)
LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _gate(z: tl.tensor) -> tl.tensor:
    linear: tl.constexpr = -LOG2_E * GELU_SCALE
    return 1 / (1 + tl.exp2(z * (linear + linear * GELU_CUBIC * z * z)))


@triton.jit
def slope(z: tl.tensor, ACTIVATION: tl.constexpr) -> tl.tensor:
    if ACTIVATION == "gelu":
        gate = _gate(z)
        result = gate + gate * (1 - gate) * z * GELU_SCALE * (1 + 3 * GELU_CUBIC * z * z)
    else:
        result = tl.where(z > 0, 1.0, LEAK)
    return result


@triton.jit
def finish(
    z: tl.tensor, bias_ptr: tl.tensor, columns: tl.tensor, N: tl.tensor, out_ptr: tl.tensor,
    z_ptr: tl.tensor, places: tl.tensor, inside: tl.tensor, add: tl.tensor,
    ACTIVATION: tl.constexpr,
) -> None:  # fmt: skip
    if bias_ptr is not None:
        z += tl.load(bias_ptr + columns, mask=columns < N).to(tl.float32)
    if z_ptr is not None:
        tl.store(z_ptr + places, z, mask=inside)
    if ACTIVATION == "gelu":
        z = z * _gate(z)
    elif ACTIVATION == "leaky_relu":
        z = tl.where(z > 0, z, LEAK * z)
    if add:
        z += tl.load(out_ptr + places, mask=inside).to(tl.float32)
    tl.store(out_ptr + places, z, mask=inside)


@triton.jit(do_not_specialize=["splits", "size", "N"])
def _finish_splits_kernel(
    partials_ptr: tl.tensor, bias_ptr: tl.tensor, out_ptr: tl.tensor, z_ptr: tl.tensor,
    splits: tl.tensor, size: tl.tensor, N: tl.tensor, add: tl.tensor, ACTIVATION: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    within, matrix = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1)
    partials_ptr += matrix * splits * size + within
    z = tl.zeros((BLOCK,), tl.float32)
    wait_for_previous()
    for first in range(0, splits, 8):
        for split in tl.static_range(8):  # so that 8 loads are in flight
            wanted = (within < size) & (first + split < splits)
            z += tl.load(partials_ptr + (first + split) * size, mask=wanted, other=0)
    places = matrix * size + within
    finish(z, bias_ptr, within % N, N, out_ptr, z_ptr, places, within < size, add, ACTIVATION)


def finish_splits(
    partials: Tensor, splits: int, bias: Tensor | None, out: Tensor, z: Tensor | None,
    activation: str | None, add: bool,
) -> None:  # fmt: skip
    """The epilogue of a product whose K was split. Only a small output's ever is."""
    batch, m, n = out.shape
    _finish_splits_kernel[triton.cdiv(m * n, FINISHED), batch](
        partials, bias, out, z, splits, m * n, n, add, activation, FINISHED,
        launch_pdl=can_overlap(out.get_device()),
    )  # fmt: skip
