"""The `me` that a kernel is called with: who a thread is, and all that it can do."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable
from typing import Any, NoReturn

from greenlet import greenlet

from grader.kit.threads.hazards import Hazard
from grader.kit.threads.memory import Index, Shared
from grader.kit.threads.order import Event, Past
from grader.kit.threads.scheduler import Launch
from grader.kit.threads.sites import Site, here
from grader.kit.threads.teams import Block, Meeting
from grader.kit.threads.trace import WARP, WORD_BYTES, Message, WarpAccess
from grader.kit.threads.transactions import Phase, TransactionBarrier

MAX_STEPS = 10_000  # accesses, shuffles and barriers in one thread's life


class Thread:
    def __init__(
        self, launch: Launch, block: Block, thread: int, peers: int, work: Callable[[Thread], Any]
    ) -> None:
        self.thread, self.threads = thread, launch.trace.threads
        self.lane, self.warp, self.warps = thread % WARP, thread // WARP, self.threads // WARP
        self.block, self.blocks = block.number, launch.trace.blocks
        self.rank, self.ranks, self.cluster = block.number % peers, peers, block.number // peers
        self.number = self.block * self.threads + thread

        self._launch, self._block, self._warp = launch, block, block.warps[self.warp]
        self._stretch = next(launch.stretches)
        self._past: Past = 1 << self._stretch
        self._heard = 1 << self.number
        self._counts: Counter[str] = Counter()
        self._turns: Counter[Site] = Counter()  # accesses at each site since the last stop
        self._steps = self._stops = self._shuffles = 0
        self._arrived_at: Meeting | None = None
        self._asleep: tuple[Meeting | Phase, Site] | None = None
        self._ended = False
        self._result: Any = None
        self._work = work
        self._greenlet: Any = greenlet(self._live)
        self._greenlet.model_thread = self

    def __repr__(self) -> str:
        return f"thread {self.thread} of block {self.block}"

    def shuffle(self, value: Any, lane: int) -> Any:
        """Offer `value` to the warp, and get what `lane` offered. A tuple costs one per item."""
        event = self._event("shuffles from")
        if not 0 <= operator.index(lane) < WARP:
            detail = f"Lanes go from 0 to 31, but {event.told(f'lane {lane}')}."
            self._halt(Hazard("out_of_bounds", detail, event.site, {"out of bounds": [self]}))
        items = value if isinstance(value, tuple) else (value,)
        if not all(isinstance(item, str) or hasattr(item, "__float__") for item in items):
            raise TypeError(f"A shuffle moves a number or a tuple of them, not {value!r:.60}.")
        meeting = self._warp.meeting("shuffle", self._shuffles)
        meeting.arrive(self, (value, self._heard))
        meeting.wait(self, event.site)
        source = self._warp.threads[lane]
        got, heard = meeting.brought[source]
        self._heard |= heard
        message = Message("shuffle", self._shuffles, source.number, self.number, got)
        self._launch.trace.messages.append(message)
        self._shuffles += 1
        self._counts["shuffles"] += len(items)
        return got

    def shared(self, name: str, *shape: int) -> Shared:
        """This block's array of that name. It starts unwritten."""
        return self._block.array(name, shape)

    def barrier(self) -> None:
        """Wait until every thread of the block has reached this very call."""
        site = self._event("waits at").site
        meeting = self._block.meeting("barrier", (self._counts["barriers"], site))
        self._counts["barriers"] += 1
        self._stop()
        meeting.arrive(self, past=self._signal())
        meeting.wait(self, site)

    def cluster_arrive(self) -> None:
        """The first half of a cluster barrier. It does not wait."""
        self._event("arrives at")
        if self._arrived_at:
            raise RuntimeError("Call cluster_wait before arriving at the cluster barrier again.")
        self._arrived_at = self._cluster_meeting()
        self._arrived_at.arrive(self, past=self._signal())

    def cluster_wait(self) -> None:
        """The second half: wait until every thread of the cluster has arrived."""
        self._cluster_meeting().wait(self, self._event("waits at").site)
        self._arrived_at = None
        self._counts["cluster_barriers"] += 1
        self._stop()

    def cluster_barrier(self) -> None:
        self.cluster_arrive()
        self.cluster_wait()

    def transaction_barrier(self, name: str) -> TransactionBarrier:
        """This block's barrier of that name. One thread has to set it up."""
        return self._block.barrier(name)

    def send(
        self, value: Any, *, to: int, into: Shared, at: Index, barrier: TransactionBarrier
    ) -> None:
        """Post 1, 2 or 4 numbers to `into[at]` and on, in the block of rank `to`, and count
        their bytes on that block's `barrier`. Only a wait there shows that they have landed."""
        values = value if isinstance(value, tuple) else (value,)
        if len(values) not in (1, 2, 4):
            raise ValueError(f"A message holds 1, 2 or 4 numbers, not {len(values)}.")
        if self.ranks == 1:
            raise ValueError("Messages need a cluster of at least two blocks.")
        event = self._event("sends to")._replace(stretch=next(self._launch.stretches))
        into, barrier = into.of(to), barrier.of(to)
        word = into._word(at, event, len(values))
        if word % len(values):
            raise ValueError(f"{len(values)} words must start at a multiple of {len(values)}.")
        phase = barrier._phase_for(event)
        into._block.visit(event, into._address(word))
        for offset, item in enumerate(values):
            into._write(word + offset, item, event, self._past)
        self._launch.trace.counts["messages"] += 1
        past = self._signal() | 1 << event.stretch
        barrier._land(event, phase, WORD_BYTES * len(values), past)

    # The rest is for the model's other files.

    def _live(self) -> None:
        try:
            self._result = self._work(self)
            self._ended = True
        except Exception as error:
            self._launch.error = self._launch.error or error

    def _cluster_meeting(self) -> Meeting:
        return self._block.cluster.meeting("cluster barrier", self._counts["cluster_barriers"])

    def _event(self, verb: str) -> Event:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise RuntimeError(f"A thread may take {MAX_STEPS:,} steps. Does this loop ever end?")
        if self._launch.dice and self._launch.dice.random() < 0.5:
            self._launch.ready.append(self)
            self._greenlet.parent.switch()
        return Event(self, verb, here(), self._stretch, self._counts["barriers"], self._heard)

    def _signal(self) -> Past:
        """All that has happened so far, for others to learn. A new stretch begins."""
        past, self._stretch = self._past, next(self._launch.stretches)
        self._past |= 1 << self._stretch
        return past

    def _stop(self) -> None:
        self._stops += 1
        self._turns.clear()

    def _sleep(self, on: Meeting | Phase, site: Site) -> None:
        self._asleep = on, site
        self._greenlet.parent.switch()
        self._asleep = None

    def _halt(self, hazard: Hazard) -> NoReturn:
        self._launch.report(hazard)
        while True:
            self._greenlet.parent.switch()

    def _join_access(self, array: str, shared: bool, event: Event, word: int) -> None:
        """The lanes' n-th accesses at one site are one access by the warp."""
        turn = self._turns[event.site]
        self._turns[event.site] = turn + 1
        key = self._stops, array, event.site, turn
        if (access := self._warp.accesses.get(key)) is None:
            access = self._warp.accesses[key] = WarpAccess(array, shared, event.verb, event.site)
            self._launch.trace.accesses.append(access)
        access.words[self.lane] = word
