from collections.abc import Callable

import numpy as np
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

WASTED = "#fbeccd"


@illustration
def views() -> Figure:
    """One stretch of memory, and four views of it. Each square shows its offset."""
    base = np.arange(24).reshape(4, 6)
    sheet, axes = canvas(32, 11.4)
    label(axes, 4.5, 1.1, "memory", ha="right")
    cells(axes, 5, 0.6, range(24), [TINTS[n // 6] for n in range(24)])
    for x, name, view in (
        (2, "base[:, :3]", base[:, :3]),
        (9, "base[:, ::2]", base[:, ::2]),
        (16, "base.T", base.T),
        (24, "base[0].expand(4, 6)", np.broadcast_to(base[0], (4, 6))),
    ):
        middle = x + view.shape[1] / 2
        strides = tuple(stride // view.itemsize for stride in view.strides)
        label(axes, middle, 3, name, ha="center", family="monospace")
        label(axes, middle, 3.9, f"strides {strides}", ha="center")
        for y, row in enumerate(view):
            cells(axes, x, 4.6 + y, list(row), [TINTS[n // 6] for n in row])
    return sheet


@illustration
def one_warp() -> Figure:
    """The 32 threads of a warp load a float each. With a stride of 1 they touch 4 sectors, with a
    stride of 2 they touch 8, and with a stride of 8 or more, 32."""
    shown = 72
    sheet, axes = canvas(shown + 12, 31)
    for y, stride in ((1.5, 1), (11.5, 2), (21.5, 8)):
        wanted = range(0, 32 * stride, stride)
        touched = {n // 8 for n in wanted}
        title = f"Stride {stride}: {len(touched)} sectors, {400 / len(touched):g}% of each used"
        label(axes, 8, y, title, weight="bold")
        label(axes, 7.3, y + 2, "threads", ha="right")
        label(axes, 7.3, y + 6.8, "memory", ha="right")
        for thread, n in enumerate(wanted):
            axes.plot(8.5 + thread, y + 2, "o", color=BLUE, ms=4)
            if n < shown:
                axes.plot([8.5 + thread, 8.5 + n], [y + 2, y + 6], color=BLUE, lw=0.6)
        for n in range(shown):
            colour = TINTS[0] if n in wanted else TINTS[1] if n // 8 in touched else PALE
            box(axes, 8 + n, y + 6, 1, 1.6, colour=colour)
        for sector in range(shown // 8):
            box(axes, 8 + 8 * sector, y + 6, 8, 1.6, fill=False, ec=INK)
        label(axes, shown + 8.6, y + 6.8, "· · ·")
    for y, colour, meaning in ((1.5, TINTS[0], "wanted"), (3.7, TINTS[1], "fetched for nothing")):
        box(axes, 64, y - 0.8, 1, 1.6, colour=colour)
        label(axes, 65.8, y, meaning)
    return sheet


def _matrix(axes: Axes, x: float, name: str, colour: Callable[[int, int], str | None]) -> None:
    """8 by 8, in sectors of four. `colour` is None for an element that is not asked for."""
    label(axes, x + 4, 0.8, name, ha="center")
    for row in range(8):
        for first in (0, 4):
            asked = [colour(row, col) for col in range(first, first + 4)]
            rest = WASTED if any(asked) else PALE
            cells(axes, x + first, 1.5 + row, [""] * 4, [tint or rest for tint in asked])
    for row in range(8):
        for first in (0, 4):
            box(axes, x + first, 1.5 + row, 4, 1, fill=False, ec=GREY, lw=0.8)


@illustration
def row_to_column() -> Figure:
    """A row of x fills the sectors that it touches. As a column of out, it touches a sector for
    each element."""
    sheet, axes = canvas(36, 11.2)
    _matrix(axes, 4, "x: the load touches 2 sectors", lambda r, c: BLUE if r == 2 else None)
    _matrix(axes, 24, "out: the store touches 8", lambda r, c: BLUE if c == 2 else None)
    arrow(axes, (13, 5.5), (23, 5.5), lw=2, mutation_scale=16)
    label(axes, 18, 4.7, "one program", ha="center")
    label(axes, 18, 10.4, "Each outline is a sector, drawn four elements wide.", ha="center")
    return sheet


@illustration
def through_a_tile() -> Figure:
    """A square is loaded as runs of x, turned on the chip, and stored as runs of out. Every sector
    that is touched is used in full."""
    tints = [TINTS[0], TINTS[3], TINTS[2], TINTS[6]]
    sheet, axes = canvas(36, 10.2)
    _matrix(axes, 1, "x: 4 full sectors", lambda r, c: tints[r] if r < 4 <= c else None)
    _matrix(axes, 27, "out: 4 full sectors", lambda r, c: tints[c] if c < 4 <= r else None)
    box(axes, 11.6, 2, 12.8, 6.6, fill=False, ec=INK, ls="--")
    label(axes, 18, 1.3, "on the chip", ha="center")
    for row in range(4):
        cells(axes, 12.4, 3 + row, [""] * 4, [tints[row]] * 4)
        cells(axes, 19.6, 3 + row, [""] * 4, tints)
    label(axes, 14.4, 7.7, "tile", ha="center", family="monospace")
    label(axes, 21.6, 7.7, "tl.trans(tile)", ha="center", family="monospace", size=9)
    arrow(axes, (9.1, 3.5), (12.3, 5), BLUE, lw=2)
    arrow(axes, (16.6, 5), (19.4, 5), lw=2)
    arrow(axes, (23.7, 5), (26.9, 7.5), ORANGE, lw=2)
    return sheet


@illustration
def near_and_far() -> Figure:
    """A row of 4 pixels becomes 8. Each takes three quarters of the pixel above it and one quarter
    of the neighbour on its side. At the two ends, both shares come from the same pixel."""
    x = [8, 16, 0, 32]
    sheet, axes = canvas(40, 9.6)
    label(axes, 4.4, 1.6, "x", ha="right", family="monospace")
    label(axes, 4.4, 7, "out", ha="right", family="monospace")
    for n, value in enumerate(x):
        box(axes, 5 + 7 * n, 0.8, 7, 1.6, f"x[{n}] = {value}", TINTS[n], size=10)
    for n in range(2 * len(x)):
        near = n // 2
        far = min(max(near + (1 if n % 2 else -1), 0), len(x) - 1)
        middle = 6.75 + 3.5 * n
        box(axes, middle - 1.75, 6.2, 3.5, 1.6, f"{(3 * x[near] + x[far]) / 4:g}", TINTS[near], 10)
        label(axes, middle, 8.5, f"out[{n}]", ha="center", color=GREY)
        arrow(axes, (8.5 + 7 * near, 2.4), (middle, 6.2), BLUE, lw=2.6)
        source = 8.5 + 7 * far if far != near else middle + (1.2 if n else -1.2)
        arrow(axes, (source, 2.4), (middle, 6.2), ORANGE, lw=1)
    label(axes, 34, 3.7, "near: × ¾", color=BLUE, weight="bold")
    label(axes, 34, 4.9, "far: × ¼", color=ORANGE, weight="bold")
    return sheet


@illustration
def interleaving() -> Figure:
    """Stored apart, the even and the odd columns each touch every sector of the run. Interleaved
    first, they touch each sector once."""
    sheet, axes = canvas(30, 7.8)
    even, odd = TINTS[0], TINTS[2]
    for y, name, pair, cost in (
        (0.8, "store even", (even, WASTED), "2 sectors, half used"),
        (2.4, "store odd", (WASTED, odd), "the same 2 again"),
        (5.6, "store both,\ninterleaved", (even, odd), "2 sectors, all used"),
    ):
        colours = [pair[n % 2] for n in range(16)]
        label(axes, 5.4, y + 0.5, name, ha="right")
        cells(axes, 6, y, ["" if c == WASTED else n for n, c in enumerate(colours)], colours)
        for sector in range(2):
            box(axes, 6 + 8 * sector, y, 8, 1, fill=False, ec=INK)
        label(axes, 22.6, y + 0.5, cost)
    label(axes, 14, 4.5, "or", ha="center", color=GREY)
    return sheet
