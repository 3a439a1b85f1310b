"""Find a bar that at least k elements reach, and that few enough pass.

A bar is an integer key. Keys order as the floats do, and neighbouring floats are one apart, so a
bisection ends. Both zeros are 0, and every NaN is one more than infinity. Only maxima are turned
into keys: elements stay floats, and the bar comes to them.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import cutlass
from cutlass import BFloat16, Boolean, Constexpr, Float16, Float32, Int16, Int32, Uint64, cute

from kernels_ref.selection import team
from kernels_ref.selection.plan import Plan

Dtype = type[cutlass.Numeric]
Reader = Callable[[], list[Float32]]  # of a thread's values, from registers or shared memory
INFINITY = {Float32: 0x7F80_0000, Float16: 0x7C00, BFloat16: 0x7F80}


def either(condition: Boolean, yes: Int32 | int, no: Int32 | int) -> Int32:
    return Int32(cutlass.select_(condition, Int32(yes), Int32(no)))


def key_of(value: Float32, dtype: Dtype) -> Int32:
    bits = Int32(value.to(dtype).bitcast(Int32 if dtype.width == 32 else Int16))
    size = bits & ((1 << dtype.width - 1) - 1)
    return either(size > INFINITY[dtype], INFINITY[dtype] + 1, either(bits < 0, -size, size))


def value_of(key: Int32, dtype: Dtype) -> Float32:
    bits = either(key < 0, -key | -(1 << dtype.width - 1), key)
    return (bits if dtype.width == 32 else Int16(bits)).bitcast(dtype).to(Float32)


class Tally(NamedTuple):
    """Which of this thread's elements pass, and how many do in earlier threads and in the team."""

    mask: Uint64
    before: Int32
    total: Int32


def passing(values: list[Float32], bar: Int32, dtype: Dtype) -> Uint64:
    """A bit for each value above the bar. `gtu` is also true of a NaN on either side."""
    words, limit = [Int32(0), Int32(0)], value_of(bar, dtype)
    for i, value in enumerate(values):
        words[i // 32] = cute.arch.inline_ptx(
            "{ .reg .pred p; setp.gtu.f32 p, {$r0}, {$r1}; mov.b32 {$w0}, {$r2};"
            f" @p or.b32 {{$w0}}, {{$r2}}, {1 << i % 32}; }}",
            write_only_types=[Int32],
            read_only_args=[value, limit, words[i // 32]],
            has_side_effects=False,
        )
    low, high = (Uint64(cutlass.Uint32(either(bar > INFINITY[dtype], 0, w))) for w in words)
    return high << 32 | low


def tally(mask: Uint64, slots: cute.Tensor, plan: Plan) -> Tally:
    return Tally(mask, *team.scan(Int32(cute.arch.popc(mask)), slots, plan))


def middle(low: Int32, high: Int32) -> Int32:
    return (low & high) + ((low ^ high) >> 1)  # `low + high` could overflow


@cute.jit
def bisect(
    measure: Callable[[Int32], Tally],
    bar: Int32,
    low: Int32,
    high: Int32,
    k: Int32,
    most: Int32,
    plan: Constexpr,
) -> tuple[Int32, Tally]:
    """A bar that k reach and at most `most` pass, and its tally. Tries `bar` first.

    At least k reach `low`, and fewer than k pass `high`. A team that has finished may go round
    again with its neighbours, and finds the same.
    """
    found, searching = Tally(Uint64(0), Int32(0), Int32(0)), Boolean(True)
    while searching:
        found = measure(bar)
        low = either(found.total < k, low, bar + Int32(found.total > most))
        high = either(found.total > most, high, bar)
        searching = team.anybody((low != bar) | (high != bar), plan)
        bar = middle(low, high)
    return bar, found


def find_bar(
    read: Reader,
    floor: Int32,
    k: Int32,
    most: Int32,
    slots: cute.Tensor,
    dtype: Dtype,
    plan: Plan,
) -> tuple[Int32, Tally]:
    """Bisect over all the team's values, from a first try that is nearly always good enough.

    A bar that the maxima of k groups reach is reached by k elements, and seldom by many more.
    `floor` is known to be reached too.
    """
    values, largest = read(), partial(reduce, partial(cute.arch.fmax, nan=True))
    maxima = [key_of(largest(values[g :: plan.groups]), dtype) for g in range(plan.groups)]
    low, high = team.extremes(reduce(cutlass.min, maxima), reduce(cutlass.max, maxima), slots, plan)
    low = cutlass.max(low, floor)

    def among_maxima(bar: Int32) -> Tally:
        return Tally(Uint64(0), Int32(0), team.count(maxima[0] > bar, plan))

    def among_values(bar: Int32) -> Tally:
        return tally(passing(read(), bar, dtype), slots, plan)

    if plan.groups == 1:
        low, _ = bisect(among_maxima, middle(low, high), low, high, k, k + (k + 7) // 8, plan)
    return bisect(among_values, low, low, high, k, most, plan)
