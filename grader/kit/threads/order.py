"""Happens-before order.

A thread's life is cut into stretches, each ending where it signals to others. Every stretch of a
launch has a number, and a `Past` is the set of those that are sure to be over, as an integer's
bits. Synchronising passes pasts on. Nothing here depends on which thread happened to run first.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from grader.kit.threads.hazards import names
from grader.kit.threads.sites import Site, quote

if TYPE_CHECKING:
    from grader.kit.threads.thread import Thread

Past = int


class Event(NamedTuple):
    thread: Thread
    verb: str
    site: Site
    stretch: int
    barriers: int  # that the thread had passed
    heard: int  # the threads whose values could have reached it, as bits

    def within(self, past: Past) -> bool:
        return bool(past >> self.stretch & 1)

    def told(self, what: str) -> str:
        return f"{names([self.thread])} {self.verb} {what} at {quote(self.site)}"
