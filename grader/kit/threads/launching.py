"""Builds the teams of a launch, runs them, and gives the verdict."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from grader.kit.threads.deadlock import deadlock
from grader.kit.threads.scheduler import Launch
from grader.kit.threads.teams import Block, Cluster
from grader.kit.threads.thread import Thread
from grader.kit.threads.trace import WARP, Trace

MAX_BLOCK, MAX_CLUSTER, MAX_THREADS = 1024, 16, 8192

_recordings: list[list[Launch]] = []


def launch(
    kernel: Callable[..., Any],
    *arguments: Any,
    threads: int = WARP,
    blocks: int = 1,
    cluster: int = 1,
    seed: int | None = None,
) -> Trace:
    """Call `kernel(me, *arguments)` once in each thread. Raises a `Hazard` if there is one.

    Threads run in turn, each until it has to wait. With a `seed` they are interleaved at random.
    """
    _check_sizes(*map(operator.index, (threads, blocks, cluster)))
    run = Launch(Trace(threads, blocks), seed)
    for recorded in _recordings:
        recorded.append(run)
    heard: set[int] = set()
    for first in range(0, blocks, cluster):
        team = _cluster(run, range(first, first + cluster), lambda me: kernel(me, *arguments))
        run.ready.extend(team.threads)
        try:
            run.run()
            _conclude(run, team)
            heard.update(thread._heard for thread in team.threads)
        finally:
            for thread in team.threads:
                thread._greenlet.throw()  # frees the stacks of those that never ended
    if failure := run.failure():
        raise failure
    run.trace.count_accesses()
    _count_heard(run.trace, heard)
    return run.trace


@contextlib.contextmanager
def recording() -> Iterator[list[Launch]]:
    """Collects the launches that are made inside it."""
    _recordings.append([])
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def _check_sizes(threads: int, blocks: int, cluster: int) -> None:
    if threads % WARP or not WARP <= threads <= MAX_BLOCK:
        raise ValueError(f"threads must be a multiple of 32 up to {MAX_BLOCK:,}, not {threads}.")
    if not 1 <= cluster <= MAX_CLUSTER:
        raise ValueError(f"A cluster has 1 to {MAX_CLUSTER} blocks, not {cluster}.")
    if blocks < 1 or blocks % cluster:
        raise ValueError(f"blocks must be a positive multiple of {cluster}, not {blocks}.")
    if threads * blocks > MAX_THREADS:
        raise ValueError(f"The model runs up to {MAX_THREADS:,} threads, not {threads * blocks:,}.")


def _cluster(run: Launch, numbers: range, work: Callable[[Thread], Any]) -> Cluster:
    cluster = Cluster()
    for number in numbers:
        block = Block(number, run.trace.threads, cluster)
        cluster.blocks.append(block)
        for index in range(run.trace.threads):
            thread = Thread(run, block, index, len(numbers), work)
            block.begun |= thread._past
            for team in (thread._warp, block, cluster):
                team.threads.append(thread)
    return cluster


def _conclude(run: Launch, cluster: Cluster) -> None:
    if all(thread._ended for thread in cluster.threads):
        for block in cluster.blocks:
            block.check_exit()
    elif all(thread._ended or thread._asleep for thread in cluster.threads):
        run.report(deadlock(cluster.threads))
    counts = run.trace.counts
    for thread in cluster.threads:
        run.trace.results.append(thread._result)
        counts |= thread._counts
    counts["shared_words"] = max(counts["shared_words"], *(b.words for b in cluster.blocks))


def _count_heard(trace: Trace, heard: set[int]) -> None:
    block = (1 << trace.threads) - 1
    starts = range(0, trace.threads * trace.blocks, trace.threads)
    trace.counts["threads_heard"] = min(mask.bit_count() for mask in heard)
    trace.counts["blocks_heard"] = min(sum(bool(m >> at & block) for at in starts) for m in heard)
