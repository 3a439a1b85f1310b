"""The budgets that several lessons use."""

from typing import Literal

from grader.cases import least_bytes
from grader.exercise import Budget
from grader.kit.threads.trace import COUNTS


def traffic(at_most: float, advice: str) -> Budget:
    return Budget(
        "bytes",
        "bytes loaded and stored, against the least possible",
        lambda seen, arguments: seen.requested_bytes / least_bytes(arguments),
        at_most,
        advice,
        unit="×",
    )


def launches(at_most: int, advice: str) -> Budget:
    return Budget(
        "launches", "kernel launches", lambda seen, _: len(seen.launches), at_most, advice
    )


def sector_use(at_least: float, advice: str) -> Budget:
    return Budget(
        "sectors",
        "share of each 32-byte sector that is used",
        lambda seen, _: 100 * seen.requested_bytes / max(32 * seen.total("sectors"), 1),
        at_least,
        advice,
        unit="%",
        at_least=True,
    )


def tile(at_most: int, advice: str) -> Budget:
    return Budget(
        "tile", "elements in the largest tile", lambda seen, _: seen.most("tile"), at_most, advice
    )


def parallelism(at_least: int, advice: str) -> Budget:
    """Launches run one after another, and each lasts as long as its busiest program."""
    return Budget(
        "parallelism",
        "programs' worth of work done side by side",
        lambda seen, _: seen.requested_bytes / max(seen.total("busiest_bytes"), 1),
        at_least,
        advice,
        at_least=True,
    )


def scratch(at_most: float, advice: str) -> Budget:
    return Budget(
        "memory",
        "peak scratch memory, against the size of the arguments",
        lambda seen, arguments: seen.peak_scratch_bytes / least_bytes(arguments),
        at_most,
        advice,
        unit="×",
    )


def counted(count: str, at_most: int, advice: str) -> Budget:
    """A limit on one of the thread model's counts."""
    return Budget(count, COUNTS[count], lambda seen, _: seen.counts.get(count, 0), at_most, advice)


def heard(team: Literal["threads", "blocks"], at_least: int) -> Budget:
    """Right values that miss this went through Python objects, which a GPU's threads lack."""
    return Budget(
        "heard",
        f"{team} that each thread hears from, its own included",
        lambda seen, _: seen.counts.get(f"{team}_heard", 0),
        at_least,
        "Threads on a GPU share no Python variables. Pass every value through a shuffle, shared "
        "memory or a message.",
        at_least=True,
    )
