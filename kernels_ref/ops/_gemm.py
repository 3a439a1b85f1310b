"""The one product behind `matmul`, `gram` and `grouped_matmul`: its operands and its kernel."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from kernels_ref import hopper
from kernels_ref.checks import checked
from kernels_ref.gpu import sm_count
from kernels_ref.hopper import products
from kernels_ref.hopper.gemm_plan import Product
from kernels_ref.ops import _gemm_portable
from kernels_ref.ops._activation import finish_splits

ALIGNMENT = 16  # bytes, of what the copy engine reads
LINE = 128  # bytes, of L2. Rows that start on whole lines load faster
_compiled: set[tuple[Any, ...]] = set()


def checked_pair(
    op: str, a: Tensor, b: Tensor, differentiable: bool = False
) -> tuple[Tensor, Tensor]:
    a, b = checked(op, a, "a", differentiable), checked(op, b, "b", differentiable)
    if a.dtype != b.dtype:
        raise TypeError(f"{op} needs one dtype, but a is {a.dtype} and b is {b.dtype}")
    if a.device != b.device:
        raise ValueError(f"{op} needs one device, but a is on {a.device} and b is on {b.device}")
    return a, b


def with_aligned_rows(x: Tensor) -> Tensor:
    """A stack of matrices, copied into padded rows if the copy engine cannot read it in place."""
    (batch, height, width), (step, pitch, unit) = x.shape, x.stride()
    if max(batch, height, width) >= 2**31 - 2**10:
        raise ValueError(f"a product's dimensions are below 2**31 - 1024, not {tuple(x.shape)}")
    padded = width + -width % ((LINE if width > 256 else ALIGNMENT) // x.itemsize)
    # The stride of a dimension of size 1 is arbitrary.
    pitch = pitch if height > 1 else padded
    strides = step if batch > 1 else pitch * height, pitch, 1
    readable = (unit == 1 or width == 1) and pitch >= width and strides[0] > 0
    if readable and ((strides[0] | pitch) * x.itemsize | x.data_ptr()) % ALIGNMENT == 0:
        return x if strides == x.stride() else x.as_strided(x.shape, strides)
    return x.new_empty(batch, height, padded)[..., :width].copy_(x)


def readable(x: Tensor) -> Tensor:
    """As `with_aligned_rows`, but aligned columns will do too."""
    by_column = x.stride(1) < x.stride(2) or x.shape[2] == 1
    return with_aligned_rows(x.mT).mT if by_column else with_aligned_rows(x)


def _dense(vector: Tensor | None) -> Tensor | None:
    if vector is None or (vector.stride(0) == 1 and vector.data_ptr() % ALIGNMENT == 0):
        return vector
    return vector.new_empty(vector.shape).copy_(vector)


def _launch(
    kernel: ModuleType, a: Tensor, b: Tensor, bias: Tensor | None, offsets: Tensor | None,
    out: Tensor, z: Tensor | None, activation: str | None, add: bool, choice: Any,
) -> None:  # fmt: skip
    """With an empty `out`, this compiles and launches nothing."""
    (batch, m, n), (_, splits, *_) = out.shape, choice
    if splits == 1:
        kernel.multiply(a, b, bias, offsets, out, z, activation, add, choice)
    else:
        partials = out.new_empty((batch * splits, m, n), dtype=torch.float32)
        kernel.multiply(a, b, None, None, partials, None, None, False, choice)
        finish_splits(partials, splits, bias, out, z, activation, add)


def product(
    a: Tensor, b: Tensor | None, out: Tensor, bias: Tensor | None = None,
    activation: str | None = None, z: Tensor | None = None, offsets: Tensor | None = None,
    counts: str = "m", add: bool = False,
) -> None:  # fmt: skip
    """out = activation(a @ b + bias), on stacks of matrices. `out` is contiguous.

    With no `b`, it is `a.mT`. If `out` is wider than `b`, the missing columns count as zeros. `z`
    receives the values before the activation. With `offsets`, each matrix of `b` multiplies its
    own rows of `a`. With `add`, the result is added to `out`, which must be float32.

    `counts` says which size is the caller's row count, "m" or "k". The first call compiles every
    kernel that another row count can call for.
    """
    (batch, m, n), k = out.shape, a.shape[2]
    if out.numel() == 0:
        return
    if k == 0:  # a descriptor cannot be empty, and the epilogue must still run
        a, b, offsets, k = a.new_zeros(batch, m, 1), a.new_zeros(batch, 1, n), None, 1
    kind, counts = ("symmetric", "mn") if b is None else ("plain", counts)
    if offsets is not None:
        kind, batch, m = "grouped", len(offsets), -(-m // len(offsets))
    # A tile must start on an aligned address, and a group's may start at any row.
    a = with_aligned_rows(a) if kind == "grouped" else readable(a)
    b, bias, offsets = a.mT if b is None else readable(b), _dense(bias), _dense(offsets)
    kernel: ModuleType = products if hopper.suits(a) else _gemm_portable
    on_lines = (max(a.stride()[1:]) | max(b.stride()[1:])) * a.itemsize % (LINE // 2) == 0
    # Rounded, so that nearly equal sizes share one choice.
    sizes = m + -m % 16, n + -n % 16, k + -k % 16
    problem = Product(kind, batch, *sizes, on_lines, sm_count(a), counts)
    menu = kernel.menu(problem)
    key = menu, a.get_device(), activation, *map(products.kind_of, (a, b, bias, offsets, out, z))
    if key not in _compiled:
        for choice in menu:
            _launch(kernel, a, b, bias, offsets, out[:0, :0], z, activation, add, choice)
        _compiled.add(key)
    _launch(kernel, a, b, bias, offsets, out, z, activation, add, kernel.choose(problem))
