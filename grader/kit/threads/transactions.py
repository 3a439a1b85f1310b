"""A barrier in shared memory that counts arrivals and bytes, phase after phase.

An arrival or a message counts towards the first phase that its thread does not know to be over,
whatever has really happened by then. If that overfills the phase, some schedule goes wrong.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from grader.kit.threads.hazards import Hazard, names, sentence
from grader.kit.threads.order import Event, Past
from grader.kit.threads.scheduler import current
from grader.kit.threads.sites import quote

if TYPE_CHECKING:
    from grader.kit.threads.teams import Block
    from grader.kit.threads.thread import Thread


@dataclass(eq=False)
class Phase:
    barrier: TransactionBarrier
    number: int
    arrivals: list[Event] = field(default_factory=list)
    senders: list[Thread] = field(default_factory=list)
    expected: int = 0
    landed: int = 0
    past: Past = 0
    end: int | None = None  # the stretch that stands for its completion
    waiting: list[Thread] = field(default_factory=list)
    onlookers: list[Event] = field(default_factory=list)  # waits for the phase before

    def __str__(self) -> str:
        return f"phase {self.number} of {self.barrier}"

    def state(self) -> str:
        mail = f" (from {names(set(self.senders))})" if self.senders else ""
        return (
            f"{len(self.arrivals)} of {self.barrier._arrivals} arrivals, and {self.landed} bytes"
            f"{mail} where it expects {self.expected}"
        )


class TransactionBarrier:
    def __init__(self, name: str, block: Block) -> None:
        self.name, self._block = name, block
        self._setup: Event | None = None
        self._arrivals = 0
        self._phases = [Phase(self, 0)]

    def __str__(self) -> str:
        return self._block.owned(f"`{self.name}`")

    def of(self, rank: int) -> TransactionBarrier:
        """The same barrier in a peer. It can be arrived at, but not set up or waited on."""
        return self._block.peer(rank).barrier(self.name)

    def setup(self, arrivals: int) -> None:
        """Each phase will need this many calls of `arrive`."""
        event = self._own("sets up")
        if operator.index(arrivals) < 1:
            raise ValueError(f"A barrier needs at least one arrival, not {arrivals}.")
        if self._setup:
            detail = (
                f"{sentence(self._setup.told(str(self)))}, and so does {names([event.thread])} at "
                f"{quote(event.site)}. One thread should do it, once."
            )
            cast = {"sets it up": [self._setup.thread, event.thread]}
            event.thread._halt(Hazard("barrier_setup", detail, event.site, cast))
        self._setup, self._arrivals = event, arrivals

    def arrive(self, expect_bytes: int = 0) -> None:
        """Count one arrival, after adding to the bytes that this phase waits for."""
        me = current()
        event = me._event("arrives at")
        if operator.index(expect_bytes) < 0:
            raise ValueError(f"A barrier cannot expect {expect_bytes} bytes.")
        phase = self._phase_for(event)
        if me._block is not self._block:
            self._block.visit(event, str(self))
        phase.arrivals.append(event)
        phase.expected += expect_bytes
        self._advance(phase, me._signal(), me)

    def wait(self, phase: int) -> None:
        """Wait until this phase is complete. As on a GPU, only odd or even counts."""
        event = self._own("waits on")
        me, wanted = event.thread, self._phase_for(event)
        me._counts["waits"] += 1
        me._stop()
        following = wanted  # with the other parity, the wait is for a phase that is already over
        if operator.index(phase) % 2 == wanted.number % 2:
            if wanted.end is None:
                wanted.waiting.append(me)
                me._sleep(wanted, event.site)
            me._past |= wanted.past
            following = self._phases[wanted.number + 1]
        following.onlookers.append(event)
        if following.end is not None:
            self._overtaken(event, following)

    def _land(self, event: Event, phase: Phase, size: int, past: Past) -> None:
        phase.senders.append(event.thread)
        phase.landed += size
        self._advance(phase, past, event.thread)

    def _own(self, verb: str) -> Event:
        me = current()
        if me._block is not self._block:
            raise ValueError(f"A thread {verb} only its own block's barrier, not {self}.")
        return me._event(verb)

    def _phase_for(self, event: Event) -> Phase:
        me = event.thread
        if not (self._setup and self._setup.within(me._past)):
            detail = f"{sentence(event.told(str(self)))}, which may not have been set up by then."
            me._halt(Hazard("barrier_setup", detail, event.site, {"comes too early": [me]}))
        return next(p for p in self._phases if p.end is None or not me._past >> p.end & 1)

    def _advance(self, phase: Phase, past: Past, me: Thread) -> None:
        missing = self._arrivals - len(phase.arrivals)
        if missing < 0 or missing == 0 and phase.landed > phase.expected:
            detail = (
                f"{sentence(str(phase))} gets too much: {phase.state()}, counting the arrival at "
                f"{quote(phase.arrivals[-1].site)}. It may open early, or never."
            )
            cast = {"sends": phase.senders, "arrives": [e.thread for e in phase.arrivals]}
            me._halt(Hazard("barrier_count", detail, phase.arrivals[-1].site, cast))
        phase.past |= past
        if missing == 0 and phase.landed == phase.expected:
            phase.end = next(me._launch.stretches)
            phase.past |= 1 << phase.end
            self._phases.append(Phase(self, phase.number + 1))
            me._launch.ready.extend(phase.waiting)
            for wait in phase.onlookers:
                if not wait.within(phase.past):
                    self._overtaken(wait, phase)

    def _overtaken(self, wait: Event, phase: Phase) -> None:
        launch = wait.thread._launch
        if launch.first("barrier_phase"):
            parity = "an even" if phase.number % 2 else "an odd"
            detail = (
                f"{sentence(wait.told(str(self)))} for {parity} phase, while phase {phase.number} "
                f"may be under way. Before phase {phase.number} completes, that wait goes through "
                f"without it. Afterwards, it waits for phase {phase.number + 1}, perhaps for ever."
            )
            launch.report(Hazard("barrier_phase", detail, wait.site, {"waits": [wait.thread]}))
