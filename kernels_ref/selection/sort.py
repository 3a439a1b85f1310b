"""A bitonic sort of a team's entries, largest first. It can drop the losers as it goes.

Each member holds a run of neighbouring ranks. So the nearest partners share a thread, the next a
warp, and only the farthest meet in shared memory. Every run falls: a merge starts by pairing one
run with the mirror image of the other, so that a thread's own steps have a fixed direction.
"""

import cutlass
from cutlass import Boolean, Constexpr, Int32, cute

from kernels_ref.rows.plan import WARP
from kernels_ref.selection.bar import either

Entry = tuple[Int32, ...]  # a key, and any words that go with it


def keep(own: Entry, other: Entry, larger: Boolean) -> Entry:
    """The larger or the smaller. On a tie each side keeps its own, so that nothing is lost."""
    key = either(larger, cutlass.max(own[0], other[0]), cutlass.min(own[0], other[0]))
    return key, *(either(key == own[0], *words) for words in zip(own[1:], other[1:], strict=True))


def settled(entries: list[Entry], others: list[Entry], larger: Boolean | bool) -> list[Entry]:
    return [keep(own, other, Boolean(larger)) for own, other in zip(entries, others, strict=True)]


def merged_in_thread(entries: list[Entry]) -> list[Entry]:
    """Sort a bitonic list."""
    if len(entries) == 1:
        return entries
    first, second = entries[: len(entries) // 2], entries[len(entries) // 2 :]
    halves = settled(first, second, True), settled(second, first, False)
    return [entry for half in halves for entry in merged_in_thread(half)]


def best_in_thread(entries: list[Entry], kept: int) -> list[Entry]:
    if len(entries) == 1:
        return entries
    halves = entries[: len(entries) // 2], entries[len(entries) // 2 :]
    first, second = (best_in_thread(half, kept) for half in halves)
    return merged_in_thread(first + second[::-1])[:kept]  # the compiler leaves out the rest


def shuffled(entries: list[Entry], gap: Int32) -> list[Entry]:
    return [tuple(cute.arch.shuffle_sync_bfly(word, gap) for word in entry) for entry in entries]


def posted(entries: list[Entry], gap: Int32, post: cute.Tensor) -> list[Entry]:
    """`shuffled`, between warps. `post` is indexed (member, entry, word)."""
    member, words = cute.arch.thread_idx()[0], range(len(entries[0]))
    cute.arch.barrier(barrier_id=1, number_of_threads=post.shape[0])
    for slot, entry in enumerate(entries):
        for word in words:
            post[member, slot, word] = entry[word]
    cute.arch.barrier(barrier_id=1, number_of_threads=post.shape[0])
    return [tuple(post[member ^ gap, slot, word] for word in words) for slot in range(len(entries))]


@cute.jit
def partners(
    entries: list[Entry], gap: Int32, post: cute.Tensor, members: Constexpr
) -> list[Entry]:
    """The entries of the member whose number differs from this one's in the bits of `gap`."""
    if cutlass.const_expr(members <= WARP):
        return shuffled(entries, gap)
    if gap < WARP:  # noqa: SIM108 - a conditional expression would flatten the entries
        entries = shuffled(entries, gap)
    else:
        entries = posted(entries, gap, post)
    return entries


@cute.jit
def sort(
    entries: list[Entry], kept: Constexpr, members: Constexpr, post: cute.Tensor
) -> list[Entry]:
    """The best `kept` of the entries of `members` neighbouring threads. Called by whole warps."""
    member, entries = cute.arch.thread_idx()[0], best_in_thread(entries, kept)
    deepest = (kept // len(entries)).bit_length() - 1  # past this, a merge drops its worse half
    for level in cutlass.range(members.bit_length() - 1, unroll_full=len(entries) <= 2):
        depth = min(level, deepest)  # each run spans 2**depth members
        mirror = partners(entries, 1 << level | (1 << depth) - 1, post, members)[::-1]
        entries = settled(entries, mirror, (member >> level & 1 == 0) | (level >= deepest))
        for step in cutlass.range(depth, unroll_full=len(entries) <= 2):
            gap = 1 << (depth - 1 - step)
            entries = settled(entries, partners(entries, gap, post, members), member & gap == 0)
        entries = merged_in_thread(entries)
    return entries
