"""What a launch leaves behind: results, counts, and who sent what to whom."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from grader.kit.threads.sites import Site

WARP, BANKS, WORD_BYTES, SECTOR_WORDS = 32, 32, 4, 8

COUNTS = {
    "shuffles": "shuffles by one thread",
    "barriers": "barriers passed by one thread",
    "cluster_barriers": "cluster barriers passed by one thread",
    "waits": "transaction barrier waits by one thread",
    "messages": "messages sent",
    "peer_reads": "reads of a peer's shared memory",
    "peer_writes": "plain writes to a peer's shared memory",
    "shared_words": "words of shared memory in one block",
    "shared_accesses": "warp accesses to shared memory",
    "conflicts": "extra passes caused by bank conflicts",
    "worst_passes": "passes in the slowest warp access",
    "global_words": "words of main memory loaded and stored",
    "sectors": "sectors of main memory loaded and stored",
}


class Message(NamedTuple):
    """A value that one thread got from another. Threads are numbered through the whole launch."""

    way: Literal["shuffle", "shared", "peer"]
    step: int  # how many shuffles the receiver had made before, or how many barriers and waits
    source: int
    target: int
    value: Any
    block: int = 0  # whose shared memory it passed through
    array: str = ""
    word: int = 0


@dataclass
class WarpAccess:
    """One load or store, as made by the lanes of one warp together."""

    array: str
    shared: bool
    verb: str
    site: Site
    words: dict[int, int] = field(default_factory=dict)  # by lane

    @property
    def passes(self) -> int:
        """A bank serves one word at a time, to as many lanes as want that word."""
        return max(Counter(word % BANKS for word in set(self.words.values())).values())

    @property
    def sectors(self) -> int:
        return len({word // SECTOR_WORDS for word in self.words.values()})


@dataclass(repr=False)
class Trace:
    threads: int
    blocks: int
    results: list[Any] = field(default_factory=list)  # what each thread returned
    counts: Counter[str] = field(default_factory=Counter)
    messages: list[Message] = field(default_factory=list)
    accesses: list[WarpAccess] = field(default_factory=list)

    def count_accesses(self) -> None:
        for access in self.accesses:
            if access.shared:
                passes = access.passes
                self.counts["shared_accesses"] += 1
                self.counts["conflicts"] += passes - 1
                self.counts["worst_passes"] = max(self.counts["worst_passes"], passes)
            else:
                self.counts["global_words"] += len(access.words)
                self.counts["sectors"] += access.sectors

    def __repr__(self) -> str:
        return f"Trace({', '.join(f'{name}={n}' for name, n in self.counts.items() if n)})"
