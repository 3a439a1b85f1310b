import math
from itertools import accumulate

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
from grader.lessons.l08_many_tensors import ADAPTERS, GPT2_BLOCK

TILES = [3, 1, 0, 5, 2]


@illustration
def two_lists() -> Figure:
    """The size of each tensor in the two workloads. One is very uneven, the other all alike."""
    sheet = figure(2.8)
    lists = {"Blocks": 2 * GPT2_BLOCK, "Adapters": ADAPTERS}
    for axes, (name, shapes) in zip(sheet.subplots(1, 2, sharey=True), lists.items(), strict=True):
        sizes = [math.prod(shape) for shape in shapes]
        axes.bar(range(len(sizes)), sizes, 0.7, color=BLUE, snap=False)
        axes.set(yscale="log", ylim=(100, 1e7), xlabel="tensor")
        axes.set_title(f"{name}: {len(sizes)} tensors, {sum(sizes) / 1e6:.1f} million elements")
    sheet.axes[0].set_ylabel("elements")
    return sheet


@illustration
def eleven_trips() -> Figure:
    """Four launches for each tensor, with seven reads and four writes between them."""
    steps = [("blend", "mg", "c"), ("sign", "c", "c"), ("blend", "pc", "p"), ("blend", "mg", "m")]
    sheet, axes = canvas(40, 8.4)
    box(axes, 1, 6, 38, 1.6, "main memory", TINTS[1], size=10)
    for n, (kernel, reads, write) in enumerate(steps):
        x = 1 + 9.5 * n
        box(axes, x + 0.5, 0.8, 8.5, 2, kernel, TINTS[0], size=10)
        for place, name in enumerate(reads):
            at = x + 2.2 + 2 * place
            arrow(axes, (at, 6), (at, 2.8), BLUE, lw=3, mutation_scale=16)
            label(axes, at - 0.4, 4.4, name, ha="right", style="italic")
        arrow(axes, (x + 7.3, 2.8), (x + 7.3, 6), ORANGE, lw=3, mutation_scale=16)
        label(axes, x + 7.7, 4.4, write, style="italic")
    return sheet


@illustration
def starved_gpu() -> Figure:
    """A sketch of two timelines. Long kernels keep the GPU busy while the host queues the next.
    Short ones leave it idle between launches."""
    sheet, axes = canvas(40, 11.4)
    for y, title, length in (
        (0.8, "Long kernels: the host gets ahead", 6.0),
        (6.2, "Short kernels: the GPU waits for the host", 1.2),
    ):
        label(axes, 1, y, title, weight="bold")
        label(axes, 3.5, y + 1.5, "host", ha="right")
        label(axes, 3.5, y + 3.3, "GPU", ha="right")
        box(axes, 4, y + 2.7, 35, 1.2)
        free = 0.0
        for n in range(5):
            box(axes, 4 + 4 * n, y + 0.9, 4, 1.2, f"launch {n}", TINTS[n])
            start = max(free, 8 + 4 * n)
            box(axes, start, y + 2.7, length, 1.2, n, TINTS[n])
            arrow(axes, (8 + 4 * n, y + 2.1), (start, y + 2.7), GREY, lw=0.8)
            free = start + length
    label(axes, 39, 10.8, "time → (a sketch; grey is idle)", ha="right", color=GREY, size=9)
    return sheet


@illustration
def pointer_table() -> Figure:
    """A row of the table holds the addresses of one parameter, its gradient and its moment, and
    their size. The tensors themselves lie anywhere in memory."""
    sizes, starts = [3, 5, 2], [(17, 1, 28), (5, 21, 32), (14, 37, 11)]
    sheet, axes = canvas(42, 11)
    for column, name in enumerate(["p", "g", "m", "size"]):
        label(axes, 14 + 4 * column, 0.8, name, ha="center", weight="bold")
    box(axes, 1, 8.2, 40, 1.4)
    label(axes, 1, 10.3, "main memory", color=GREY)
    for tensor, (size, places) in enumerate(zip(sizes, starts, strict=True)):
        y, tint = 1.5 + 1.05 * tensor, TINTS[tensor]
        label(axes, 11.5, y + 0.5, f"tensor {tensor}", ha="right")
        texts = [*(f"{0x1000 + 0x400 * place:#x}" for place in places), 256 * size]
        cells(axes, 12, y, texts, [tint] * 4, width=4)
        for column, place in enumerate(places):
            box(axes, place, 8.2, size, 1.4, f"{'pgm'[column]}{tensor}", tint)
            if tensor == len(sizes) - 1:
                arrow(axes, (14 + 4 * column, y + 1), (place, 8.2))
    return sheet


@illustration
def tile_owners() -> Figure:
    """Five tensors with 3, 1, 0, 5 and 2 tiles. Three ends are at most 6 and the largest is 4,
    so program 6 has tile 2 of tensor 3."""
    ends, program = list(accumulate(TILES)), 6
    owners = [(tensor, tile) for tensor, count in enumerate(TILES) for tile in range(count)]
    behind = [end for end in ends if end <= program]
    sheet, axes = canvas(30, 8.6)
    tints = [TINTS[tensor] for tensor, _ in owners]
    rows = {
        "program": range(len(owners)),
        "its tensor": [tensor for tensor, _ in owners],
        "its tile": [tile for _, tile in owners],
    }
    for n, (name, texts) in enumerate(rows.items()):
        label(axes, 4.5, 1.1 + n, name, ha="right")
        cells(axes, 5, 0.6 + n, texts, tints if n else [PALE] * len(owners), width=2)
    box(axes, 5 + 2 * program, 0.6, 2, 3, "", "none", ec=INK, lw=1.6)
    label(axes, 4.5, 5.5, "tiles in tensor", ha="right")
    cells(axes, 5, 5, TILES, TINTS[: len(TILES)], width=2)
    label(axes, 4.5, 6.5, "ends", ha="right")
    cells(axes, 5, 6, ends, TINTS[: len(TILES)], width=2)
    box(axes, 5, 6, 2 * len(behind), 1, "", "none", ec=INK, lw=1.6)
    label(axes, 5 + len(behind), 7.6, f"at most {program}", ha="center")
    label(
        axes, 17, 5.2, f"Program {program} has {len(behind)} ends behind it: tensor {len(behind)}."
    )
    tile = f"{program} − {max(behind)} = {program - max(behind)}"
    label(axes, 17, 6.2, f"The largest is {max(behind)}, so its tile is {tile}.")
    return sheet


@illustration
def two_stage_norm() -> Figure:
    """Launch 1 turns every tile of every tensor into a sum of squares. Launch 2 adds those up
    and takes the root."""
    sheet, axes = canvas(40, 10.4)
    for y, name in ((1.4, "gradients"), (5.2, "partial sums"), (9, "out")):
        label(axes, 5.5, y, name, ha="right")
    owners = [tensor for tensor, count in enumerate(filter(None, TILES)) for _ in range(count)]
    for program, tensor in enumerate(owners):
        x, slot = 6 + 2.1 * program + 1.5 * tensor, 11.5 + 1.5 * program
        box(axes, x, 0.8, 2.1, 1.2, "tile", TINTS[tensor])
        arrow(axes, (x + 1.05, 2), (slot + 0.75, 4.6), GREY, lw=0.8)
        box(axes, slot, 4.6, 1.5, 1.2, "Σg²", TINTS[tensor], size=8)
        arrow(axes, (slot + 0.75, 5.8), (18.25 + 0.3 * program, 8.4), GREY, lw=0.8)
    box(axes, 17.25, 8.4, 5, 1.2, "√ of the sum")
    label(axes, 35, 3.3, "launch 1", weight="bold")
    label(axes, 35, 7.1, "launch 2", weight="bold")
    return sheet
