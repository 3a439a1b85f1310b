"""How threads share a row. Plain Python: a plan is chosen, and tested, without a GPU.

A vector is 16 aligned bytes, the most that a thread loads at once. A tile is the part of one row
that a block has in registers at once. A row's edges are the elements before its first vector and
after its last.
"""

from dataclasses import dataclass, replace

WARP = 32
VECTOR_BYTES = 16
CACHE_LINE_BYTES = 128

HELD_ELEMENTS = 64  # a thread keeps each in a register of its own; more would crowd out blocks
USUAL_VECTORS = 4  # loads in flight for a thread, unless holding the row takes more
MIN_VECTORS = 2  # below this a thread spends more on the reduction than on its elements
MIN_ROW_THREADS = 4
MIN_BLOCK_THREADS = 128  # when several rows share a block
MAX_BLOCK_THREADS = 256  # small blocks take turns on an SM: one loads while another computes
BLOCKS_PER_SM = 4  # a walk with fewer blocks than this leaves bandwidth unused


@dataclass(frozen=True)
class Gpu:
    sms: int
    max_cluster: int  # 1 before Hopper


@dataclass(frozen=True)
class Plan:
    element_bytes: int
    threads_per_row: int  # within one block; a power of two
    vectors_per_thread: int
    rows_per_block: int = 1  # above 1 only where a row needs no more than a warp
    cluster: int = 1  # blocks that share a row through each other's shared memory
    splits: int = 0  # partial results that a first launch leaves for each row; 0: one launch
    peel_bytes: int = 0  # vectors start at a multiple of this; 0: no row has edges
    overlap: bool = False  # the second launch starts while the first drains (Hopper and later)

    @property
    def threads(self) -> int:
        return self.threads_per_row * self.rows_per_block

    @property
    def vector_elements(self) -> int:
        return VECTOR_BYTES // self.element_bytes

    @property
    def tile_vectors(self) -> int:
        return self.threads_per_row * self.vectors_per_thread

    @property
    def tile_elements(self) -> int:
        return self.tile_vectors * self.vector_elements

    @property
    def edges_per_thread(self) -> int:
        if not self.peel_bytes:
            return 0
        longest_head = self.peel_bytes // self.element_bytes - 1
        return ceil_div(longest_head + self.vector_elements - 1, self.threads_per_row)


def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def power_of_two_from(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def spread(vectors: int, most_per_thread: int, element_bytes: int, aligned: bool) -> Plan:
    """The fewest threads of one block that take `vectors`, in tiles of nearly equal size."""
    threads = power_of_two_from(ceil_div(vectors, most_per_thread))
    threads = min(max(threads, MIN_ROW_THREADS), MAX_BLOCK_THREADS)
    tiles = ceil_div(vectors, threads * most_per_thread)
    # Where one edge a thread pays for it, peel to a cache line: no warp then straddles one.
    peel_bytes = CACHE_LINE_BYTES if threads >= CACHE_LINE_BYTES else VECTOR_BYTES
    return Plan(
        element_bytes,
        threads_per_row=threads,
        vectors_per_thread=ceil_div(vectors, threads * tiles),
        rows_per_block=MIN_BLOCK_THREADS // threads if threads <= WARP else 1,
        peel_bytes=0 if aligned else peel_bytes,
    )


def whole_vectors(width: int, element_bytes: int) -> int:
    return max(width * element_bytes // VECTOR_BYTES, 1)


def plan_streamed(rows: int, width: int, element_bytes: int, aligned: bool, gpu: Gpu) -> Plan:
    """For an op that needs each element once: blocks walk their row tile by tile."""
    vectors = whole_vectors(width, element_bytes)
    plan = spread(vectors, USUAL_VECTORS, element_bytes, aligned)
    tiles = ceil_div(vectors, plan.tile_vectors)
    blocks_per_row = max(min(tiles, BLOCKS_PER_SM * gpu.sms // rows), 1)
    if blocks_per_row <= gpu.max_cluster:
        return replace(plan, cluster=power_of_two_from(blocks_per_row))
    return replace(plan, splits=blocks_per_row, overlap=gpu.max_cluster > 1)


def plan_held(rows: int, width: int, element_bytes: int, aligned: bool, gpu: Gpu) -> Plan:
    """For an op that needs each element again after the reduction: registers keep the row.

    A row too long for a cluster's registers is read twice, in two launches.
    """
    vectors = whole_vectors(width, element_bytes)
    most = HELD_ELEMENTS * element_bytes // VECTOR_BYTES
    cluster = power_of_two_from(ceil_div(vectors, MAX_BLOCK_THREADS * most))
    if cluster > gpu.max_cluster:
        plan = plan_streamed(rows, width, element_bytes, aligned, gpu)
        splits = plan.splits or plan.cluster
        return replace(plan, cluster=1, splits=splits, overlap=gpu.max_cluster > 1)
    # Few rows leave SMs idle, so give each row more blocks while they have enough to do.
    widest = min(gpu.max_cluster, vectors // (MAX_BLOCK_THREADS * MIN_VECTORS))
    while rows * cluster < 2 * gpu.sms and 2 * cluster <= widest:
        cluster *= 2
    # Fill the block with threads first, and only then the threads with more vectors.
    per_block = ceil_div(vectors, cluster)
    per_thread = max(USUAL_VECTORS, ceil_div(per_block, MAX_BLOCK_THREADS))
    return replace(spread(per_block, per_thread, element_bytes, aligned), cluster=cluster)
