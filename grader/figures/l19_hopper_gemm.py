from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grader.figures.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    TINTS,
    arrow,
    box,
    canvas,
    illustration,
    label,
)

COPYING, MULTIPLYING, STORING, SHARED = TINTS[1], TINTS[0], TINTS[2], TINTS[3]

Span = tuple[float, float, str, str]  # start, length, text, colour


def _track(axes: Axes, y: float, name: str, spans: Sequence[Span], left: float = 7) -> None:
    label(axes, left - 0.5, y + 0.7, name, ha="right")
    for start, length, text, colour in spans:
        box(axes, left + start, y, length, 1.4, text, colour)


def _time(axes: Axes, y: float) -> None:
    arrow(axes, (7, y), (34.5, y), GREY)
    label(axes, 35, y, "time, a sketch and not to scale", color=GREY, size=9)


@illustration
def two_machines() -> Figure:
    """The copy engine moves tiles from main memory to shared memory. The tensor cores read them
    there and add to registers. The threads only give orders to the two."""
    sheet, axes = canvas(44, 12)
    box(axes, 7.6, 0.4, 36, 11.2, colour="white", ec=GREY, zorder=0)
    label(axes, 8.2, 1.2, "one SM", color=GREY)
    parts = [
        (0.4, 5.6, "main memory\nand L2", PALE),
        (9, 6.6, "copy engine\n(TMA)", COPYING),
        (18, 6.6, "shared memory\n227 KB", SHARED),
        (27, 6.6, "tensor cores\n(WGMMA)", MULTIPLYING),
        (36, 6.6, "accumulator,\nin registers", PALE),
    ]
    for x, width, text, colour in parts:
        box(axes, x, 2.2, width, 3.4, text, colour, size=10)
    for (x, width, _, _), (following, *_) in zip(parts, parts[1:], strict=False):
        arrow(axes, (x + width, 3.9), (following, 3.9), lw=3, mutation_scale=14)
    box(axes, 18, 8.6, 6.6, 2.2, "your threads", "white", size=10, ec=INK)
    arrow(axes, (18, 9.7), (12.3, 5.7), GREY, ls="--")
    arrow(axes, (24.6, 9.7), (30.3, 5.7), GREY, ls="--")
    label(axes, 14.6, 8.6, "“fetch that tile”", ha="right")
    label(axes, 28, 8.6, "“multiply these two”")
    return sheet


@illustration
def tile_copy() -> Figure:
    """One instruction copies a tile that hangs over the matrix's edge. In shared memory, what was
    missing is zeros, and each row's eight 16-byte chunks are swizzled."""
    sheet, axes = canvas(44, 13.4)
    box(axes, 1, 1.8, 14, 8.4, colour=PALE)
    label(axes, 1, 1, "the matrix, in main memory")
    label(axes, 30, 1, "its first 8 rows in shared memory")
    for row in range(8):
        for chunk in range(8):
            inside = row < 6 and chunk < 6
            colour = TINTS[chunk] if inside else "white"
            if inside:
                box(axes, 9 + chunk, 4.2 + row, text=chunk, colour=colour, size=8)
            look = {"ec": "white" if inside else PALE}
            x, y, text = 30 + 1.25 * (chunk ^ row), 1.8 + 1.25 * row, chunk if inside else "zero"
            box(axes, x, y, 1.25, 1.25, text, colour, 9 if inside else 6, **look)
    box(axes, 9, 4.2, 8, 8, colour="none", ec=INK, ls="--")
    box(axes, 30, 1.8, 10, 10, colour="none", ec=INK, ls="--")
    label(axes, 8.7, 3.6, "the tile's corner", ha="right", size=9)
    axes.plot(9, 4.2, "o", color=INK, ms=5)
    box(axes, 20, 5.6, 7, 2.8, "copy engine", COPYING, size=10)
    arrow(axes, (17, 7), (20, 7), lw=2)
    arrow(axes, (27, 7), (30, 7), lw=2)
    arrow(axes, (23.5, 8.4), (23.5, 10.4), GREY, ls="--")
    label(axes, 23.5, 11.4, "counts the bytes\non an mbarrier", ha="center", size=9)
    label(axes, 35, 12.6, "a square is 16 bytes", ha="center", color=GREY, size=9)
    return sheet


def _holders(axes: Axes, x: float, y: float, columns: int, size: float) -> None:
    """Which lane holds each pair in a warp's 16 rows of the accumulator."""
    for row in range(16):
        for pair in range(columns // 2):
            lane = 4 * (row % 8) + pair % 4
            colour = ORANGE if lane == 5 else PALE
            box(axes, x + 2 * size * pair, y + size * row, 2 * size, size, lane, colour, 7)


@illustration
def one_step() -> Figure:
    """Each warpgroup multiplies its 64 rows of a by all of w, in four slices along K. Each warp
    holds 16 rows of the result, in which a lane has two neighbouring columns of every eight, in
    two rows."""
    sheet, axes = canvas(44, 17)
    for k in range(4):
        look = {"alpha": 1 if k == 1 else 0.4}
        box(axes, 7, 1.6 + k, 16, 1, "w.T: 64 × 256" if k == 1 else "", SHARED, **look)
        for group in range(2):
            box(axes, 2 + k, 6.6 + 4.4 * group, 1, 4.4, colour=SHARED, **look)
    label(axes, 4, 16.1, "a: 128 × 64", ha="center", size=9)
    label(axes, 7, 0.9, "in shared memory; the dark slices are one instruction", size=9)
    label(axes, 15, 16.1, "the accumulator: 128 × 256, in registers", ha="center", size=9)
    for warp in range(8):
        box(axes, 7, 6.6 + 1.1 * warp, 16, 1.1, f"warp {warp}", TINTS[6 * (warp // 4)], 8)
    for group in range(2):
        y = 8.8 + 4.4 * group
        label(axes, 1.2, y, f"warpgroup {group}", rotation=90, ha="center", size=8)
    box(axes, 21.5, 6.6, 1.5, 1.1, colour="none", ec=INK)
    axes.plot([23, 26], [6.6, 3.4], [23, 26], [7.7, 15.4], color=GREY, lw=0.8)
    label(axes, 26, 2.6, "which lane holds each pair of columns", size=9)
    _holders(axes, 26, 3.4, 24, 0.74)
    label(axes, 35, 16.1, "lane 5: two rows, and a pair in every 8 columns", ha="center", size=9)
    return sheet


@illustration
def pipeline() -> Figure:
    """With one stage, loads and products take turns. With four, three loads are under way while
    the tensor cores multiply without a gap. A colour is a stage."""
    sheet, axes = canvas(44, 15.4)
    label(axes, 0.5, 0.8, "one stage", weight="bold")
    _track(axes, 1.5, "copy engine", [(8 * s, 4, f"load {s}", TINTS[0]) for s in range(4)])
    _track(axes, 3, "tensor cores", [(8 * s + 4, 4, f"step {s}", TINTS[0]) for s in range(4)])
    label(axes, 0.5, 5.8, "four stages", weight="bold")
    for stage in range(4):
        spans: list[Span] = []
        for step in range(stage, 8, 4):
            start = 0.5 * step if step < 3 else 4 * (step - 2)
            spans += [
                (start, 4, f"load {step}", TINTS[stage]),
                (start + 4, 4 * step - start, "ready" * (step > 0), PALE),
                (4 * step + 4, 4, "in use", TINTS[7]),
            ]
        _track(axes, 6.5 + 1.5 * stage, f"stage {stage}", spans)
    steps = [(4 * s + 4, 4, f"step {s}", TINTS[s % 4]) for s in range(8)]
    _track(axes, 12.8, "tensor cores", steps)
    _time(axes, 14.9)
    return sheet


@illustration
def handshake() -> Figure:
    """A stage goes round a circle. The producer waits until it is empty and fetches. The bytes
    open its full barrier. The consumers wait for that, multiply, and open its empty barrier."""
    sheet, axes = canvas(44, 11.6)
    box(axes, 1, 3.2, 11, 5.2, "producer: warp 8\n\nwait for empty\nfetch", COPYING, 10)
    text = "consumers: warps 0 to 7\n\nwait for full\nmultiply, release"
    box(axes, 32, 3.2, 11, 5.2, text, MULTIPLYING, 10)
    for stage in range(4):
        box(axes, 15.6 + 3.2 * stage, 4.6, 3.2, 2.4, f"stage {stage}", SHARED)
        for y, name in ((1.2, "full"), (9, "empty")):
            box(axes, 15.9 + 3.2 * stage, y, 2.6, 1.4, name, "white", ec=GREY)
    arrow(axes, (9, 3.2), (15.7, 1.9), ORANGE, lw=2)
    arrow(axes, (28.3, 1.9), (35, 3.2), ORANGE, lw=2)
    arrow(axes, (35, 8.4), (28.3, 9.7), BLUE, lw=2)
    arrow(axes, (15.7, 9.7), (9, 8.4), BLUE, lw=2)
    label(axes, 12.6, 1.5, "1 arrival and 48 KB", ha="right", size=9)
    label(axes, 31.4, 1.5, "“you may read it”", size=9)
    label(axes, 31.4, 10.1, "8 arrivals, one for each warp", size=9)
    label(axes, 12.6, 10.1, "“you may overwrite it”", ha="right", size=9)
    return sheet


@illustration
def across_tiles() -> Figure:
    """With a block for each tile, every tile begins with set-up and a wait for its first load. A
    persistent block's producer loads the next tile while its consumers store the last."""
    sheet, axes = canvas(44, 11.4)

    def consumed(start: float, tile: int) -> list[Span]:
        return [(start, 9, f"multiply tile {tile}", MULTIPLYING), (start + 9, 4, "store", STORING)]

    label(axes, 0.5, 0.8, "a block for each tile", weight="bold")
    loads: list[Span] = []
    for tile in range(2):
        loads += [(18 * tile, 2.6, "set up", PALE)]
        loads += [(18 * tile + 2.6, 7.4, f"load tile {tile}", COPYING)]
    _track(axes, 1.5, "producer", loads)
    _track(axes, 3, "consumers", consumed(5, 0) + consumed(23, 1))
    label(axes, 0.5, 5.8, "persistent", weight="bold")
    loads = [(0, 2.6, "set up", PALE), (2.6, 7.4, "load tile 0", COPYING)]
    loads += [(10, 13, "load tile 1", COPYING), (23, 13, "load tile 2", COPYING)]
    _track(axes, 6.5, "producer", loads)
    _track(axes, 8, "consumers", [*consumed(5, 0), *consumed(18, 1), (31, 5, "…", MULTIPLYING)])
    _time(axes, 10.5)
    return sheet


@illustration
def way_out() -> Figure:
    """One direct store by a warp fills half a sector in each of eight rows. The copy engine
    stores whole rows from the buffer."""
    sheet, axes = canvas(44, 10.6)
    for x, title in ((1, "one store by a warp, from registers"), (24, "the copy engine's store")):
        label(axes, x, 0.9, title, weight="bold")
        for row in range(8):
            for sector in range(4):
                left, y = x + 4.7 * sector, 1.7 + 0.95 * row
                box(axes, left, y, 4.7, 0.95, colour=PALE if x == 1 else STORING, lw=2)
            if x == 1:
                text = f"lanes {4 * row}–{4 * row + 3}"
                box(axes, x, 1.7 + 0.95 * row, 2.35, 0.95, colour=STORING, lw=2)
                label(axes, x + 2.5, 2.2 + 0.95 * row, text, size=6.5)
        label(axes, x + 9.4, 9.9, "8 rows of out; a box is a 32-byte sector", ha="center", size=9)
    return sheet


@illustration
def bias_as_a_tile() -> Figure:
    """With a stride of 0 down the rows, the bias looks like a tile whose rows are all the same.
    Partitioned like the accumulator, it gives a lane the entries for its own columns."""
    sheet, axes = canvas(44, 12.6)
    label(axes, 7.5, 1.2, "in memory", ha="right")
    label(axes, 7.5, 7.4, "as a tile, with\nstrides (0, 1)", ha="right")
    for column in range(24):
        x = 8 + 1.1 * column
        box(axes, x, 0.7, 1.1, 1, column, SHARED, 8)
        for row in range(11):
            mine = row % 8 == 1 and column % 8 // 2 == 1
            box(axes, x, 3.2 + 0.8 * row, 1.1, 0.8, column, ORANGE if mine else PALE, 7)
    arrow(axes, (21.2, 1.8), (21.2, 3.1))
    text = "partition_C gives lane 5\nthe orange elements:\n\n2, 3, 2, 3, 10, 11, 10, 11, …"
    label(axes, 35.2, 7.4, text, size=9)
    return sheet


@illustration
def blackwell() -> Figure:
    """On Hopper the consumers stop multiplying for each epilogue. On Blackwell the tensor cores
    fill one half of tensor memory while other warps empty the other half."""
    sheet, axes = canvas(44, 11.4)
    label(axes, 0.5, 0.8, "this lesson: the accumulator is in registers", weight="bold")
    products = [(12 * t, 9, f"tile {t}", MULTIPLYING) for t in range(3)]
    _track(axes, 1.5, "tensor cores", products)
    _track(axes, 3, "epilogue", [(12 * t + 9, 3, f"tile {t}", STORING) for t in range(3)])
    label(axes, 0.5, 5.8, "Blackwell: two accumulators, in tensor memory", weight="bold")
    products = [(9 * t, 9, f"tile {t}, into half {t % 2}", MULTIPLYING) for t in range(4)]
    _track(axes, 6.5, "tensor cores", products)
    _track(axes, 8, "epilogue", [(9 * t + 9, 3, f"tile {t}", STORING) for t in range(3)])
    _time(axes, 10.5)
    return sheet
