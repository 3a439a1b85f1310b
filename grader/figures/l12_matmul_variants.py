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


@illustration
def epilogue() -> Figure:
    """As two kernels, the output crosses the bus three times. With an epilogue, once."""
    sheet, axes = canvas(44, 9.6)

    def trip(x: float, name: str, write: bool) -> None:
        start, end = (4, 7.2) if write else (7.2, 4)
        arrow(axes, (x, start), (x, end), ORANGE if write else BLUE, lw=3, mutation_scale=16)
        label(axes, x + 0.5, 5.6, name)

    for x, title in ((1, "Two kernels"), (25, "One, with an epilogue")):
        label(axes, x, 1, title, weight="bold")
        box(axes, x, 2, 10, 2, "main loop", TINTS[0], size=10)
        trip(x + 2, "a, b", write=False)
    box(axes, 13, 2, 8, 2, "+ bias, activation", TINTS[2], size=10)
    box(axes, 35, 2, 8, 2, "+ bias, activation", TINTS[2], size=10)
    for x, width in ((1, 10), (13, 8), (25, 18)):
        box(axes, x, 2, width, 2, colour="none", ec=INK)
    trip(8, "a @ b", write=True)
    trip(14, "a @ b", write=False)
    trip(19, "out", write=True)
    trip(41, "out", write=True)
    for x, width in ((1, 20), (25, 18)):
        box(axes, x, 7.2, width, 1.6, "main memory", TINTS[1], size=10)
    return sheet


@illustration
def mlp() -> Figure:
    """Forwards, the activation follows the first layer's product. Backwards, its slope follows
    the second layer's."""
    sheet, axes = canvas(44, 11.4)
    label(axes, 1, 1, "Forwards", weight="bold")
    label(axes, 1, 6.2, "Backwards", weight="bold")
    steps = (
        (2, 4, "x @ w1", TINTS[0]),
        (2, 16, "add the bias to get z,\nthen gelu(z)", TINTS[2]),
        (2, 31, "h @ w2", TINTS[0]),
        (7.2, 31, "dy @ w2.T", TINTS[0]),
        (7.2, 16, "× slope(z)\nand column sums", TINTS[2]),
        (7.2, 4, "the first layer's\ngradients", TINTS[0]),
    )
    for y, x, text, colour in steps:
        box(axes, x, y, 8, 2.4, text, colour, size=10)
    gaps = ((1, 4), (12, 16), (24, 31), (39, 42.5))
    names = zip(("x", "", "h", "y"), ("dx", "dz", "dh", "dy"), strict=True)
    for (left, right), (forwards, backwards) in zip(gaps, names, strict=True):
        arrow(axes, (left, 3.2), (right, 3.2))
        arrow(axes, (right, 8.4), (left, 8.4))
        label(axes, (left + right) / 2, 2.6, forwards, ha="center")
        label(axes, (left + right) / 2, 7.8, backwards, ha="center")
    for edge, top, width in ((3.6, 1.6, 20.8), (15.6, 6.8, 23.8)):
        box(axes, edge, top, width, 3.2, colour="none", ec=INK, ls="--")
        label(axes, edge + width / 2, top + 3.8, "one kernel", ha="center", size=9)
    arrow(axes, (20, 4.4), (20, 7.2), GREY)
    label(axes, 20.4, 5.8, "z is saved", size=9, color=GREY)
    return sheet


@illustration
def triangle() -> Figure:
    """Of 6 by 6 tiles, the 21 on and below the diagonal are computed. The other 15 are copies."""
    sheet, axes = canvas(26, 7.4)
    side = 6
    for row in range(side):
        for col in range(side):
            colour = TINTS[1] if row == col else TINTS[0] if col < row else PALE
            box(axes, 3 + col, 0.7 + row, colour=colour)
    for row, col in ((4, 1), (1, 4)):
        box(axes, 3 + col, 0.7 + row, 1, 1, f"{row}, {col}", "none", ec=INK)
    arrow(axes, (5, 4.7), (7, 2.7))
    key = (
        (TINTS[0], "computed once, stored twice"),
        (TINTS[1], "on the diagonal: its own mirror image"),
        (PALE, "never computed: out[j, i] is out[i, j]"),
    )
    for n, (colour, text) in enumerate(key):
        box(axes, 11, 2 + 1.3 * n, 0.8, 0.8, colour=colour)
        label(axes, 12.2, 2.4 + 1.3 * n, text)
    return sheet


@illustration
def groups() -> Figure:
    """Groups of 300, 0, 100 and 200 rows take 3, 0, 1 and 2 rows of tiles. The launch has 8, so
    two are spare."""
    sizes, tile, scale = (300, 0, 100, 200), 128, 4.4 / 128
    sheet, axes = canvas(44, 10.4)
    label(axes, 7, 2.9, "rows of a", ha="right")
    label(axes, 7, 7.1, "rows of tiles", ha="right")
    label(axes, 7, 1.4, "offsets", ha="right")
    start = number = 0
    for group, size in enumerate(sizes):
        if not size:
            continue
        box(axes, 7.6 + start * scale, 2.1, size * scale, 1.6, f"group {group}", TINTS[group])
        for first in range(0, size, tile):
            x = 7.6 + number * tile * scale
            box(axes, x, 6.3, min(tile, size - first) * scale, 1.6, colour=TINTS[group])
            box(axes, x, 6.3, tile * scale, 1.6, colour="none", ec=INK)
            arrow(axes, (7.6 + (start + first) * scale, 3.7), (x, 6.3), GREY)
            label(axes, x + 0.2, 7.1, f"from {start + first}", size=8)
            number += 1
        start += size
        repeats = 1 + (sizes[group + 1 : group + 2] == (0,))
        label(axes, 7.6 + start * scale, 1.4, ", ".join([str(start)] * repeats), ha="center")
    for tile_m in range(start // tile + len(sizes)):
        x = 7.6 + tile_m * tile * scale
        if tile_m >= number:
            box(axes, x, 6.3, tile * scale, 1.6, "spare", ec=GREY)
        label(axes, x + tile * scale / 2, 8.7, str(tile_m), ha="center")
    label(axes, 7, 8.7, "tile_m", ha="right", family="monospace")
    label(axes, 30, 2.9, "Group 1 is empty. A tile has 128 rows.", size=9)
    return sheet
