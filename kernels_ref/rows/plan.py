"""How threads share a row. Plain Python: a plan is chosen, and tested, without a GPU.

A vector is 16 aligned bytes, the most that a thread loads at once. A tile is the part of one row
that a block has in registers at once. A row's edges are the elements before its first vector and
after its last. A team is the threads that share a row, in one block or in several.

A plan is compiled in, so it depends on the width and never on the number of rows.
"""

from dataclasses import dataclass, replace
from math import gcd
from typing import NamedTuple

WARP = 32
VECTOR_BYTES = 16
CACHE_LINE_BYTES = 128

USUAL_VECTORS = 4  # loads in flight for a thread
MANY_VECTORS = 8  # three blocks still fit on an SM, and one loads while the others compute
MOST_VECTORS = 16
BLOCK_THREADS = 256
MOST_THREADS_STAGED = 8  # in a team; a larger one writes nearly all its sectors whole


class Gpu(NamedTuple):
    sms: int
    max_cluster: int


class Row(NamedTuple):
    width: int
    element_bytes: int
    aligned: bool  # every row is whole vectors

    @property
    def vectors(self) -> int:
        return max(self.width * self.element_bytes // VECTOR_BYTES, 1)


class Needs(NamedTuple):
    """What an op asks of a plan."""

    matrices: int  # inputs that differ from row to row
    weights: int  # inputs that all rows share
    writes: bool
    light: bool  # it has little arithmetic for each thread, beside that for each element


@dataclass(frozen=True)
class Plan:
    element_bytes: int
    threads_per_row: int  # within one block; a power of two
    vectors_per_thread: int
    edges_per_thread: int = 0
    peel_bytes: int = 0  # vectors start at a multiple of this; 0: no row has edges
    rows_per_block: int = 1  # above 1 only where a row needs no more than a warp
    cluster: int = 1  # blocks that share a row through each other's shared memory
    blocks_per_sm: int = 0  # the compiler keeps to the registers of this many; 0: as it likes
    packed: bool = False  # the row waits as it was loaded, and not as floats
    staged: bool = False  # the block's rows leave together, through shared memory
    lead: int = 0  # a block has L2 fetch the input that lies this many bytes past its own
    ahead: int = 2 * MOST_VECTORS  # pieces whose weights are loaded before the reduction

    @property
    def threads(self) -> int:
        return self.threads_per_row * self.rows_per_block

    @property
    def vector_elements(self) -> int:
        return VECTOR_BYTES // self.element_bytes

    @property
    def tile_vectors(self) -> int:
        return self.threads_per_row * self.vectors_per_thread


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def power_of_two_from(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def shaped(row: Row, threads: int, blocks: int = 1, lines: bool = True) -> Plan:
    """The plan that deals a row out to `blocks` tiles of `threads` threads."""
    # Where one edge a thread pays for it, peel to a cache line: no warp then straddles one.
    peel = CACHE_LINE_BYTES if lines and threads >= CACHE_LINE_BYTES else VECTOR_BYTES
    most_edges = (peel + VECTOR_BYTES) // row.element_bytes - 2
    return Plan(
        row.element_bytes,
        threads,
        ceil_div(row.vectors, threads * blocks),
        edges_per_thread=0 if row.aligned else ceil_div(most_edges, threads),
        peel_bytes=0 if row.aligned else peel,
        rows_per_block=(BLOCK_THREADS if threads == 4 else 128) // threads
        if threads <= WARP
        else 1,
    )


def fewest_threads(vectors: int, each: int, most: int = BLOCK_THREADS) -> int:
    """At least four, or they would not fill sectors together."""
    return min(max(power_of_two_from(ceil_div(vectors, each)), 4), most)


def plan_tiled(row: Row, each: int = USUAL_VECTORS) -> Plan:
    """As many tiles as it takes, of nearly equal size."""
    tiles = ceil_div(row.vectors, BLOCK_THREADS * each)
    return shaped(row, fewest_threads(ceil_div(row.vectors, tiles), each), tiles)


def plan_along_batch(element_bytes: int) -> Plan:
    """For one row of any width. Its tiles are so large that a usual batch needs one launch."""
    return shaped(Row(8192, element_bytes, aligned=False), 1024)


def count_splits(rows: int, row: Row, plan: Plan, writes: bool, gpu: Gpu) -> int:
    """The blocks that walk each row. If the op writes, every tile will read what they all leave."""
    blocks = gpu.sms * (4 if writes else 32)
    return max(min(ceil_div(row.vectors, plan.tile_vectors), blocks // rows, 512), 1)


def choose_team(row: Row, needs: Needs) -> tuple[int, int]:
    """The threads of a block that share a row, and the blocks."""
    cluster = power_of_two_from(ceil_div(row.vectors, BLOCK_THREADS * MANY_VECTORS))
    threads = fewest_threads(row.vectors, USUAL_VECTORS)
    each, inputs = ceil_div(row.vectors, threads * cluster), needs.matrices + needs.weights
    if threads == 2 * WARP and not (needs.writes and (needs.light or needs.weights)):
        threads = WARP  # the GPU starts a block in about a nanosecond, so give each enough to do
    elif needs.light and each == USUAL_VECTORS and threads not in (WARP, BLOCK_THREADS):
        threads *= 2  # twice the threads, and none more idle than before
    elif needs.light and each == MANY_VECTORS and inputs == 1 and row.aligned:
        cluster *= 2  # likewise
    elif needs.weights * 2 > row.element_bytes and threads == 4 and each > 2:
        threads *= 2  # or the weights would give each a long wait in a small batch
    elif needs.weights and cluster == 1 and each > 6 and row.aligned:
        cluster = 2  # likewise
    return threads, cluster


def choose_lead(plan: Plan, needs: Needs, staged: bool) -> int:
    """Bytes for each SM, as measured. They follow how much an SM has under way, and a lead of
    twice that can cost 10%."""
    if staged:
        return (72 if needs.light and plan.vectors_per_thread > 2 else 40) * 1024 // needs.matrices
    if needs.matrices > 1:
        return 0
    return (52 if plan.cluster > 1 and plan.peel_bytes and not needs.weights else 40) * 1024


def plan_held(row: Row, needs: Needs, gpu: Gpu) -> Plan | None:
    """The team's registers hold the row of each matrix. None: they cannot."""
    threads, cluster = choose_team(row, needs)
    cluster = min(cluster, gpu.max_cluster)
    if needs.writes and 1 < row.vectors * needs.matrices / (cluster * threads * MOST_VECTORS) < 1.5:
        threads *= 2  # one block fills an SM
    plan = replace(shaped(row, threads, cluster), cluster=cluster)
    held = plan.vectors_per_thread * needs.matrices
    if held > MOST_VECTORS:
        return None
    if needs.writes:
        staged = not row.aligned and threads <= MOST_THREADS_STAGED
        plan = replace(plan, staged=staged, lead=gpu.sms * choose_lead(plan, needs, staged))
    if plan.vectors_per_thread <= USUAL_VECTORS:
        return plan
    resident = 768 if held <= MANY_VECTORS else 512  # threads: 80 or 128 registers for each
    packed = needs.matrices + needs.weights > 1 or held > MANY_VECTORS or not needs.light
    ahead = plan.edges_per_thread + 2
    return replace(plan, blocks_per_sm=resident // plan.threads, packed=packed, ahead=ahead)


def plan_summing(row: Row, gpu: Gpu) -> Plan | None:
    """For a team that also keeps sums of its columns. None: it cannot hold the row."""
    each, resident = row.element_bytes, 512  # 16 elements for a thread, in 128 registers
    cluster = min(power_of_two_from(ceil_div(row.vectors, BLOCK_THREADS * each)), gpu.max_cluster)
    threads = fewest_threads(ceil_div(row.vectors, cluster), each, most=resident)
    if row.vectors > cluster * threads * each:
        return None
    if 2 * row.vectors <= WARP * each and not row.aligned:
        threads, resident = fewest_threads(row.vectors, each // 2), 768  # room for the edges
    elif each == 2 and WARP < threads < resident and 2 * row.vectors <= 3 * threads * cluster:
        threads, resident = threads // 2, 384  # three vectors each leave fewer threads idle
    plan = shaped(row, threads, cluster, lines=False)
    if plan.edges_per_thread > 1:
        resident = 512
    return replace(plan, cluster=cluster, blocks_per_sm=resident // plan.threads)


def count_teams(rows: int, row: Row, plan: Plan, gpu: Gpu) -> int:
    """As many teams as the GPU runs at once.

    Team t takes rows t, t + teams, and so on. These must all be aligned alike, so that each of
    its threads meets the same columns every time.
    """
    # A cluster stays within one group of SMs, so large ones leave some of each group unused.
    usable = {4: 0.91, 8: 0.91, 16: 0.85}.get(plan.cluster, 1)
    teams = max(int(gpu.sms * usable) * plan.blocks_per_sm * plan.rows_per_block // plan.cluster, 1)
    period = plan.vector_elements // gcd(row.width, plan.vector_elements)
    # Where rounding to the period would idle many SMs, further waves of teams even it out.
    waves = next((n for n in (1, 2) if n * teams % period * 7 <= n * teams), 3)
    return min(max(waves * teams // period, 1) * period, rows)
