"""What can go wrong, and how it is put into words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from grader.kit.threads.sites import Site

if TYPE_CHECKING:
    from grader.kit.threads.thread import Thread

# Causes come before their effects: of several hazards in a launch, the earliest here is raised.
KINDS = (
    "out_of_bounds",
    "barrier_setup",
    "barrier_count",
    "barrier_phase",
    "deadlock",
    "absent_peer",
    "thread_race",
    "unwritten_read",
)


class Hazard(Exception):
    """`cast` says which threads play which part. `site` is the line most worth a look."""

    def __init__(
        self, kind: str, detail: str, site: Site, cast: Mapping[str, Sequence[Thread]]
    ) -> None:
        super().__init__(detail)
        self.kind, self.detail, self.site, self.cast = kind, detail, site, cast

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the scheduler's frames."""
        return [f"Hazard ({self.kind}): {self.detail}"]


def names(threads: Iterable[Thread]) -> str:
    """As in "threads 0–31 and 40 of blocks 0–3"."""
    ordered = sorted(threads, key=lambda thread: thread.number)
    blocks_with: dict[str, list[int]] = {}
    for block, members in groupby(ordered, lambda thread: thread.block):
        blocks_with.setdefault(_spans("thread", [m.thread for m in members]), []).append(block)
    if ordered[0].blocks == 1:
        return next(iter(blocks_with))
    return _few([f"{who} of {_spans('block', blocks)}" for who, blocks in blocks_with.items()])


def _spans(noun: str, numbers: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    spans = [f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return f"{noun}{'s' * (len(numbers) > 1)} {_few(spans)}"


def _few(items: list[str]) -> str:
    *others, last = items if len(items) <= 4 else [*items[:3], "…", items[-1]]
    return f"{', '.join(others)} and {last}" if others else last


def sentence(text: str) -> str:
    return text[0].upper() + text[1:]
