import numpy as np
from matplotlib.figure import Figure

from grader.figures.style import (
    BLUE,
    GREY,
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
from grader.recorded import recording


@illustration
def row_stride() -> Figure:
    """A 3 by 5 view of a 3 by 8 tensor: in memory, its rows start 8 elements apart."""
    sheet, axes = canvas(28, 4.6)
    texts = [f"{i // 8},{i % 8}" if i % 8 < 5 else "" for i in range(24)]
    cells(axes, 2, 1.8, texts, [TINTS[i // 8] if i % 8 < 5 else PALE for i in range(24)])
    arrow(axes, (2, 1.4), (10, 1.4), arrowstyle="<|-|>")
    label(axes, 6, 0.9, "x.stride(0) = 8", ha="center", family="monospace")
    arrow(axes, (10, 1.4), (15, 1.4), arrowstyle="<|-|>")
    label(axes, 12.5, 0.9, "width = 5", ha="center", family="monospace")
    for row in range(3):
        label(axes, 2 + 8 * row, 3.4, f"↑ x_ptr + {row} * stride", family="monospace")
    return sheet


@illustration
def trips(*kernels: str) -> Figure:
    """Each arrow is the whole matrix crossing the bus. Only what is inside one box stays in
    registers."""
    sheet, axes = canvas(40, 8.4)
    box(axes, 1, 6, 38, 1.6, "main memory", TINTS[1], size=10)
    width = 38 / len(kernels)
    for n, kernel in enumerate(kernels):
        x = 1 + n * width
        box(axes, x + 0.5, 0.8, width - 1, 2, kernel, TINTS[0], size=10)
        arrow(axes, (x + width / 3, 6), (x + width / 3, 2.8), BLUE, lw=3, mutation_scale=16)
        label(axes, x + width / 3 - 0.5, 4.4, "read x", ha="right")
    arrow(axes, (39 - width / 3, 2.8), (39 - width / 3, 6), ORANGE, lw=3, mutation_scale=16)
    label(axes, 39.5 - width / 3, 4.4, "write out")
    return sheet


@illustration
def running_sum() -> Figure:
    """The terms of the sum after each tile. When the maximum rises, all earlier terms shrink by
    the same factor."""
    x = np.array([1.0, 2.0, 0.5, 1.5, 2.2, 3.0, 1.0, 2.4, 2.0, 0.5, 2.6, 1.2])
    sheet = figure(2.9)
    before = -np.inf
    for step, axes in enumerate(sheet.subplots(1, 3, sharey=True)):
        old, seen = 4 * step, 4 * step + 4
        top = x[:seen].max()
        terms = np.exp(x[:seen] - top)
        if old and top > before:
            axes.bar(range(old), np.exp(x[:old] - before), fc="none", ec=GREY, ls=":")
            axes.text(1.5, 1.05, f"× exp({before:g} − {top:g})", ha="center")
        axes.bar(range(seen), terms, color=[BLUE] * old + [ORANGE] * 4)
        axes.set(xlim=(-0.7, 11.7), ylim=(0, 1.2), xlabel="x")
        axes.set_xticks(range(seen), [f"{value:g}" for value in x[:seen]], size=8)
        axes.set_title(f"after tile {step}: max {top:g}, sum {terms.sum():.2f}")
        axes.set_ylabel("" if step else "exp(x − max)")
        before = top
    return sheet


@illustration
def busy_sms() -> Figure:
    """With one program per row, 4 rows occupy 4 SMs. Cut into chunks, they occupy all."""
    sms = recording().roofs.sms
    sheet, axes = canvas(48, 9)
    for x, title, busy in ((1, "One program per row", 4), (25, "One program per chunk", sms)):
        label(axes, x, 1, f"{title}: {busy} of {sms} SMs at work", weight="bold")
        for sm in range(sms):
            colour = TINTS[sm * 4 // busy] if sm < busy else PALE
            box(axes, x + sm % 22, 2 + sm // 22, colour=colour)
    return sheet


@illustration
def split_and_merge() -> Figure:
    """Launch 1 turns each chunk into a pair. In launch 2 every program merges all of its row's
    pairs, then writes its own chunk."""
    sheet, axes = canvas(40, 11.4)
    for y, name in ((1.2, "one row of x"), (5.2, "scratch"), (9.4, "one row of out")):
        label(axes, 6.5, y + 0.2, name, ha="right")
    for n in range(4):
        x = 7 + 6.5 * n
        box(axes, x, 0.8, 6.5, 1.3, f"chunk {n}", TINTS[n])
        arrow(axes, (x + 3.25, 2.1), (x + 3.25, 4.8))
        box(axes, x + 1, 4.8, 4.5, 1.3, f"max{n}, sum{n}", TINTS[n])
        for m in range(4):
            arrow(axes, (x + 3.25, 6.1), (9.5 + 6.5 * m + n / 2, 9), GREY, lw=0.8)
        box(axes, x, 9, 6.5, 1.3, f"chunk {n}", TINTS[n])
    label(axes, 34, 3.4, "launch 1", weight="bold")
    label(axes, 34, 7.5, "launch 2", weight="bold")
    return sheet
