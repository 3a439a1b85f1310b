"""Lesson 16's exercises on the thread model."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from grader import budgets
from grader.cases import Arguments, Case, Draw
from grader.exercise import Budget, Exercise, Lookalike
from grader.kit.threads import Thread, launch
from grader.mistakes import Mistake

Answer = Callable[..., Any]
OPS: dict[str, tuple[Answer, float]] = {
    "add": (operator.add, 0),
    "max": (max, -math.inf),
    "min": (min, math.inf),
}

OWN_OP = Mistake(
    "own_op",
    "A merge other than a sum comes out wrong",
    "Merge with `op`, not with `+`. A lane with nothing to bring must bring `neutral`, not 0.",
)
HALF_A_WARP = Mistake(
    "half_a_warp",
    "The two halves of the warp never meet",
    "Each step doubles what a lane knows, and 32 lanes take five doublings.",
)
OWN_WARP = Mistake(
    "own_warp",
    "Each warp gets only its own result",
    "A shuffle stops at the edge of the warp. The warps' results have to go through the slots.",
)


def numbers(draw: Draw, op: str, *shape: int) -> Any:
    """Whole, so that no order rounds them. They are negative for a maximum, where 0 would win."""
    values = draw.randint(*shape, low=1, high=10_000)
    return (-values if op == "max" else values).tolist()


def team(warps: int, op: str, rows: int | None = None) -> Case:
    def make(draw: Draw) -> Arguments:
        return {"values": numbers(draw, op, *([rows] if rows else []), 32 * warps), "op": op}

    several = f"{rows} row{'s' * (rows > 1)}, " if rows else ""
    label = f"{several}{warps} warp{'s' * (warps > 1)}, with {op}"
    return Case(label, make, trap=None if op == "add" else OWN_OP)


def merged(values: list[int], op: str, size: int | None = None) -> list[int]:
    """For each thread, the merge of its own group of `size` threads."""
    size = size or len(values)
    groups = [values[at : at + size] for at in range(0, len(values), size)]
    return [total for group in groups for total in [reduce(OPS[op][0], group)] * size]


def one_warp(answer: Answer, values: list[int], op: str) -> list[Any]:
    return launch(lambda me: answer(me, values[me.lane], OPS[op][0])).results


def one_block(answer: Answer, values: list[int], op: str) -> list[Any]:
    def kernel(me: Thread) -> Any:
        return answer(me, values[me.thread], *OPS[op], me.shared("slots", me.warps))

    return launch(kernel, threads=len(values)).results


def many_rows(answer: Answer, values: list[list[int]], op: str) -> list[Any]:
    def kernel(me: Thread) -> Any:
        return answer(me, (row[me.thread] for row in values), *OPS[op])

    return launch(kernel, threads=len(values[0])).results


warp_merge = Exercise(
    "warp_merge",
    "python",
    spec=merged,
    driver=one_warp,
    cases=[team(1, "add"), team(1, "max")],
    metered=team(1, "add"),
    lookalikes=[Lookalike(HALF_A_WARP, lambda values, op: merged(values, op, 16))],
    budgets=[
        budgets.counted(
            "shuffles", 5, "Pass on all that you have learnt so far, not just your own value."
        ),
        budgets.counted("shared_words", 0, "The lanes of one warp need no memory to talk."),
        budgets.heard("threads", 32),
    ],
    hints=[
        "Eight lanes took the distances 1, 2 and 4. Which do 32 lanes take?",
        "Your partner is `me.lane ^ distance`. In each step, offer it `value`, and merge what "
        "comes back into `value` with `op`. No lane sits out, so there is no `if`.",
    ],
)

block_merge = Exercise(
    "block_merge",
    "python",
    spec=merged,
    driver=one_block,
    cases=[team(2, "add"), team(3, "max")],
    metered=team(4, "add"),
    lookalikes=[Lookalike(OWN_WARP, lambda values, op: merged(values, op, 32))],
    budgets=[
        budgets.counted(
            "barriers", 1, "Let every warp finish the job for itself, and none need wait again."
        ),
        budgets.counted("shared_words", 4, "Merge within the warp first, and use only `slots`."),
        budgets.heard("threads", 128),
    ],
    hints=[
        "Follow the figure from top to bottom: `warp_merge`, a write by one lane of each warp, the "
        "barrier, a read, and `warp_merge` again.",
        "After the barrier, lane `i` of every warp takes `slots[i]` if `i < me.warps`, and "
        "otherwise `neutral`. Keep the barrier and both butterflies outside any `if`.",
    ],
    points=3,
)

block_merge_rows = Exercise(
    "block_merge_rows",
    "python",
    spec=lambda values, op: [[reduce(OPS[op][0], row) for row in values]] * len(values[0]),
    driver=many_rows,
    cases=[team(2, "add", rows=2), team(2, "max", rows=3)],
    metered=team(2, "add", rows=6),
    budgets=[
        Budget(
            "barriers",
            "barriers for each row",
            lambda seen, arguments: seen.counts.get("barriers", 0) / len(arguments["values"]),
            1,
            "The barrier inside the next row's `block_merge` can do the work of the extra one, if "
            "that row leaves this row's slots alone.",
        ),
        Budget(
            "shared_words",
            "words of shared memory for each warp",
            lambda seen, given: seen.counts.get("shared_words", 0) * 32 / len(given["values"][0]),
            2,
            "A loop may have any number of rows, so they cannot all have new slots. How many "
            "barriers later is a set free again?",
        ),
        budgets.heard("threads", 64),
    ],
    hints=[
        "A thread that has passed the barrier of row 1 knows that every thread has reached it. "
        "What have they all finished doing with the slots of row 0?",
        "Make two arrays with different names. Even rows use one, and odd rows the other.",
    ],
    points=3,
)
