"""How a top-k is shared out. Plain Python."""

import math
from typing import NamedTuple

from kernels_ref.rows.plan import WARP, ceil_div, power_of_two_from

PER_THREAD = 32  # each has a bit of a 32-bit word
MAX_K = 4096
UNIT = 32  # segments start at multiples of this many elements, which keeps them aligned
LONGEST_SEGMENT = 2**30  # its columns are counted in 32 bits
RING_BYTES = 197 << 10  # the most shared memory that a plan with a ring takes


class Plan(NamedTuple):
    """All that a kernel is compiled for. The number of rows only chooses between two plans."""

    threads: int  # in the team that shares a segment of a row
    per_thread: int  # elements of a tile
    vector: int  # elements in one load
    groups: int  # into which a thread's elements fall, so that the team has k groups or more
    room: int  # for candidates
    streams: bool  # whether a segment may be longer than a tile
    stages: int = 0  # of the ring that brings the tiles. With none, the threads load them
    network: bool = False  # whether a sorting network does it all, with no bar

    @property
    def block(self) -> int:
        return self.threads if self.threads > WARP else 4 * WARP

    @property
    def teams(self) -> int:
        return self.block // self.threads

    @property
    def tile(self) -> int:
        return self.threads * self.per_thread

    @property
    def held(self) -> int:
        """Candidates for each thread to look after."""
        return ceil_div(self.room, self.threads)


def plan_for(width: int, k: int, vector: int, share: int = PER_THREAD, least: int = 2) -> Plan:
    """A small team, with about `share` elements each, wastes the least on talking."""
    threads = min(power_of_two_from(ceil_div(width, share)), 256)
    # The first try at a bar is good if there are well over k maxima. That is worth one doubling.
    if 3 * threads < 4 * k and (k < 2 * threads or width > threads * PER_THREAD):
        threads *= 2
    threads = max(threads, power_of_two_from(k) // 8, least)
    step = max(vector, 4)
    per_thread = min(step * ceil_div(width, threads * step), PER_THREAD)
    groups = min(power_of_two_from(ceil_div(k, threads)), per_thread)
    streams = width > threads * per_thread
    # Spare room ends the bisection early, but lengthens the sort.
    spare = k // 2 + 4 if groups == 1 or streams else 0
    room = min(power_of_two_from(min(k + spare, width)), MAX_K)
    return Plan(threads, per_thread, vector, groups, room, streams)


def plan_network(width: int, k: int, vector: int, share: int) -> Plan:
    threads = min(max(power_of_two_from(width) // share, 2), WARP)
    per_thread = max(power_of_two_from(width) // threads, vector)
    return Plan(threads, per_thread, vector, 1, power_of_two_from(k), False, network=True)


def plan_many(width: int, k: int, vector: int, itemsize: int) -> Plan:
    """The plan that does the least work, which is what counts when rows fill the GPU."""
    padded = power_of_two_from(width)
    if padded * itemsize <= 256 or padded <= min(4 * power_of_two_from(k), WARP * PER_THREAD):
        return plan_network(width, k, vector, PER_THREAD if k > 4 else 16)
    plan = plan_for(width, k, vector)
    if vector == 4 and plan.threads == 512 and plan.held == 1 and width > 8 * plan.tile:
        return plan._replace(per_thread=16)  # with fewer bytes in flight, blocks finish together
    return plan


def plan_few(width: int, k: int, vector: int, sms: int, rings: bool) -> tuple[Plan, range] | None:
    """A plan that waits less, if there is one, and the numbers of rows for which it is quicker."""
    if width <= 512:
        return plan_network(width, k, vector, share=8), range(4096 * sms // width)
    # A long row with an SM to itself has no other block to hide its loads, so it needs a ring.
    plan = plan_for(width, k, vector, least=512)._replace(stages=3)
    if not (rings and vector > 1 and plan.held == 1 and 2 * plan.tile <= width <= LONGEST_SEGMENT):
        return None
    fewest = vector * min(ceil_div(width, plan.tile), sms // 12)  # fewer are quicker in segments
    return plan, range(fewest, sms * vector // 4 + 1)  # an SM holds two rings of 16-bit elements


def count_segments(rows: int, width: int, k: int, plan: Plan, sms: int) -> int:
    """Enough to fill the GPU once, but with fewer finalists in all than a segment has elements."""
    at_once, tiles = sms * 1024 // plan.threads, ceil_div(width, plan.threads * PER_THREAD)
    # If rows take a few waves, shorter segments shorten the last wave, which may be nearly empty.
    wanted = at_once // rows or min(8 * at_once // rows, at_once, tiles // 8)
    useful = min(wanted, tiles, math.isqrt(width // k))
    # Two do not pay for the second launch.
    return max(useful if useful > 2 else 1, ceil_div(width, LONGEST_SEGMENT))


def plan_final(width: int, k: int, plan: Plan, sms: int) -> Plan | None:
    """The plan for a row's finalists. The GPU is nearly idle by then, so the team is large."""
    finalists = count_segments(1, width, k, plan, sms) * k
    return plan_for(finalists, k, vector=1, share=4) if finalists > k else None
