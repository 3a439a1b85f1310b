"""Warps, blocks and clusters: the places where threads meet, and what a block owns."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

from grader.kit.threads.hazards import Hazard, sentence
from grader.kit.threads.memory import Shared
from grader.kit.threads.order import Event, Past
from grader.kit.threads.sites import Site
from grader.kit.threads.trace import WARP, WORD_BYTES, WarpAccess
from grader.kit.threads.transactions import TransactionBarrier

if TYPE_CHECKING:
    from grader.kit.threads.thread import Thread

SHARED_BYTES = 227 * 1024  # the most that an H100 gives one block


class Meeting:
    """One use of a shuffle or barrier. It is complete when the whole team has come."""

    def __init__(self, what: str, team: list[Thread]) -> None:
        self.what, self.team = what, team
        self.brought: dict[Thread, Any] = {}
        self.past: Past = 0
        self.waiting: list[Thread] = []

    @property
    def complete(self) -> bool:
        return len(self.brought) == len(self.team)

    def arrive(self, thread: Thread, value: Any = None, past: Past = 0) -> None:
        self.brought[thread] = value
        self.past |= past
        if self.complete:
            thread._launch.ready.extend(self.waiting)

    def wait(self, thread: Thread, site: Site) -> None:
        queue = thread._launch.ready if self.complete else self.waiting
        queue.append(thread)  # the last to come takes its turn too, so threads stay in order
        thread._sleep(self, site)
        thread._past |= self.past


class Team:
    def __init__(self) -> None:
        self.threads: list[Thread] = []
        self._meetings: dict[object, Meeting] = {}

    def meeting(self, what: str, key: object) -> Meeting:
        if key not in self._meetings:
            self._meetings[key] = Meeting(what, self.threads)
        return self._meetings[key]


class Warp(Team):
    def __init__(self) -> None:
        super().__init__()
        self.accesses: dict[object, WarpAccess] = {}


class Cluster(Team):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []


class Block(Team):
    def __init__(self, number: int, threads: int, cluster: Cluster) -> None:
        super().__init__()
        self.number, self.cluster = number, cluster
        self.warps = [Warp() for _ in range(threads // WARP)]
        self.begun: Past = 0  # each thread's first stretch
        self.words = 0
        self._arrays: dict[str, Shared] = {}
        self._barriers: dict[str, TransactionBarrier] = {}
        self._visits: list[tuple[Event, str]] = []

    def peer(self, rank: int) -> Block:
        if not 0 <= operator.index(rank) < len(self.cluster.blocks):
            last = len(self.cluster.blocks) - 1
            raise IndexError(f"There is no rank {rank}: this cluster has ranks 0 to {last}.")
        return self.cluster.blocks[rank]

    def array(self, name: str, shape: tuple[int, ...]) -> Shared:
        if name not in self._arrays:
            if not isinstance(name, str) or min(shape, default=0) < 1:
                raise ValueError('Give a name and positive sizes, as in me.shared("slots", 4).')
            if (self.words + math.prod(shape)) * WORD_BYTES > SHARED_BYTES:
                raise ValueError(f"A block has at most {SHARED_BYTES:,} bytes of shared memory.")
            self.words += math.prod(shape)
            self._arrays[name] = Shared(name, shape, self)
        if (array := self._arrays[name]).shape != shape:
            raise ValueError(f"`{name}` has shape {array.shape} already, so it cannot be {shape}.")
        return array

    def barrier(self, name: str) -> TransactionBarrier:
        if name not in self._barriers:
            self._barriers[name] = TransactionBarrier(name, self)
        return self._barriers[name]

    def owned(self, thing: str) -> str:
        return f"block {self.number}'s {thing}" if self.threads[0].blocks > 1 else thing

    def visit(self, event: Event, what: str) -> None:
        """An access that this block's own threads do not make, so it may not find them alive."""
        self._visits.append((event, what))
        if not event.thread._past & self.begun:
            self._absent(event, what, "may not have started yet")

    def check_exit(self) -> None:
        """Shared memory lasts until the last of the block's threads has ended."""
        past = 0
        for thread in self.threads:
            past |= thread._past
        for event, what in self._visits:
            if not event.within(past):
                self._absent(
                    event, what, "may have ended by then: none of its threads waits for it"
                )
                return

    def _absent(self, event: Event, what: str, why: str) -> None:
        launch = event.thread._launch
        if launch.first("absent_peer"):
            detail = f"{sentence(event.told(what))}, but block {self.number} {why}."
            cast = {"may be absent": self.threads, event.verb: [event.thread]}
            launch.report(Hazard("absent_peer", detail, event.site, cast))
