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

REGISTER_KB = 256  # in an SM


@illustration
def where_a_row_fits() -> Figure:
    """Rows as float32, against the 256 KB of registers in an SM. A row of 131,072 needs all the
    registers of two SMs, and a row of 262,144 those of four."""
    sheet = figure(2.6)
    axes = sheet.subplots()
    widths = [8192, 32_768, 131_072, 262_144]
    sizes = [4 * width / 1024 for width in widths]
    colours = [BLUE if size < REGISTER_KB else ORANGE for size in sizes]
    axes.barh([f"{width:,}" for width in widths], sizes, 0.6, color=colours)
    for sms in range(1, 5):
        axes.axvline(sms * REGISTER_KB, color=INK if sms == 1 else GREY, lw=1.5, ls="--")
        axes.text((sms - 0.5) * REGISTER_KB, -0.7, f"registers of SM {sms}", ha="center")
    axes.set(xlim=(0, 1040), ylim=(3.5, -1.2), xticks=range(0, 1025, REGISTER_KB))
    axes.set(xlabel="KB, as float32", ylabel="width of the row")
    return sheet


@illustration
def all_to_all() -> Figure:
    """Each of four blocks sends its value to the slot with its own rank, in every block. Each
    block then holds all four values and merges them for itself."""
    sheet, axes = canvas(40, 12.4)
    values = [10, 20, 30, 40]
    for y, text in ((2.6, "block_reduce"), (7.7, "slots"), (10.6, "reduce_slots")):
        label(axes, 5.4, y, text, ha="right", family="monospace", size=9)
    for rank, value in enumerate(values):
        x = 6 + 8.4 * rank
        box(axes, x, 0.4, 7.8, 11.5, colour="white", ec=GREY, zorder=0)
        label(axes, x + 3.9, 1.1, f"rank {rank}", ha="center", weight="bold")
        box(axes, x + 2.4, 1.9, 3, 1.4, value, TINTS[rank], size=10)
        for peer in range(4):
            end = 7.5 + 8.4 * peer + 1.6 * rank, 7.2
            shown = rank == 1
            arrow(axes, (x + 3.9, 3.3), end, ORANGE if shown else GREY, lw=2 if shown else 0.6)
        cells(axes, x + 0.7, 7.2, values, TINTS[:4], width=1.6)
        arrow(axes, (x + 3.9, 8.3), (x + 3.9, 9.9))
        box(axes, x + 2.4, 9.9, 3, 1.4, sum(values), PALE, size=10)
    return sheet


@illustration
def timeline() -> Figure:
    """Three blocks start at different times. Each sets up its mailbox, arrives and loads. By then
    all have arrived, so each sends at once, and all wait for the last one's message."""
    sheet, axes = canvas(44, 11.4)
    starts, loads = (4, 7, 5.5), (15, 21, 19)
    ready = max(starts) + 3.5
    last = max(start + 3.5 + load for start, load in zip(starts, loads, strict=True)) + 2.5
    for rank, (start, load) in enumerate(zip(starts, loads, strict=True)):
        y, sent = 2.6 + 2.3 * rank, start + 3.5 + load + 2.5
        label(axes, 0.6, y + 0.8, f"rank {rank}")
        box(axes, start, y, 3.5, 1.6, "set up", TINTS[3])
        box(axes, start + 3.5, y, load, 1.6, "load, block_reduce", TINTS[0])
        box(axes, sent - 2.5, y, 2.5, 1.6, "send", TINTS[1])
        box(axes, sent, y, last + 2.5 - sent, 1.6, "wait", PALE)
        box(axes, last + 2.5, y, 4, 1.6, "merge", TINTS[0])
    for x, text in (
        (ready, "all have arrived: cluster_wait() would return"),
        (last + 2.5, "all bytes have landed"),
    ):
        axes.plot([x, x], [1.8, 9.3], color=INK, ls="--", lw=1)
        label(axes, x, 1.1, text, ha="center")
    arrow(axes, (4, 10.2), (40.5, 10.2), GREY)
    label(axes, 41, 10.2, "time", color=GREY)
    return sheet


@illustration
def exchanges(count: int) -> Figure:
    """A thread's steps, not to scale. The maximum and the sum each go through the block and the
    cluster, or they go together as one pair."""
    work, block, cluster, bus = TINTS[0], TINTS[3], TINTS[2], TINTS[1]

    def exchange(what: str) -> list[tuple[str, str]]:
        return [(f"block:\n{what}", block), (f"cluster:\n{what}", cluster)]

    load, own_max, terms = ("load", bus), ("own\nmaximum", work), ("exp,\nown sum", work)
    end = [("scale", work), ("store", bus)]
    rows = {
        "two exchanges": [load, own_max, *exchange("maximum"), terms, *exchange("sum"), *end],
        "one exchange": [load, own_max, terms, *exchange("pair"), *end],
    }
    shown = list(rows.items())[: 3 - count]
    sheet, axes = canvas(44, 0.8 + 3.2 * len(shown))
    for n, (name, steps) in enumerate(shown):
        label(axes, 6.6, 2 + 3.2 * n, name, ha="right")
        for place, (text, colour) in enumerate(steps):
            box(axes, 7.2 + 4 * place, 0.8 + 3.2 * n, 4, 2.4, text, colour)
    return sheet
