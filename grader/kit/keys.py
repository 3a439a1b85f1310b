"""Keys for a top-k in registers. A run is a tuple of RUN keys."""

import math
from typing import NamedTuple

import cutlass
from cutlass import Float32, Int32, Int64, cute

from grader.kit.rows import VECTOR_BYTES

RUN = 8
NOTHING = -(2**31)  # the order of padding: it loses even to -inf


class Key(NamedTuple):
    order: Int32  # compares as the value does
    column: Int32


Run = tuple[Key, ...]


def _flipped(bits: Int32) -> Int32:
    """Turns the negative floats over, so that all compare as signed integers. Its own inverse."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


def in_order(a: Key, b: Key) -> tuple[Key, Key]:
    """The key with the larger value, then the other: one comparison and no branch."""
    keep = a.order >= b.order

    def either(yes: Key, no: Key) -> Key:
        return Key(*(Int32(cutlass.select_(keep, y, n)) for y, n in zip(yes, no, strict=True)))

    return either(a, b), either(b, a)


def shuffled(run: Run, distance: int) -> Run:
    """Lane i gets the run of lane i ^ distance."""
    return tuple(Key(*(cute.arch.shuffle_sync_bfly(n, distance) for n in key)) for key in run)


def runs_for(x: cute.Tensor, team: int) -> int:
    """How many runs each member of the team is dealt."""
    return -(x.shape[1] // -(RUN * team))


def load_run(x: cute.Tensor, row: Int32, member: Int32, team: int, turn: int | Int32) -> Run:
    """The keys of this thread's next RUN elements, in no order. Padding loses to every value."""
    width, dtype = x.shape[1], x.element_type
    if x.stride[0] != width:
        raise TypeError("load_run takes a contiguous tensor")
    length = math.gcd(width, VECTOR_BYTES * 8 // dtype.width)
    whole = width % (RUN * team) == 0
    keys = []
    for vector in range(RUN // length):
        column = Int32((turn * (RUN // length) + vector) * team + member) * length
        start = x.iterator + Int64(row) * width
        start += column if whole else cutlass.min(column, width - length)
        aligned = length * dtype.width // 8
        pointer = cute.make_ptr(dtype, start.toint(), start.memspace, assumed_align=aligned)
        values = cute.make_tensor(pointer, cute.make_layout(length)).load().to(Float32)
        for n in range(length):
            order = _flipped(values[n].bitcast(Int32))
            if not whole:
                order = Int32(cutlass.select_(column < width, order, Int32(NOTHING)))
            keys.append(Key(order, column + n))
    return tuple(keys)


def store_run(values: cute.Tensor, indices: cute.Tensor, row: Int32, run: Run) -> None:
    """The run's first keys, as many as a row of `values` has room for."""
    k = values.shape[1]
    if len(run) != RUN or k > RUN:
        raise TypeError(f"store_run takes a run of {RUN} keys, and stores at most that many")
    floats = [_flipped(key.order).bitcast(Float32) for key in run]
    for out, found in ((values, floats), (indices, [key.column for key in run])):
        dtype = out.element_type
        held = cute.make_rmem_tensor(k, dtype)
        for n in range(k):
            held[n] = found[n].to(dtype)
        start, aligned = out.iterator + Int64(row) * k, math.gcd(k * dtype.width // 8, VECTOR_BYTES)
        pointer = cute.make_ptr(dtype, start.toint(), start.memspace, assumed_align=aligned)
        cute.make_tensor(pointer, cute.make_layout(k)).store(held.load())
