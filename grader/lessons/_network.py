"""Grades lesson 18's sorting network, on keys that only its comparisons can tell apart."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from grader.cases import Arguments, Case, Draw
from grader.mistakes import Mistake

RUN, COMPARISONS = 8, 44

NOT_THE_BEST = Mistake(
    "not_the_best",
    "These are not the best eight",
    "Pair the largest of one run with the smallest of the other, and keep each pair's winner. "
    "`sort_bitonic` must keep every key that it is given.",
)
NOT_FALLING = Mistake(
    "not_falling",
    "These are the best eight, but not in falling order",
    "The winners of a merge are only bitonic. So are both halves after a split: sort each again, "
    "and put the winners first.",
)
TOO_MANY = Mistake(
    "comparisons",
    f"The network makes more than {COMPARISONS} comparisons",
    "Call `order` once for a pair, and use both results. A merge drops its losers unsorted, and "
    "its winners are bitonic already.",
)


@dataclass(frozen=True, eq=False)
class Key:
    """Has no `<`, so only `order` can tell two apart."""

    _value: int


def on_opaque_keys(answer: Callable[..., Any], trials: list[list[list[int]]]) -> list[Any]:
    """For each trial: the values returned, how many different keys those are, the comparisons."""

    def attempt(best: list[int], fresh: list[int]) -> tuple[list[int], int, int]:
        calls = itertools.count()

        def order(a: Key, b: Key) -> tuple[Key, Key]:
            next(calls)
            return (a, b) if a._value >= b._value else (b, a)

        keys = list(answer(tuple(map(Key, best)), tuple(map(Key, fresh)), order))
        return [key._value for key in keys], len(set(keys)), next(calls)

    return [attempt(*trial) for trial in trials]


def best_eight(trials: list[list[list[int]]]) -> list[list[int]]:
    return [sorted(best + fresh, reverse=True)[:RUN] for best, fresh in trials]


def verify_network(arguments: Arguments, results: Any) -> Mistake | None:
    trials = arguments["trials"]
    for (best, fresh), want, (got, distinct, _) in zip(
        trials, best_eight(trials), results, strict=True
    ):
        if got != want or distinct != RUN:
            right_keys = sorted(got, reverse=True) == want and distinct == RUN
            mistake = NOT_FALLING if right_keys else NOT_THE_BEST
            return replace(mistake, advice=f"{best} and {fresh} gave {got}. {mistake.advice}")
    return TOO_MANY if any(calls > COMPARISONS for *_, calls in results) else None


def drawn_keys(label: str, trials: int, high: int) -> Case:
    def make(draw: Draw) -> Arguments:
        pairs = draw.randint(trials, 2, RUN, high=high).tolist()
        return {"trials": [[sorted(best, reverse=True), fresh] for best, fresh in pairs]}

    return Case(label, make)


def zeros_and_ones(_: Draw) -> Arguments:
    runs = [[1] * ones + [0] * (RUN - ones) for ones in range(RUN + 1)]
    fresh = [list(bits) for bits in itertools.product((0, 1), repeat=RUN)]
    return {"trials": [list(pair) for pair in itertools.product(runs, fresh)]}
