from typing import Any

from grader import budgets
from grader.cases import Arguments, Case, Draw
from grader.exercise import Exercise, Ladder, Lookalike
from grader.kit.stopwatch import time_on_toy
from grader.mistakes import Mistake


def given(label: str, **arguments: Any) -> Case:
    return Case(label, lambda _: arguments)


def cost(m: int, k: int, n: int, itemsize: int) -> tuple[int, int]:
    return 2 * m * k * n, (m * k + k * n + m * n) * itemsize


matmul_cost = Exercise(
    "matmul_cost",
    "python",
    spec=cost,
    cases=[
        given("a small product in float32", m=2, k=3, n=5, itemsize=4),
        given("one token through one layer", m=1, k=4096, n=4096, itemsize=2),
    ],
    lookalikes=[
        Lookalike(
            Mistake(
                "half_the_flops",
                "Only the multiplications are counted",
                "Each product is also added to a running total. That is two FLOPs.",
            ),
            lambda m, k, n, size: (m * k * n, cost(m, k, n, size)[1]),
        ),
        Lookalike(
            Mistake(
                "no_output",
                "The output's bytes are missing",
                "Writing a byte crosses the memory bus just as reading one does.",
            ),
            lambda m, k, n, size: (2 * m * k * n, (m * k + k * n) * size),
        ),
        Lookalike(
            Mistake(
                "elements",
                "Elements are counted, not bytes",
                "Each element is `itemsize` bytes.",
            ),
            lambda m, k, n, size: cost(m, k, n, 1),
        ),
    ],
    hints=[
        "Count for one element of the result, a dot product of length `k`. There are `m * n`.",
        "For the least bytes, pretend that the chip remembers everything that it has read: each "
        "of the three matrices crosses the bus exactly once.",
    ],
    points=1,
)

time_floor = Exercise(
    "time_floor",
    "python",
    spec=lambda flops, nbytes, peak, bandwidth: max(flops / peak, nbytes / bandwidth),
    cases=[
        given("little arithmetic", flops=1e9, nbytes=12e9, peak=50e12, bandwidth=3e12),
        given("much arithmetic", flops=1e12, nbytes=4e8, peak=800e12, bandwidth=3e12),
    ],
    lookalikes=[
        Lookalike(
            Mistake(
                "no_overlap",
                "The two times are added",
                "A GPU computes on one tile while it fetches the next. The times overlap.",
            ),
            lambda flops, nbytes, peak, bandwidth: flops / peak + nbytes / bandwidth,
        ),
        Lookalike(
            Mistake(
                "one_limit",
                "The slower of the two limits is ignored",
                "The kernel is done only when both the arithmetic and the traffic are.",
            ),
            lambda flops, nbytes, peak, bandwidth: min(flops / peak, nbytes / bandwidth),
        ),
    ],
    hints=[
        "An amount divided by a rate is a time. You have two amounts and two rates.",
        "The two happen at once, and the kernel must wait for both.",
    ],
    points=1,
)


def vectors(n: int, dtype: str = "float32") -> Case:
    def make(draw: Draw) -> Arguments:
        return {"x": draw.randn(n), "y": draw.randn(n), "out": draw.out(n)}

    return Case(f"{n:,} element{'s' * (n != 1)}", make, dtype)


ADD = Ladder(
    "add",
    workloads={"large": vectors(1 << 25), "small": vectors(1 << 14)},
    flops=lambda arguments: arguments["out"].shape[0],
    pytorch=lambda x, y: x + y,
)

add_scalar = Exercise(
    "add_scalar",
    "triton",
    spec=lambda x, y: x + y,
    cases=[vectors(1), vectors(8)],
    metered=vectors(200),
    ladder=ADD,
    workloads=["large", "small"],
    hints=[
        "`tl.program_id(0)` is this program's number. Here it is also the index of its element.",
        "`x_ptr + i` is the address of `x[i]`. `tl.load(address)` reads it.",
        "`tl.store(out_ptr + i, value)` writes the sum.",
    ],
)

add = Exercise(
    "add",
    "triton",
    spec=lambda x, y: x + y,
    cases=[vectors(5), vectors(1024), vectors(2500), vectors(3000, "float16")],
    metered=vectors(4099),
    budgets=[
        budgets.sector_use(
            90,
            "Memory moves in sectors of 32 bytes, however few of them you asked for. Let each "
            "program load a run of neighbouring elements.",
        ),
        budgets.traffic(1.05, "Some elements are loaded or stored more than once."),
    ],
    ladder=ADD,
    workloads=["large", "small"],
    hints=[
        "Program `p` owns elements `p * BLOCK` up to `(p + 1) * BLOCK`. `tl.arange(0, BLOCK)` "
        "gives the steps within that run.",
        "`mask = offsets < n` is a tile of booleans. Both loads need it, and so does the store.",
        "The grid needs `triton.cdiv(n, BLOCK)` programs: division that rounds up.",
    ],
    points=3,
)


def toy(label: str, trap: Mistake | None, repeats: int = 11, **quirks: float) -> Case:
    def make(draw: Draw) -> Arguments:
        cold = float(draw.number(30, 90))
        plain = {"cold": cold, "warm": cold, "launch": 0, "compile": 0, "hiccup": 0}
        return {"repeats": repeats, **plain | quirks}

    return Case(label, make, trap=trap)


COMPILING = Mistake(
    "timed_compile",
    "Compiling is counted",
    "The first call compiles the kernel. Make one call that you do not time.",
)
WARM = Mistake(
    "warm_cache",
    "The inputs were still in the L2 cache",
    "Flush before every timed call, and before the start event, so that the flush is not timed.",
)
LAUNCH = Mistake(
    "launch_cost",
    "The host's launch time is counted",
    "An idle GPU passes the start event at once, then waits for Python to launch the kernel. "
    "Give it something to do first, and do not synchronize between that and the launch.",
)
OUTLIER = Mistake(
    "outliers",
    "A few slow runs pull the result up",
    "Something else sometimes delays the GPU. A median ignores that; a mean does not.",
)

time_kernel = Exercise(
    "time_kernel",
    "python",
    spec=lambda repeats, cold, *_: cold,
    driver=time_on_toy,
    tolerance=0.02,
    cases=[
        toy(
            "a GPU with no quirks",
            Mistake(
                "timed_region",
                "More or less than the kernel lies between the events",
                "Record one event just before the call and one just after it, and nothing else.",
            ),
        ),
        toy("a kernel that compiles on its first call", COMPILING, repeats=1, compile=300_000),
        toy("inputs that fit in the L2 cache", WARM, warm=12),
        toy("a slow launch", LAUNCH, launch=60),
        toy("every fifth run is slow", OUTLIER, repeats=14, hiccup=400),
    ],
    lookalikes=[
        Lookalike(
            Mistake("milliseconds", "The result is in milliseconds", "Return microseconds."),
            lambda repeats, cold, *_: cold / 1000,
        )
    ],
    hints=[
        "Only the kernel goes between `start.record()` and `end.record()`. Everything that "
        "prepares the GPU goes before them, and the wait goes after.",
        "One repeat: hold, flush, record, call, record, synchronize, read.",
        "Call the kernel once before the loop, and return `statistics.median(samples)`.",
    ],
)

EXERCISES = [matmul_cost, time_floor, add_scalar, add, time_kernel]
