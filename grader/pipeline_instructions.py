"""What the PTX of a kernel built on the copy engine and WGMMA must show.

Both work in the background, so most mistakes are a path from one step to another that passes no
wait or fence. A wait that only one warp makes gets the benefit of the doubt, and the GPU decides.
"""

import re
from collections.abc import Callable

from grader.exercise import Instruction
from grader.instructions import BARRIER, SHARED_WRITE, WAIT, never
from grader.ptx import Kernel, Step

LOAD = r"cp\.async\.bulk\.tensor\.\dd\.shared"
STORE = r"cp\.async\.bulk\.tensor\.\dd\.global"
STORE_WAIT = r"cp\.async\.bulk\.wait_group"
EXPECT = r"mbarrier\S*expect_tx"
RELEASE = r"mbarrier\.arrive(?!\.expect_tx)"
PRODUCT, PRODUCT_WAIT = r"wgmma\.mma_async", r"wgmma\.wait_group"
STAGING = rf"stmatrix|{SHARED_WRITE}"
OUTPUT = rf"st\.global|{STAGING}"

Count = Callable[[str], int]


def unguarded(before: str | None, guard: str, after: str) -> Count:
    """Counts the steps `after` that can follow `before`, or the start, with no `guard` between."""

    def count(ptx: str) -> int:
        kernel = Kernel(ptx)
        start = None if before is None else kernel.find(before)
        return len(kernel.reached(start, set(kernel.find(guard))) & set(kernel.find(after)))

    return count


def _between(kernel: Kernel, before: str, middle: str, after: str) -> list[Step]:
    following, ends = kernel.reached(kernel.find(before)), set(kernel.find(after))
    return [s for s in kernel.find(middle) if s in following and kernel.reached([s]) & ends]


def between(before: str, middle: str, after: str) -> Count:
    return lambda ptx: len(_between(Kernel(ptx), before, middle, after))


def miscounted(nbytes: int) -> Count:
    """Bytes may be expected in parts, so only the whole can be wrong."""

    def count(ptx: str) -> int:
        kernel = Kernel(ptx)
        parts = [kernel.constant(step.operands[-1]) for step in kernel.find(EXPECT)]
        return int(None not in parts and sum(filter(None, parts)) != nbytes)

    return count


def odd_waits(ptx: str) -> int:
    kernel = Kernel(ptx)
    return sum(kernel.constant(step.operands[2]) == 1 for step in kernel.find(rf"{WAIT}\.parity"))


def uncounted_arrivals(ptx: str) -> int:
    """A step that no branch can pass by is taken by every lane."""
    kernel = Kernel(ptx)
    arrivals = [step for step in kernel.find(r"mbarrier\.arrive") if not step.conditional]
    return sum(not kernel.reached(None, [step]) & set(kernel.find(WAIT)) for step in arrivals)


def _leaving(kernel: Kernel, none: bool) -> set[Step]:
    """The waits for products that leave none running, or those that leave some."""
    return {step for step in kernel.find(PRODUCT_WAIT) if (step.operands[0] == "0") == none}


def left_running(ptx: str) -> int:
    return len(_leaving(Kernel(ptx), none=False))


def early_results(ptx: str) -> int:
    kernel = Kernel(ptx)
    exposed = kernel.reached(kernel.find(PRODUCT), _leaving(kernel, none=True))
    return len(exposed & set(kernel.find(OUTPUT)))


def early_refills(ptx: str) -> int:
    """The warp that loads hears from the others at a barrier, or at an mbarrier that they use."""
    meeting = f"{BARRIER}|{WAIT}" if Kernel(ptx).find(RELEASE) else BARRIER
    return unguarded(PRODUCT, PRODUCT_WAIT, LOAD)(ptx) + unguarded(PRODUCT_WAIT, meeting, LOAD)(ptx)


def _data_waits(kernel: Kernel) -> list[Step]:
    """The waits that come last before a product."""
    waits, products = kernel.find(rf"{WAIT}\.parity"), set(kernel.find(PRODUCT))
    return [wait for wait in waits if kernel.reached([wait], waits) & products]


def fixed_phase(ptx: str) -> int:
    kernel = Kernel(ptx)
    phases = {kernel.constant(wait.operands[2]) for wait in _data_waits(kernel)}
    return int(phases in ({0}, {1}))


def block_meetings(ptx: str) -> int:
    """A barrier that names no number of threads waits for them all."""
    kernel = Kernel(ptx)
    later = kernel.reached(kernel.find(PRODUCT))
    return sum(
        len(step.operands) == 1 for step in kernel.find(r"bar(rier)?\.sync") if step in later
    )


def _registers(operands: tuple[str, ...]) -> list[str]:
    return re.findall(r"%\w+", " ".join(operands))


def restarted_laps(ptx: str) -> int:
    """A lap carries over only in a register that keeps its value through a tile's stores, and
    that changes from tile to tile."""
    kernel = Kernel(ptx)
    stores = kernel.find(OUTPUT)
    looping = kernel.reached(stores)
    waits = [wait for wait in _data_waits(kernel) if wait in looping]
    todo = [(name, wait) for wait in waits for name in _registers(wait.operands[2:3])]
    seen = set(todo)
    while todo:
        name, user = todo.pop()
        setters = [step for step in kernel.setters(name) if step in looping]
        if setters and user in kernel.reached(stores, setters):
            return 0
        sources = {(source, step) for step in setters for source in _registers(step.operands[1:])}
        todo += sources - seen
        seen |= sources
    return int(bool(waits))


def producer_tile_loops(ptx: str) -> int:
    """Loads with a corner that changes down the matrix, as well as along K."""
    kernel, count = Kernel(ptx), 0
    for load in kernel.find(LOAD):
        row, later = _registers(load.operands[2:3])[-1:], kernel.reached([load])
        count += load in later and any(s in later for name in row for s in kernel.setters(name))
    return count


def present(kind: str, title: str, label: str, pattern: str | Count, advice: str) -> Instruction:
    return Instruction(kind, label, pattern, advice, title=title)


SAFE_PRODUCTS = [
    present(
        "wgmma",
        "The tensor cores are not used",
        "WGMMA instructions",
        PRODUCT,
        "Start the product with `cute.gemm`.",
    ),
    never(
        "no_wait",
        "A stage may be multiplied before it has landed",
        "products that no wait for an mbarrier guards",
        unguarded(None, WAIT, PRODUCT),
        "Every thread that multiplies first waits for the stage's `full` barrier.",
    ),
    never(
        "no_fence",
        "The accumulator is not handed over",
        "products with no fence before them",
        unguarded(None, r"wgmma\.fence", PRODUCT),
        "Call `warpgroup.fence()` before `cute.gemm`.",
    ),
    never(
        "no_commit",
        "A wait does not cover the product",
        "waits that follow a product which is in no group",
        unguarded(PRODUCT, r"wgmma\.commit_group", PRODUCT_WAIT),
        "`wait_group` knows only of closed groups. Call `commit_group()` after `cute.gemm`.",
    ),
    never(
        "early_result",
        "The accumulator is read while a product may still be adding to it",
        "stores that need not wait for the last product",
        early_results,
        "Only `warpgroup.wait_group(0)` waits for the newest group.",
    ),
    never(
        "phase",
        "Every lap waits for the same phase",
        "main loops whose phase never changes",
        fixed_phase,
        "A stage's barrier opens once a lap, so wait for `lap & 1`.",
    ),
]
SAFE_REFILL = never(
    "early_refill",
    "A stage may be overwritten while it is being read",
    "loads that need not wait for every warp's product",
    early_refills,
    "`wait_group` tells a warp about its own products only. After it, the block must meet, and "
    "only then may warp 0 fetch.",
)
OVERLAP = present(
    "overlap",
    "The tensor cores run dry at every step",
    "waits that leave a product running",
    left_running,
    "In the loop, wait with `warpgroup.wait_group(1)`, for the step before.",
)
HANDSHAKE = [
    never(
        "block_barrier",
        "The consumers wait for the whole block",
        "barriers for all threads after a product",
        block_meetings,
        "The producer never comes to this `sync_threads()`.",
    ),
    present(
        "producer_wait",
        "The producer overwrites stages that are in use",
        "waits between one load and the next",
        between(LOAD, WAIT, LOAD),
        "Before each `fetch`, wait for the stage's `empty` barrier.",
    ),
    present(
        "no_release",
        "The producer would wait for ever",
        "releases between one product and the next",
        between(PRODUCT, RELEASE, PRODUCT),
        "Call `release` inside the consumers' loop.",
    ),
    never(
        "early_release",
        "A stage is released while it is being read",
        "releases that follow a product with no wait between",
        unguarded(PRODUCT, PRODUCT_WAIT, RELEASE),
        "`multiply` only starts the product. Release a stage after the wait that covers it.",
    ),
]
SAFE_STAGING = [
    never(
        "direct_store",
        "Threads store to main memory",
        "stores by threads",
        r"st\.global",
        "Write each piece to the buffer, and let the copy engine store it.",
    ),
    present(
        "engine_store",
        "No piece goes through the buffer",
        "stores by the copy engine after a write to shared memory",
        between(STAGING, STORE, STORE_WAIT),
        "Call `write_piece`, then `cute.copy` from `target.shared` to `target.main`.",
    ),
    never(
        "proxy_fence",
        "The copy engine may not see what the threads wrote",
        "stores with no fence and then a barrier before them",
        lambda ptx: (
            unguarded(STAGING, r"fence\.proxy\.async", STORE)(ptx)
            + unguarded(r"fence\.proxy\.async", BARRIER, STORE)(ptx)
        ),
        "After `write_piece`, every thread calls `cute.arch.fence_view_async_shared()`. Then the "
        "consumers meet, and then the store may start.",
    ),
    present(
        "store_commit",
        "A wait does not cover the store",
        "groups of stores that are closed",
        between(STORE, r"cp\.async\.bulk\.commit_group", STORE_WAIT),
        "Call `cute.arch.cp_async_bulk_commit_group()` after the copy.",
    ),
    present(
        "store_wait",
        "The buffer may be overwritten while it is being stored",
        "waits between a store and the next write to the buffer",
        between(STORE, STORE_WAIT, STAGING),
        "The warp that stores calls `cute.arch.cp_async_bulk_wait_group(0, read=True)` before "
        "anybody writes the next piece.",
    ),
    never(
        "buffer_in_use",
        "Only one warp knows that the buffer is free",
        "writes to the buffer with no barrier since the wait",
        unguarded(STORE_WAIT, BARRIER, STAGING),
        "The consumers must meet between that warp's wait and `write_piece`.",
    ),
]
