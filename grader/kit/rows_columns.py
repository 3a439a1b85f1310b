"""Shares that line up with `load_share(x, row, member, team, ...)`, whatever the row."""

import math

from cutlass import Float32, Int32, cute

from grader.kit.rows import VECTOR_BYTES, load_share


def _vector_length(x: cute.Tensor) -> int:
    return math.gcd(x.shape[1], VECTOR_BYTES * 8 // x.element_type.width)


def as_share(values: list[Float32 | Int32], shape: int | tuple[int, ...]) -> cute.TensorSSA:
    share = cute.make_rmem_tensor(shape, type(values[0]))
    for n, value in enumerate(values):
        share[n] = value
    return share.load()


def as_matrix(weight: cute.Tensor, x: cute.Tensor) -> cute.Tensor:
    """A 1-D tensor as one row that is dealt out like those of `x`."""
    if weight.element_type != x.element_type:
        raise TypeError("The weights must have the same dtype as x.")
    layout = cute.make_layout((1, x.shape[1]), stride=(x.shape[1], 1))
    return cute.make_tensor(weight.iterator, layout)


def load_weights(weight: cute.Tensor, x: cute.Tensor, member: Int32, team: int) -> cute.TensorSSA:
    return load_share(as_matrix(weight, x), Int32(0), member, team, 0.0)


def share_columns(x: cute.Tensor, member: Int32, team: int) -> cute.TensorSSA:
    """The column of each element of the share. Those of the padding are the width or more."""
    length = _vector_length(x)
    firsts, own = range(0, x.shape[1], length * team), member * length
    columns = [own + (first + n) for first in firsts for n in range(length)]
    return as_share(columns, (length, len(firsts)))


def in_row(x: cute.Tensor, member: Int32, team: int) -> cute.TensorSSA:
    """1.0 for each element of the share that is part of the row, and 0.0 for the padding."""
    length = _vector_length(x)
    count = x.shape[1] // length
    firsts = range(0, count, team)
    flags = [Float32(first + team <= count or first + member < count) for first in firsts]
    return as_share([flag for flag in flags for _ in range(length)], (length, len(firsts)))
