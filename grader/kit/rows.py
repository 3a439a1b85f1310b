"""A thread's share of a row, for the CuTe DSL lessons.

`team` threads deal a row out among themselves, and `member` is this thread's number in the team.
The row is cut into vectors, and a member takes vectors member, member + team, member + 2 * team...
so neighbouring threads always touch neighbouring memory.

A vector is 16 bytes, the most that a thread loads at once, if the width lets every row start at a
multiple of that. Otherwise it is smaller, down to one element. Tensors are contiguous.
"""

import math

import cutlass
from cutlass import Constexpr, Float32, Int32, Int64, cute

VECTOR_BYTES = 16


def row_vectors(matrix: cute.Tensor, row: Int32) -> cute.Tensor:
    """One row, indexed (element, vector)."""
    width, itemsize = matrix.shape[1], matrix.element_type.width // 8
    if matrix.stride[0] != width:
        raise TypeError("A share is dealt from a contiguous tensor, and this one has a row stride.")
    length = math.gcd(width, VECTOR_BYTES // itemsize)
    start = matrix.iterator + Int64(row) * width
    start = cute.make_ptr(
        matrix.element_type, start.toint(), start.memspace, assumed_align=length * itemsize
    )
    return cute.make_tensor(start, cute.make_layout((length, width // length)))


def _load(
    vectors: cute.Tensor, member: Int32, first: int | Int32, team: int, padding: float
) -> cute.TensorSSA:
    """Vector `first + member`. Past the end, a thread loads the last one and discards it, because
    a branch here would make it wait for one load before it starts the next."""
    count = vectors.shape[1]
    if isinstance(first, int) and first + team > count:
        loaded = vectors[None, cutlass.min(first + member, count - 1)].load().to(Float32)
        present = cute.full(loaded.shape, first + member < count, cutlass.Boolean)
        return cute.where(present, loaded, cute.full_like(loaded, padding))
    return vectors[None, first + member].load().to(Float32)


@cute.jit
def sum_share(x: cute.Tensor, row: Int32, member: Int32, team: Constexpr) -> Float32:
    """The sum of this thread's share. It keeps nothing else, so the row may have any width."""
    vectors = row_vectors(x, row)
    rounds, left_over = divmod(vectors.shape[1], team)
    total = Float32(0)
    for turn in cutlass.range(rounds, unroll=8):
        total += _load(vectors, member, turn * team, team, 0.0).reduce(cute.ReductionOp.ADD, 0.0, 0)
    if cutlass.const_expr(left_over > 0):
        last = _load(vectors, member, rounds * team, team, 0.0)
        total += last.reduce(cute.ReductionOp.ADD, 0.0, 0)
    return total


def load_share(
    x: cute.Tensor, row: Int32, member: Int32, team: int, padding: float
) -> cute.TensorSSA:
    """This thread's share as Float32, in registers. Where the row has run out, it is `padding`."""
    vectors = row_vectors(x, row)
    length, count = vectors.shape
    firsts = range(0, count, team)
    share = cute.make_rmem_tensor((length, len(firsts)), Float32)
    for turn, first in enumerate(firsts):
        share[None, turn].store(_load(vectors, member, first, team, float(padding)))
    return share.load()


@cute.jit
def store_if(wanted: cutlass.Boolean, target: cute.Tensor, values: cute.TensorSSA) -> None:
    if wanted:
        target.store(values)


def store_share(
    out: cute.Tensor, row: Int32, member: Int32, team: int, values: cute.TensorSSA
) -> None:
    """Round `values` to the dtype of `out`, and put them where `load_share` would find them."""
    vectors = row_vectors(out, row)
    length, count = vectors.shape
    firsts = range(0, count, team)
    if not isinstance(values, cute.TensorSSA) or cute.size(values.shape) != length * len(firsts):
        raise TypeError("store_share takes a whole share, as load_share returns for the same team")
    share = cute.make_rmem_tensor((length, len(firsts)), out.element_type)
    share.store(values.to(out.element_type))
    for turn, first in enumerate(firsts):
        wanted = first + team <= count or first + member < count
        store_if(wanted, vectors[None, first + member], share[None, turn].load())
