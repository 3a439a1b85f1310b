from collections.abc import Callable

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
    cells,
    illustration,
    label,
)


def _matrix(
    axes: Axes, x: float, y: float, rows: int, cols: int, colour: Callable[[int, int], str]
) -> None:
    for row in range(rows):
        cells(axes, x, y + row, [""] * cols, [colour(row, col) for col in range(cols)])


@illustration
def tree() -> Figure:
    """Eight numbers are added in pairs, so three rounds give their sum."""
    sheet, axes = canvas(36, 8.6)
    values = [3, 1, 4, 1, 5, 9, 2, 6]
    for level in range(4):
        span, y = 3 * 2**level, 0.5 + 2.2 * level
        label(axes, 6, y + 0.5, f"round {level}" if level else "the tile", ha="right")
        for n, value in enumerate(values):
            middle = 7 + span * (n + 0.5)
            box(axes, middle - 1, y, 2, 1, value, TINTS[1 if level == 3 else 0], size=10)
            for side in (-1, 1) if level else ():
                arrow(axes, (middle + side * span / 4, y - 1.2), (middle + side * 0.4, y), GREY)
        values = [a + b for a, b in zip(values[::2], values[1::2], strict=False)]
    return sheet


@illustration
def accumulator() -> Figure:
    """A row of ten is read in three tiles of four, the last padded with zeros. Each is added to
    the accumulator position by position, and one tl.sum ends it."""
    sheet, axes = canvas(38, 6.6)
    row, total = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 0, 0], [0] * 4
    label(axes, 7.4, 2, "tile of the row", ha="right")
    label(axes, 2.9, 5.9, "accumulator", ha="center")
    cells(axes, 0.5, 4.2, total, [TINTS[1]] * 4, 1.2)
    for step in range(3):
        x, tile = 8 + 7.5 * step, row[4 * step : 4 * step + 4]
        total = [a + b for a, b in zip(total, tile, strict=True)]
        label(axes, x + 2.4, 0.9, f"start = {4 * step}", ha="center", family="monospace")
        cells(axes, x, 1.5, tile, [TINTS[0] if value else PALE for value in tile], 1.2)
        cells(axes, x, 4.2, total, [TINTS[1]] * 4, 1.2)
        arrow(axes, (x - 2.6, 4.7), (x - 0.1, 4.7))
        for n in range(4):
            arrow(axes, (x + 0.6 + 1.2 * n, 2.5), (x + 0.6 + 1.2 * n, 4.2), GREY)
        label(axes, x - 0.2, 3.3, "+", ha="center", size=12)
    label(axes, 28.2, 2, "← padding")
    arrow(axes, (28, 4.7), (33, 4.7))
    label(axes, 30.5, 4.1, "tl.sum", ha="center", family="monospace")
    box(axes, 33.2, 4.2, 2, 1, sum(total), TINTS[3])
    return sheet


@illustration
def strips() -> Figure:
    """A tile that is one column uses one float of each sector that it fetches. A tile of a strip
    uses them all, and sums eight columns at once."""
    sheet, axes = canvas(58, 14.5)
    for x, wide, title in (
        (1, 1, "A program for each column"),
        (31, 8, "A program for each strip"),
    ):
        label(axes, x, 1, title, weight="bold")
        _matrix(axes, x, 2, 8, 24, lambda r, c: TINTS[1] if r < 4 and 8 <= c < 16 else PALE)
        _matrix(axes, x + 8, 2, 4, wide, lambda r, c: BLUE)
        for sector in range(24):
            box(axes, x + sector % 3 * 8, 2 + sector // 3, 8, 1, colour="none", ec=GREY, lw=0.6)
        arrow(axes, (x + 8 + wide / 2, 6.2), (x + 8 + wide / 2, 11), lw=2)
        cells(axes, x, 11, [""] * 24, [TINTS[3] if 0 <= c - 8 < wide else PALE for c in range(24)])
        label(axes, x + 24.3, 11.5, "out")
    for x, colour, text in (
        (1, BLUE, "one step's tile"),
        (11, TINTS[1], "fetched and thrown away"),
    ):
        box(axes, x, 13, colour=colour)
        label(axes, x + 1.4, 13.5, text)
    box(axes, 26, 13, 8, 1, colour=PALE, ec=GREY, lw=0.6)
    label(axes, 34.4, 13.5, "a sector of eight floats")
    return sheet


@illustration
def chunks() -> Figure:
    """Two strips make two programs. Cut into four chunks each, they make eight, and four of
    those contribute to each element of the output."""
    sheet, axes = canvas(44, 12.6)
    for x, count, title in ((5, 1, "grid = (strips,)"), (26, 4, "grid = (strips, chunks)")):
        label(axes, x, 0.9, title, family="monospace", weight="bold")
        for strip in range(2):
            for chunk in range(count):
                name = f"program {strip}, {chunk}" if count > 1 else f"program {strip}"
                y = 1.8 + 8 / count * chunk
                box(axes, x + 6 * strip, y, 6, 8 / count, name, TINTS[strip], lw=2)
            arrow(axes, (x + 6 * strip + 3, 9.8), (x + 6 * strip + 3, 11))
            text = f"{count} writers" if count > 1 else "1 writer"
            box(axes, x + 6 * strip, 11, 6, 1, text, TINTS[strip], lw=2)
        label(axes, x - 0.5, 5.8, "x", ha="right", family="monospace")
        label(axes, x - 0.5, 11.5, "out", ha="right", family="monospace")
    return sheet


@illustration
def lost_update() -> Figure:
    """Two programs both load 0 and both store 1, so one addition is lost. Two atomic additions
    are done one after the other, and give 2."""
    sheet, axes = canvas(44, 9.4)
    racing = [(0, "load 0", 0), (1, "load 0", 0), (0, "store 1", 1), (1, "store 1", 1)]
    atomic = [(0, "add 1", 1), (1, "add 1", 2)]
    for y, name in ((2.6, "program 0"), (5.1, "memory"), (7.6, "program 1")):
        label(axes, 5, y, name, ha="right")
    for x, title, events in ((6, "Load, then store", racing), (30, "Atomic", atomic)):
        label(axes, x, 0.9, title, weight="bold")
        box(axes, x, 4.5, 2, 1.2, 0)
        for n, (program, text, value) in enumerate(events):
            left, edge, memory = x + 2 + 4.5 * n, (3.2, 7)[program], (4.5, 5.7)[program]
            box(axes, left + 0.3, 2 + 5 * program, 3.9, 1.2, text, TINTS[program])
            box(axes, left, 4.5, 4.5, 1.2, value)
            start, end = (memory, edge) if text.startswith("load") else (edge, memory)
            arrow(axes, (left + 2.25, start), (left + 2.25, end))
    label(axes, 6, 8.8, "time →", color=GREY)
    return sheet


@illustration
def two_stages() -> Figure:
    """Launch 1 turns each chunk of x into one row of scratch. Launch 2 adds those rows."""
    sheet, axes = canvas(44, 10.4)
    for x, name in ((1, "x"), (18, "partials"), (35, "out")):
        label(axes, x, 0.9, name, family="monospace")
    for chunk in range(4):
        box(axes, 1, 1.6 + 2 * chunk, 8, 2, f"chunk {chunk}", TINTS[chunk], lw=2)
        box(axes, 18, 3.6 + chunk, 8, 1, f"its sums: row {chunk}", TINTS[chunk])
        arrow(axes, (9.2, 2.6 + 2 * chunk), (17.8, 4.1 + chunk))
        arrow(axes, (26.2, 4.1 + chunk), (34.8, 5.3 + chunk / 5), GREY)
    box(axes, 35, 5.1, 8, 1, colour=TINTS[7])
    label(axes, 13.5, 9.6, "launch 1: any order", ha="center", weight="bold")
    label(axes, 30.5, 9.6, "launch 2: one fixed order", ha="center", weight="bold")
    return sheet


@illustration
def either_way() -> Figure:
    """The same square tile walks down a matrix or along it. Only the two strides change places."""
    sheet, axes = canvas(56, 13)
    for x, dim, summed, kept in ((3, 0, 16, 1), (31, 1, 1, 16)):
        label(
            axes, x, 1, f"dim = {dim}: sum along stride {summed}, keep stride {kept}", weight="bold"
        )
        _matrix(axes, x, 2, 8, 16, lambda r, c: PALE)
        _matrix(axes, x, 2, *((4, 16) if dim else (8, 4)), lambda r, c: TINTS[0])
        box(axes, x, 2, 4, 4, colour="none", ec=INK, lw=1.6)
        label(axes, x + 2, 4, "tile", ha="center")
        if dim:
            arrow(axes, (x + 4.2, 4), (x + 16.8, 4), ORANGE, lw=2.5)
            _matrix(axes, x + 17, 2, 8, 1, lambda r, c: TINTS[3] if r < 4 else PALE)
            label(axes, x + 18.4, 4, "out")
        else:
            arrow(axes, (x + 2, 6.2), (x + 2, 10.8), ORANGE, lw=2.5)
            _matrix(axes, x, 11, 1, 16, lambda r, c: TINTS[3] if c < 4 else PALE)
            label(axes, x + 16.4, 11.5, "out")
    return sheet
