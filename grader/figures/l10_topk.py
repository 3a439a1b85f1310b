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
def strike_out() -> Figure:
    """Three rounds on one row. Each looks at every free position and takes one. Of the two 9s, the
    first wins one round and the second the next."""
    row = [3, 9, 1, 4, 7, 9, 2, 6]
    order = sorted(range(8), key=lambda col: -row[col])
    sheet, axes = canvas(30, 5.8)
    label(axes, 5.6, 0.7, "column", ha="right", color=GREY)
    cells(axes, 6, 0.2, range(8), ["white"] * 8, 1.6)
    for rank, best in enumerate(order[:3]):
        y, gone = 1.3 + 1.4 * rank, order[:rank]
        texts = ["×" if col in gone else value for col, value in enumerate(row)]
        colours = [PALE if col in gone else TINTS[col == best] for col in range(8)]
        label(axes, 5.6, y + 0.5, f"round {rank}", ha="right")
        cells(axes, 6, y, texts, colours, 1.6)
        label(axes, 19.6, y + 0.5, f"best = {row[best]}, col = {best}", family="monospace")
    return sheet


@illustration
def float_order() -> Figure:
    """Read as integers, the negative floats lie above the positive ones and run backwards. The
    wanted order rises all the way."""
    sheet = figure(2.9)
    lines = {
        "The bits as an integer": [(2, 1), (0, 1)],
        "What we want": [(0, 1), (1, 2)],
    }
    for axes, (title, halves) in zip(sheet.subplots(1, 2), lines.items(), strict=True):
        axes.plot([-1, -0.03], halves[0], color=ORANGE, lw=3, label="negative")
        axes.plot([0.03, 1], halves[1], color=BLUE, lw=3, label="positive")
        axes.axhline(1, color=GREY, lw=0.6, ls=":")
        axes.set_xticks([-1, 0, 1], ["−inf", "0", "inf"])
        axes.set_yticks([0, 1, 2], ["0", "2³¹", "2³²"])
        axes.set(title=title, xlabel="all the floats, in order")
    sheet.axes[1].legend(loc="upper left")
    return sheet


@illustration
def bitonic_split() -> Figure:
    """A run of 16 falls and then rises. With its halves laid over each other, the higher key at
    each place is one of the 8 largest."""
    first, second = np.array([16, 14, 13, 10, 8, 5, 3, 1]), np.array([2, 4, 6, 7, 9, 11, 12, 15])
    sheet = figure(2.8)
    whole, overlaid, split = sheet.subplots(1, 3, sharey=True, width_ratios=[2, 1.4, 2])
    at, wins = np.arange(8), first > second
    for half, offset, colour in ((first, 0, BLUE), (second, 8, ORANGE)):
        whole.bar(at + offset, half, color=colour)
        overlaid.plot(at, half, "o-", color=colour)
    overlaid.vlines(at, first, second, color=GREY, lw=0.8, zorder=0)
    split.bar(at, np.maximum(first, second), color=[BLUE if w else ORANGE for w in wins])
    split.bar(at + 9, np.minimum(first, second), color=[ORANGE if w else BLUE for w in wins])
    titles = "A bitonic run", "Its halves, compared", "Winners, then losers"
    for axes, title in zip(sheet.axes, titles, strict=True):
        axes.axhline(8.5, color=INK, lw=0.8, ls=":")
        axes.set(title=title, xticks=[], yticks=[])
    return sheet


@illustration
def network() -> Figure:
    """The top 4 of 8 keys. Three layers make a falling and a rising run of 4, the next keeps the
    winners, and two more sort those. Each arrow points to where the larger key goes."""
    keys = [3, 7, 8, 1, 6, 2, 4, 5]
    layers = [(1, 2), (2, 4), (1, 4), (4, 8), (2, 4), (1, 4)]
    sheet, axes = canvas(42, 14.6)

    def column(x: float, run: int) -> None:
        for i, key in enumerate(keys):
            box(axes, x, 2.5 + 1.3 * i, 1.4, 1.1, key, TINTS[i // run % 2] if run else PALE, 10)

    column(2.4, 0)
    for i in range(8):
        label(axes, 1.9, 3.05 + 1.3 * i, f"i = {i}", ha="right", color=GREY, size=8)
    for n, (gap, run) in enumerate(layers):
        x, dropping = 3.8 + 6.2 * n, run == 8
        title = "winners\nK = 4" if dropping else f"exchange\nGAP {gap}, RUN {run}"
        label(axes, x + 2.4, 1.2, title, ha="center", size=9, family="monospace")
        for i in range(len(keys)):
            end = 3.9 if dropping and i >= 4 else 4.8
            axes.plot([x, x + end], [3.05 + 1.3 * i] * 2, color=GREY, lw=0.6)
            if not i & gap:
                high, low = (i + gap, i) if i & run else (i, i + gap)
                keys[low], keys[high] = sorted((keys[i], keys[i + gap]))
                at = x + 2.4 + 0.8 * (i % gap - (gap - 1) / 2)
                arrow(axes, (at, 3.05 + 1.3 * low), (at, 3.05 + 1.3 * high), shrinkA=0, shrinkB=0)
        keys = keys[:4] if dropping else keys
        column(x + 4.8, 0 if dropping else run)
    label(axes, 27, 10.2, "the losers are dropped", color=GREY)
    text = "The larger key follows the arrow. Blue runs are being sorted to fall, orange to rise."
    label(axes, 21, 13.7, text, ha="center")
    return sheet


@illustration
def compaction() -> Figure:
    """The running total of the survivors gives each one its slot, after the two slots that earlier
    tiles have filled."""
    keys = np.array([12, 71, 30, 8, 95, 64, 41, 27, 88, 5])
    survives = keys >= 60
    total = survives.cumsum()
    colours = [TINTS[1] if s else PALE for s in survives]
    sheet, axes = canvas(30, 7.8)
    rows = {"keys": keys, "reaches a bar of 60": survives.astype(int), "running total": total}
    for n, (name, row) in enumerate(rows.items()):
        label(axes, 7.6, 0.9 + 1.2 * n, name, ha="right")
        cells(axes, 8, 0.4 + 1.2 * n, list(row), colours, 1.8)
    label(axes, 7.6, 6.2, "kept, with 2 filled before", ha="right")
    cells(axes, 8, 5.7, [77, 62, *keys[survives]], [TINTS[0]] * 2 + [TINTS[1]] * 4, 1.8)
    cells(axes, 8, 6.7, [f"slot {n}" for n in range(6)], ["white"] * 6, 1.8)
    for i in np.flatnonzero(survives):
        arrow(axes, (8.9 + 1.8 * i, 3.8), (8.9 + 1.8 * (total[i] + 1), 5.7))
    return sheet


@illustration
def radix_passes() -> Figure:
    """Radix select for the top 50 of 131,072 normally distributed scores. Each pass counts the next
    digit of the undecided keys. After two, the survivors fit a short list."""
    k, above = 50, 0
    bits = np.random.default_rng(0).standard_normal(131_072, np.float32).view(np.uint32)
    keys = np.where(bits >> 31, ~bits, bits | np.uint32(1 << 31))
    sheet = figure(3.3)
    for n, axes in enumerate(sheet.subplots(1, 2, sharey=True)):
        digits = (keys >> (27 - 5 * n)) & 31
        counts = np.bincount(digits, minlength=32)
        digit = int(np.flatnonzero(above + counts[::-1].cumsum()[::-1] >= k)[-1])
        above += int(counts[digit + 1 :].sum())
        keys = keys[digits == digit]
        parts = {"out": (0, digit, GREY), "undecided": (digit, digit + 1, ORANGE)}
        for name, (first, last, colour) in (parts | {"in": (digit + 1, 32, BLUE)}).items():
            axes.bar(range(first, last), counts[first:last], color=colour, label=name)
        axes.set(yscale="log", ylim=(0.5, 2e5), xlim=(-0.7, 31.7), xlabel="digit")
        axes.set_xticks(range(0, 32, 4))
        axes.set_title(f"Pass {n + 1} picks {digit}: {above} above, {len(keys):,} undecided")
    sheet.axes[0].set_ylabel("keys (k = 50, of 131,072)")
    sheet.axes[1].legend()
    return sheet
