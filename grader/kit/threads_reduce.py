"""Lesson 16's reduction on the thread model, finished, for numbers and for tuples of them."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from grader.kit.threads import Thread


def merge_in_block(me: Thread, value: Any, op: Callable[[Any, Any], Any], name: str = "own") -> Any:
    """Every thread gets the block's values merged. A second call needs another `name`."""
    for distance in (1, 2, 4, 8, 16):
        value = op(value, me.shuffle(value, me.lane ^ distance))
    packed = isinstance(value, tuple)
    items = value if packed else (value,)
    slots = me.shared(f"{name} block's slots", me.warps, len(items))
    if me.lane == 0:
        for n, item in enumerate(items):
            slots[me.warp, n] = item
    me.barrier()
    rows = [tuple(slots[warp, n] for n in range(len(items))) for warp in range(me.warps)]
    return reduce(op, rows if packed else [row[0] for row in rows])
