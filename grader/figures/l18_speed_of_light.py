import numpy as np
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
    figure,
    illustration,
    label,
)


@illustration
def teams_by_width() -> Figure:
    """Rows of 128 take four lanes each, so eight share a warp. A row of 4,096 takes a block of four
    warps, and a row of 131,072 a cluster of eight blocks."""
    sheet, axes = canvas(44, 11.6)
    levels = [
        ("rows of 128", "a warp: eight teams of 4 lanes", [("", TINTS[n // 4]) for n in range(32)]),
        ("a row of 4,096", "a block: one team of 128 threads", [("warp", TINTS[0])] * 4),
        ("a row of 131,072", "a cluster: one team of 2,048 threads", [("block", TINTS[0])] * 8),
    ]
    for n, (width, about, parts) in enumerate(levels):
        y, step = 1.7 + 3.7 * n, 34 / len(parts)
        label(axes, 8, y + 0.8, width, ha="right", weight="bold")
        label(axes, 8.8, y - 0.7, about)
        for place, (text, colour) in enumerate(parts):
            box(axes, 8.8 + place * step, y, step, 1.6, text or place, colour, lw=2 if text else 1)
    return sheet


@illustration
def registers_of_an_sm() -> Figure:
    """An SM's registers come to 256 for each thread of a block of 256. With a float32 share and the
    weights, a block takes about 112 of them, and two fit. With the share packed it takes 80, and
    three fit."""
    sheet = figure(2.5)
    axes = sheet.subplots()
    for y, share in enumerate((64, 32)):
        parts = [("share", share, TINTS[0]), ("weights", 32, TINTS[1]), ("rest", 16, TINTS[7])]
        block = sum(count for _, count, _ in parts)
        for start in range(0, 256 - block + 1, block):
            axes.barh(y, block, 0.66, left=start, fill=False, ec=INK, lw=1.5, zorder=3)
            left = start
            for text, count, colour in parts:
                bar = axes.barh(y, count, 0.66, left=left, color=colour, ec="white")
                axes.bar_label(bar, [f"{text}\n{count}"], label_type="center", size=9)
                left += count
    axes.axvline(256, color=INK, ls="--")
    axes.set_yticks([0, 1], ["as float32:\n2 blocks", "packed:\n3 blocks"])
    axes.set(xlim=(-1, 260), ylim=(1.5, -0.5), xticks=range(0, 257, 64))
    axes.set_xlabel("an SM's 65,536 registers, divided by the 256 threads of a block")
    return sheet


@illustration
def merging_moments() -> Figure:
    """A group of six values with mean 4 and a group of two with mean 12. The joint mean is 6, a
    quarter of the way across the gap. The joint spread is the two spreads plus 96 for the gap."""
    sheet, axes = canvas(44, 11.5)
    a, b = [1.0, 3.0, 3.5, 4.5, 5.0, 7.0], [11.0, 13.0]
    groups = [("a", a, [BLUE] * 6), ("b", b, [ORANGE] * 2)]
    groups.append(("both", a + b, [BLUE] * 6 + [ORANGE] * 2))

    def at(value: float) -> float:
        return 4 + 1.8 * value

    for (name, values, colours), y in zip(groups, (2, 5, 9.5), strict=True):
        mean = float(np.mean(values))
        spread = sum((value - mean) ** 2 for value in values)
        axes.plot([at(0), at(14)], [y, y], color=PALE, lw=3, zorder=0)
        axes.scatter([at(value) for value in values], [y] * len(values), c=colours, s=45)
        axes.plot([at(mean)] * 2, [y - 0.8, y + 0.8], color=INK, lw=2)
        label(axes, 3.2, y, name, ha="right", weight="bold")
        label(axes, 30.5, y, f"count {len(values)},  mean {mean:g},  spread {spread:g}")
    arrow(axes, (at(4), 2.9), (at(6) - 0.1, 8.6), BLUE)
    arrow(axes, (at(12), 5.9), (at(6) + 0.2, 8.6), ORANGE)
    label(axes, at(4.7) - 0.3, 6.8, "6 values × 2² = 24", ha="right", color=BLUE)
    label(axes, at(9.6), 7.8, "2 values × 6² = 72", color="#9a6a00")
    label(axes, 30.5, 10.7, "= 20.5 + 2 + 24 + 72", color=GREY)
    return sheet


@illustration
def finding_the_target() -> Figure:
    """Three threads hold two vectors of four columns each. Every register's column is compared with
    the target, 17. One matches, and only it has 1 subtracted."""
    sheet, axes = canvas(44, 7.6)
    for y, text in ((2.4, "columns"), (4.2, "== 17"), (6, "gradient")):
        label(axes, 4.6, y + 0.5, text, ha="right", family="monospace", size=9)
    for thread in range(3):
        x = 5.2 + 12.9 * thread
        columns = [12 * turn + 4 * thread + n for turn in range(2) for n in range(4)]
        marks = [TINTS[1] if column == 17 else PALE for column in columns]
        label(axes, x, 1.3, f"registers of thread {thread}")
        cells(axes, x, 2.4, columns, [TINTS[0]] * 8, width=1.5)
        cells(axes, x, 4.2, ["yes" if c == 17 else "no" for c in columns], marks, width=1.5)
        cells(axes, x, 6, ["p−1" if c == 17 else "p" for c in columns], marks, width=1.5)
    return sheet


@illustration
def instruction_budget() -> Figure:
    """Rough instructions for each element. The textbook softmax spends about 37 of the 40 that the
    bus leaves time for, most of them on two exponentials and a division. Fast math spends 13."""
    sheet = figure(2.3)
    axes = sheet.subplots()
    rest = ("unpack, maximum,\nsum, one-hot, pack", 9, TINTS[7])
    exp = ("library exp", 9, TINTS[1])
    kernels = {
        "textbook": [rest, exp, exp, ("division", 10, TINTS[2])],
        "fast math": [rest, ("2ˣ", 3, TINTS[1]), ("×", 1, TINTS[2])],
    }
    for name, parts in kernels.items():
        start = 0
        for text, count, colour in parts:
            bar = axes.barh(name, count, 0.7, left=start, color=colour, ec="white")
            axes.bar_label(bar, [text], label_type="center", size=9)
            start += count
    axes.axvline(40, color=INK, ls="--")
    axes.text(
        39.6, 1, "all that there is time for\nat the speed of a copy", ha="right", va="center"
    )
    axes.set(xlim=(0, 42), ylim=(1.5, -0.5), xlabel="instructions for each element, roughly")
    return sheet


@illustration
def head_body_tail() -> Figure:
    """Four rows of 29 two-byte elements, set against the 16-byte boundaries. Each row starts at a
    different distance from one, and is cut into a head, whole vectors and a tail. The edges are
    numbered by the member that takes them."""
    sheet, axes = canvas(46, 10.4)
    width, length, left = 29, 8, 4.5
    for row in range(4):
        y, start = 2 + 1.6 * row, row * width % length
        head = -start % length
        vectors = (width - head) // length
        tail = width - head - vectors * length
        body = left + start + head
        label(axes, left - 0.8, y + 0.5, f"row {row}", ha="right")
        cells(axes, left + start, y, range(head), [TINTS[1]] * head)
        for vector in range(vectors):
            box(axes, body + vector * length, y, length, 1, f"vector {vector}", TINTS[0])
        cells(axes, body + vectors * length, y, range(head, head + tail), [TINTS[2]] * tail)
    for boundary in range(6):
        axes.plot([left + boundary * length] * 2, [1.5, 8.3], color=INK, lw=0.8, ls="--")
    label(axes, left, 0.8, "dashed: every 16 bytes", color=GREY)
    for n, (text, colour) in enumerate((("head", 1), ("body", 0), ("tail", 2))):
        box(axes, left + 4.4 * n, 8.9, 4, 1, text, TINTS[colour])
    label(axes, left + 14, 9.4, "An edge shows the member that takes it.", color=GREY)
    return sheet


@illustration
def offsets_wrap() -> Figure:
    """A row's offset against its number, for 128,256 columns. In 64 bits it rises in a straight
    line. In 32 bits it turns negative at row 16,744, and comes back to 0 at twice that."""
    sheet = figure(2.8)
    axes = sheet.subplots()
    rows = np.arange(0, 45_000, 25)
    wide = rows * 128_256
    axes.plot(rows, wide / 1e9, color=BLUE, lw=2)
    axes.plot(rows, wide.astype(np.int32) / 1e9, color=ORANGE, lw=2, ls="--")
    axes.axhline(0, color=GREY, lw=0.8)
    axes.text(30_000, 4.7, "Int64", color=BLUE, weight="bold")
    axes.text(14_000, -1.6, "Int32", color="#9a6a00", weight="bold")
    axes.text(26_000, -1.7, "outside the tensor")
    axes.text(35_000, 1.75, "another token's row")
    axes.set(xlabel="row", ylabel="offset, billions of elements", xlim=(0, 45_000))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return sheet


@illustration
def merging_runs() -> Figure:
    """One run is laid backwards under another. The winners of the eight pairs are the best eight,
    falling and then rising. Three layers of four comparisons, 4, 2 and 1 apart, sort them."""
    sheet, axes = canvas(44, 14.2)
    a, b = [15, 13, 12, 9, 7, 4, 2, 1], [3, 5, 6, 8, 10, 11, 14, 16]

    def show(y: float, text: str, keys: list[int], kept: list[int], note: str = "") -> None:
        label(axes, 11.4, y + 0.5, text, ha="right")
        colours = [PALE if key not in kept else TINTS[key in b] for key in keys]
        cells(axes, 12, y, keys, colours, width=2.6)
        label(axes, 33.6, y + 0.5, note, color=GREY)

    keys = list(map(max, a, b))
    show(0.6, "one run", a, keys)
    show(1.7, "the other, backwards", b, keys)
    show(3.7, "the winner of each pair", keys, keys, "8 comparisons")
    for layer, gap in enumerate((4, 2, 1)):
        y = 6.7 + 3 * layer
        for i in range(8):
            for source in (i, i ^ gap):
                axes.plot([13.3 + 2.6 * source, 13.3 + 2.6 * i], [y - 2, y], color=GREY, lw=0.7)
        keys = [(min if i & gap else max)(keys[i], keys[i ^ gap]) for i in range(8)]
        show(y, f"partners {gap} apart", keys, keys, "4 comparisons")
    return sheet
