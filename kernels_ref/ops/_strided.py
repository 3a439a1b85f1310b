"""Reading a tensor of any strides where it lies."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor


class Axes(NamedTuple):
    """Dimensions that several tensors share, innermost first."""

    sizes: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]  # for each tensor


def paired(op: str, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, torch.dtype]:
    """Views of one shape, and the dtype of `a * b`, in which a lone number has no say."""
    if a.device != b.device:
        raise ValueError(f"{op} needs a and b on one device, not {a.device} and {b.device}")
    if (a.ndim == 0) == (b.ndim == 0):
        dtype = torch.promote_types(a.dtype, b.dtype)
    else:
        dtype = a.dtype if a.ndim else b.dtype
    if a.shape != b.shape:
        a, b = torch.broadcast_tensors(a, b)
    return a, b, dtype


def merged(shape: Sequence[int], *strides: Sequence[int]) -> Axes:
    """The fewest axes, but at least two, that visit the same elements in the same order."""
    sizes: list[int] = []
    steps: list[Sequence[int]] = []
    for size, *step in zip(*map(reversed, (shape, *strides)), strict=True):
        if sizes and step == [sizes[-1] * inner for inner in steps[-1]]:
            sizes[-1] *= size
        elif size != 1:
            sizes.append(size)
            steps.append(step)
    missing = max(2 - len(sizes), 0)
    steps += [[0] * len(strides)] * missing
    return Axes((*sizes, *[1] * missing), tuple(zip(*steps, strict=True)))


@lru_cache(maxsize=256)
def in_memory_order(shape: Sequence[int], *strides: Sequence[int]) -> Axes:
    """`merged`, for work that may go in any order: the shortest strides come innermost."""
    dims = sorted(zip(shape, *strides, strict=True), key=lambda dim: -max(dim[1:]))
    return merged(*zip(*dims, strict=True)) if dims else merged(shape, *strides)


def vector(*lengths: int) -> int:
    """How many elements, up to 16 bytes of the narrowest dtype, divide all of these."""
    return math.gcd(8, *lengths)


def index_type(*tensors: Tensor) -> tl.dtype:
    """32 bits where they do, with room for tiles that hang over the end."""
    most = max(max(x.numel(), x.untyped_storage().nbytes() // x.itemsize) for x in tensors)
    return tl.int32 if most < 2**31 - 2**24 else tl.int64


@triton.jit
def multiple(n: tl.tensor, OF: tl.constexpr) -> tl.tensor:
    """The same number. Triton by itself notices only multiples of 16, and wide loads need less."""
    return n // OF * OF


@triton.jit
def offset(index: tl.tensor, sizes: tl.tuple, strides: tl.tuple, OF: tl.constexpr) -> tl.tensor:
    """Where item `index` of these axes lies. The outermost size is not needed, so leave it out."""
    total = 0
    for axis in tl.static_range(len(sizes)):
        total += (index % sizes[axis]).to(tl.int64) * multiple(strides[axis], OF)
        index //= sizes[axis]
    return total + index.to(tl.int64) * multiple(strides[len(sizes)], OF)
