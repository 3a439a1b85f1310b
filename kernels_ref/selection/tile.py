"""A thread's share of a tile. What lies past the end of the segment is loaded as -inf.

Member m has vectors m, m + threads, ... of the tile, so a run of large elements is spread over the
team. The loads are PTX: the compiler would move conversions into an `if`, and wait there for each.
"""

from typing import NamedTuple

import cutlass
from cutlass import Float32, Int16, Int32, Int64, Uint64, cute

from kernels_ref.rows.access import eviction_policy
from kernels_ref.selection import team
from kernels_ref.selection.bar import INFINITY, either
from kernels_ref.selection.plan import Plan

# An input of up to this many bytes is read quickest if it evicts itself from L2, because the old
# contents then need not be written back. A larger one loses more bandwidth than that saves.
SMALL_INPUT = 192 << 20


def policy_for(x: cute.Tensor) -> Int64:
    return eviction_policy(cute.size(x) < SMALL_INPUT * 8 // x.element_type.width)


class Segment(NamedTuple):
    first: cute.Pointer
    length: Int32
    policy: Int64  # for L2

    def steps(self, plan: Plan) -> Int32:
        return (self.length + plan.tile - 1) // plan.tile if plan.streams else 1

    def start(self, step: Int32, plan: Plan) -> Int32:
        """The first tile, then the rest from the end back: a sorted row shows its best early."""
        return either(step > 0, self.steps(plan) - step, 0) * plan.tile


def column_of(element: Int32 | int, start: Int32, plan: Plan) -> Int32:
    vector = team.member(plan) + element // plan.vector * plan.threads
    return start + vector * plan.vector + element % plan.vector


def load_vector(
    first: cute.Pointer, offset: int, left: Int32, length: int, policy: Int64
) -> list[Float32]:
    """`length` elements, which is one or 16 bytes' worth, from `offset` if that is under `left`."""
    dtype, bits = first.dtype, length * first.dtype.width
    padding = INFINITY[dtype] | 1 << dtype.width - 1
    padding |= padding << 32 - dtype.width
    words = [f"{{$w{i}}}" for i in range(max(bits // 32, 1))]
    source = f"[{{$r0}} + {offset * dtype.width // 8}]"
    load = f"u{bits} {words[0]}, {source}"  # other warps share its sectors, so cache it as usual
    if length > 1:
        load = f"L1::no_allocate.L2::cache_hint.v4.b32 {{{', '.join(words)}}}, {source}, {{$r2}}"
    loaded = cute.arch.inline_ptx(
        f"{{ .reg .pred p; setp.gt.s32 p, {{$r1}}, {offset};"
        + "".join(f" mov.b32 {word}, {padding};" for word in words)
        + f" @p ld.global.{load}; }}",
        write_only_types=[Int32] * len(words),
        read_only_args=[first.toint(), left, policy],
    )
    pieces = list(loaded) if length > 1 else [loaded]
    if dtype.width == 16:
        pieces = [Int16(word >> shift) for word in pieces for shift in (0, 16)][:length]
    return [piece.bitcast(dtype).to(Float32) for piece in pieces]


def load_share(segment: Segment, start: Int32, plan: Plan) -> list[Float32]:
    column = column_of(0, start, plan)
    first, left = segment.first + column, segment.length - column
    offsets = range(0, plan.tile, plan.vector * plan.threads)
    return [
        value
        for offset in offsets
        for value in load_vector(first, offset, left, plan.vector, segment.policy)
    ]


def present(start: Int32, length: Int32, plan: Plan) -> Uint64:
    """A bit for each element of the share that is not padding."""
    stride = plan.vector * plan.threads
    vectors = (length - column_of(0, start, plan) + stride - 1) // stride
    return (Uint64(1) << Uint64(cutlass.min(vectors * plan.vector, plan.per_thread))) - 1
