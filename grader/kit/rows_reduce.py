"""Lesson 16's reductions, finished, for the lessons that build on them.

A value is a Float32 or a tuple of them, and `op` merges two values. Every thread of the block must
make the call, and every thread gets the result.
"""

from collections.abc import Callable
from typing import TypeAlias

from cutlass import Float32, Int32, cute

from grader.kit.rows_team import shared_floats

Value: TypeAlias = Float32 | tuple[Float32, ...]
Op = Callable[[Value, Value], Value]


def _parts(value: Value) -> tuple[Float32, ...]:
    return value if isinstance(value, tuple) else (value,)


def _value(parts: list[Float32]) -> Value:
    return tuple(parts) if len(parts) > 1 else parts[0]


def warp_reduce(value: Value, op: Op, lanes: int = 32) -> Value:
    """A butterfly within each group of `lanes` neighbours, a power of two."""
    while lanes := lanes // 2:
        value = op(value, _value([cute.arch.shuffle_sync_bfly(p, lanes) for p in _parts(value)]))
    return value


def reduce_slots(slots: cute.Tensor, op: Op) -> Value:
    """Merge the rows of a tensor in shared memory. They number a power of two, at most 32."""
    senders, floats = slots.shape
    sender = cute.arch.lane_idx() & (senders - 1)
    return warp_reduce(_value([slots[sender, n] for n in range(floats)]), op, senders)


@cute.jit
def _lane_0_writes(slots: cute.Tensor, warp: Int32, column: int, part: Float32) -> None:
    if cute.arch.lane_idx() == 0:
        slots[warp, column] = part


def block_reduce(value: Value, op: Op, threads: int) -> Value:
    parts = _parts(warp_reduce(value, op))
    slots = shared_floats(threads // 32, len(parts))
    for column, part in enumerate(parts):
        _lane_0_writes(slots, cute.arch.thread_idx()[0] // 32, column, part)
    cute.arch.sync_threads()
    return reduce_slots(slots, op)
