import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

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
from grader.recorded import recording

TOKENS, HIDDEN, CLASSES, ITEMSIZE = 16_384, 4096, 128_000, 2


@illustration
def prediction_minus_truth() -> Figure:
    """The softmax of one row, the one-hot row of its target, and their difference."""
    words = ["bed", "floor", "mat", "moon", "roof", "sofa"]
    terms = np.exp([1.2, 2.0, 1.6, -1.0, 0.3, 1.0])
    p, y = terms / terms.sum(), np.arange(6) == 2
    panels = {"p: “the cat sat on the …”": p, "y: it was “mat”": 1.0 * y, "gradient: p − y": p - y}
    sheet = figure(2.7)
    for axes, (title, values) in zip(
        sheet.subplots(1, 3, sharey=True), panels.items(), strict=True
    ):
        bars = axes.bar(words, values, color=[ORANGE if hot else BLUE for hot in y])
        axes.bar_label(bars, fmt="%.2f", size=8, padding=2)
        axes.axhline(0, color=GREY, lw=0.8)
        axes.set(title=title, ylim=(-1, 1.2))
    return sheet


@illustration
def scatter() -> Figure:
    """Each target picks the column of its row that gets a 1. A target of -100 picks none."""
    targets = [2, 7, -100, 0, 7]
    sheet, axes = canvas(28, 7.6)
    label(axes, 3, 1, "target", ha="center", weight="bold")
    label(axes, 16.6, 1, "offset in out", weight="bold")
    for column in range(8):
        label(axes, 8.5 + column, 1.3, str(column), ha="center", color=GREY, size=8)
    label(axes, 12, 0.5, "out", ha="center", weight="bold")
    for row, target in enumerate(targets):
        y, tint = 1.8 + 1.05 * row, TINTS[row] if target >= 0 else PALE
        box(axes, 2, y, 2, 1, str(target).replace("-", "−"), tint)
        hot = [column == target for column in range(8)]
        cells(axes, 8, y, [int(h) for h in hot], [tint if h else PALE for h in hot])
        if target >= 0:
            arrow(axes, (4.2, y + 0.5), (7.8, y + 0.5))
            label(axes, 16.6, y + 0.5, f"{row} × 8 + {target} = {8 * row + target}")
        else:
            label(axes, 6, y + 0.5, "masked", ha="center", color=GREY)
            label(axes, 16.6, y + 0.5, f"none: {row} × 8 − 100 is outside the tensor", color=GREY)
    return sheet


@illustration
def compare_not_load() -> Figure:
    """Comparing each tile's columns with the target gives the one-hot row, in registers."""
    sheet, axes = canvas(32, 5.6)
    label(axes, 6.4, 2, "a tile's columns", ha="right")
    label(axes, 6.4, 4.4, "equal to target 11?", ha="right")
    for tile in range(3):
        x, columns = 7 + 8.3 * tile, range(8 * tile, 8 * tile + 8)
        label(axes, x + 4, 0.8, f"tile {tile}", ha="center")
        cells(axes, x, 1.5, columns, [TINTS[1] if c == 11 else TINTS[0] for c in columns])
        arrow(axes, (x + 3.5, 2.6), (x + 3.5, 3.8), GREY)
        hot = [column == 11 for column in columns]
        cells(axes, x, 3.9, [int(h) for h in hot], [TINTS[1] if h else PALE for h in hot])
    return sheet


@illustration
def lifetimes() -> Figure:
    """Scratch memory over time. Separate logits and gradient peak at two matrices, overwriting
    at one, and chunks at a quarter of one."""
    whole = TOKENS * CLASSES * ITEMSIZE / 1e9
    chunks = TOKENS // HIDDEN
    sheet = figure(3.3)
    apart, in_place, chunked = sheet.subplots(1, 3, sharey=True)
    apart.bar(0, whole, 2, align="edge", color=TINTS[0], label="logits")
    apart.bar([1, 2], whole, [1, 2], [whole, 0], align="edge", color=TINTS[1], label="gradient")
    for axes, parts in ((in_place, 1), (chunked, chunks)):
        starts = np.arange(parts) * 4 / parts
        axes.bar(starts, whole / parts, 1.5 / parts, align="edge", color=TINTS[0])
        axes.bar(starts + 1.5 / parts, whole / parts, 2.5 / parts, align="edge", color=TINTS[1])
    for axes in (apart, in_place):
        axes.set_xticks(np.arange(4) + 0.5, ["logits", "loss", "dx", "dw"])
    chunked.set_xticks(np.arange(chunks) + 0.5, [f"chunk {n}" for n in range(chunks)])
    for axes, title, peak in (
        (apart, "Two tensors", 2 * whole),
        (in_place, "Rung 3: one tensor", whole),
        (chunked, "Rung 4: one chunk", whole / chunks),
    ):
        axes.axhline(peak, color=INK, ls=":", lw=1)
        axes.text(3.95, peak + 0.2, f"peak {peak:.1f} GB", ha="right")
        axes.set(title=title, xlim=(0, 4), ylim=(0, 2.3 * whole), xlabel="time →")
    apart.set_ylabel("scratch, GB")
    sheet.legend(loc="outside right center")
    sheet.suptitle(f"Computed for {TOKENS:,} tokens × {CLASSES:,} classes, 2 bytes each", size=9)
    return sheet


@illustration
def one_chunk() -> Figure:
    """One chunk of x makes one chunk of logits, and so its own rows of dx and a term of dw."""
    sheet, axes = canvas(40, 12.6)
    for x, width, name in ((1, 3, "x"), (11, 18, "logits, then their gradient"), (36, 3, "dx")):
        label(axes, x + width / 2, 0.8, name, ha="center", weight="bold")
        for n in range(4):
            y = 1.5 + 1.6 * n
            if width == 3:
                box(axes, x, y, width, 1.6, "", TINTS[1] if n == 3 else PALE)
            elif n == 3:
                box(axes, x, y, width, 1.6, "this chunk: all that is in memory", TINTS[1])
            else:
                box(axes, x, y, width, 1.6, "done with, and overwritten", "none", ec=GREY, ls=":")
    for left, text in ((4.2, "@ weight.T"), (29.2, "@ weight")):
        arrow(axes, (left, 7.1), (left + 6.6, 7.1))
        label(axes, left + 3.3, 6.4, text, ha="center", family="monospace")
    arrow(axes, (20, 8), (20, 10.2))
    label(axes, 20.5, 9.1, "transposed, times this chunk of x")
    box(axes, 11, 10.3, 18, 1.6, "dw: every chunk adds to all of it", TINTS[0])
    return sheet


@illustration
def chunk_size() -> Figure:
    """Modelled time and scratch memory against chunk size. Time stops falling at a few hundred
    tokens, while memory is still small."""
    roofs = recording().roofs
    chunk = np.geomspace(16, TOKENS, 200)
    weight_bytes, logits_bytes = CLASSES * HIDDEN * ITEMSIZE, chunk * CLASSES * ITEMSIZE
    arithmetic = 2 * chunk * HIDDEN * CLASSES / roofs.tensor
    products = sum(
        np.maximum(arithmetic, (trips * weight_bytes + logits_bytes) / roofs.bandwidth)
        for trips in (1, 1, 2)
    )
    seconds = TOKENS / chunk * (products + 2 * logits_bytes / roofs.bandwidth)
    sheet = figure(3.2)
    time = sheet.subplots()
    memory = time.twinx()
    time.plot(chunk, seconds * 1e3, color=BLUE, lw=2)
    memory.plot(chunk, logits_bytes / 1e9, color=ORANGE, lw=2)
    time.set(xscale="log", xlabel="tokens in a chunk", ylim=(0, None))
    time.set_title(f"Modelled: {TOKENS:,} tokens, hidden {HIDDEN:,}, {CLASSES:,} classes")
    time.set_xticks(4 ** np.arange(2, 8))
    time.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    time.xaxis.set_minor_formatter(NullFormatter())
    time.set_ylabel("least time, ms", color=BLUE)
    memory.set_ylabel("scratch, GB", color=ORANGE)
    memory.set_ylim(0)
    memory.spines.right.set_visible(True)
    return sheet
