"""Runs each thread as a greenlet until it has to wait, and keeps what is found on the way."""

from __future__ import annotations

import itertools
import random
from collections import deque
from typing import TYPE_CHECKING

from greenlet import getcurrent

from grader.kit.threads.hazards import KINDS, Hazard
from grader.kit.threads.trace import Trace

if TYPE_CHECKING:
    from grader.kit.threads.thread import Thread


def current() -> Thread:
    if (thread := getattr(getcurrent(), "model_thread", None)) is None:
        raise RuntimeError("Only a kernel's threads can do this. The host has `array.tolist()`.")
    return thread


class Launch:
    def __init__(self, trace: Trace, seed: int | None) -> None:
        self.trace = trace
        self.stretches = itertools.count()
        self.ready: deque[Thread] = deque()
        self.dice = None if seed is None else random.Random(seed)
        self.hazards: dict[str, Hazard] = {}
        self.error: Exception | None = None

    def first(self, kind: str) -> bool:
        return kind not in self.hazards

    def report(self, hazard: Hazard) -> None:
        """The launch goes on, since what is found first may be the effect of something else."""
        self.hazards.setdefault(hazard.kind, hazard)

    def run(self) -> None:
        while self.ready:
            if self.dice:
                self.ready.rotate(self.dice.randrange(len(self.ready)))
            self.ready.popleft()._greenlet.switch()

    def failure(self) -> Exception | None:
        return next((self.hazards[kind] for kind in KINDS if kind in self.hazards), self.error)
