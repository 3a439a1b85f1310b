"""A share that waits in registers as it was in memory, two 16-bit elements to a register."""

from collections.abc import Callable
from typing import NamedTuple

import cutlass
from cutlass import Boolean, Float32, Int32, cute

from grader.kit.rows import row_vectors, store_if
from grader.kit.rows_columns import as_matrix


class Packed(NamedTuple):
    vectors: list[cute.TensorSSA]
    has_last: Boolean | None  # whether the last vector is part of the row; None: in every thread


def load_packed(x: cute.Tensor, row: Int32, member: Int32, team: int) -> Packed:
    """The elements that `load_share` would load."""
    vectors = row_vectors(x, row)
    count = vectors.shape[1]
    places = [first + member for first in range(0, count, team)]
    has_last = None
    if count % team:
        has_last, places[-1] = places[-1] < count, cutlass.min(places[-1], count - 1)
    return Packed([vectors[None, place].load() for place in places], has_last)


def load_packed_weights(weight: cute.Tensor, x: cute.Tensor, member: Int32, team: int) -> Packed:
    return load_packed(as_matrix(weight, x), Int32(0), member, team)


def _as_if_new(vector: cute.TensorSSA) -> cute.TensorSSA:
    """The same bits. A compiler that knew so would keep the floats of an earlier `unpack`."""
    bits = cute.size(vector.shape) * vector.dtype.width
    if vector.dtype.width == 32 or bits < 32:
        return vector
    words, copies = vector.bitcast(Int32), cute.make_rmem_tensor(bits // 32, Int32)
    for n in range(bits // 32):
        copies[n] = cute.arch.inline_ptx(
            "mov.b32 {$w0}, {$r0};", write_only_types=[Int32], read_only_args=[words[n]]
        )
    return copies.load().bitcast(vector.dtype)


def unpack(packed: Packed) -> cute.TensorSSA:
    """As a Float32 share, padded with 0. Every call does the work again."""
    floats = [_as_if_new(vector).to(Float32) for vector in packed.vectors]
    if packed.has_last is not None:
        present = cute.full(floats[-1].shape, packed.has_last, Boolean)
        floats[-1] = cute.where(present, floats[-1], cute.full_like(floats[-1], 0.0))
    share = cute.make_rmem_tensor((cute.size(floats[0].shape), len(floats)), Float32)
    for turn, vector in enumerate(floats):
        share[None, turn].store(vector)
    return share.load()


def store_formula(
    out: cute.Tensor,
    row: Int32,
    member: Int32,
    team: int,
    formula: Callable[..., cute.TensorSSA],
    *shares: Packed,
) -> None:
    """Store `formula` of the unpacked shares. Only a vector of each is unpacked at a time."""
    targets = row_vectors(out, row)
    count = targets.shape[1]
    for turn, first in enumerate(range(0, count, team)):
        result = formula(*(_as_if_new(share.vectors[turn]).to(Float32) for share in shares))
        wanted = first + team <= count or first + member < count
        store_if(wanted, targets[None, first + member], result.to(out.element_type))
