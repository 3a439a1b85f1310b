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


@illustration
def teams() -> Figure:
    """A thread has registers. The 32 threads of a warp talk by shuffles. The warps of a block talk
    through shared memory. Blocks have only main memory in common."""
    sheet, axes = canvas(48, 15.6)
    for n, x in enumerate((1, 24.5)):
        box(axes, x, 0.5, 22.5, 11, colour="white", ec=INK)
        label(axes, x + 0.6, 1.4, f"block {n}, on one SM", weight="bold")
        for warp in range(3):
            y = 2.4 + 1.7 * warp
            label(axes, x + 0.6, y + 0.6, f"warp {warp}", size=9)
            for lane in range(32):
                colour = ORANGE if (n, warp, lane) == (0, 0, 28) else TINTS[0]
                box(axes, x + 4 + 0.55 * lane, y, 0.55, 1.2, colour=colour)
        arrow(axes, (x + 4, 7.6), (x + 21.6, 7.6), BLUE, arrowstyle="<|-|>")
        label(axes, x + 12.8, 8.3, "within a warp: shuffles", ha="center", color=BLUE, size=9)
        box(axes, x + 0.6, 9.2, 21.3, 1.7, "between warps: shared memory", TINTS[3], size=10)
        arrow(axes, (x + 11.2, 11.5), (x + 11.2, 13.3), arrowstyle="<|-|>")
    label(axes, 19.3, 1.4, "a thread, and its registers", ha="right", size=9)
    arrow(axes, (19.5, 1.4), (20.65, 2.4))
    box(axes, 1, 13.3, 46, 1.7, "between blocks: main memory", TINTS[1], size=10)
    return sheet


@illustration
def who_loads_what() -> Figure:
    """One load of a warp of 8 lanes. With a row each, the lanes touch 8 separate places. Sharing
    a row, they touch one run of memory."""
    sheet, axes = canvas(40, 11.6)
    for x, title, by_row in ((2, "A thread per row", True), (22, "A warp per row", False)):
        label(axes, x, 0.9, title, weight="bold")
        for row in range(8):
            lanes = [row if by_row else col % 8 for col in range(16)]
            now = [col == 0 if by_row else row == 0 and col < 8 for col in range(16)]
            ours = by_row or row == 0
            colours = [ORANGE if first else TINTS[0] if ours else PALE for first in now]
            cells(axes, x, 1.7 + row, lanes if ours else [""] * 16, colours)
    note = "Numbers are lanes (8 of the 32 are drawn). Orange is the warp's first load."
    label(axes, 20, 10.7, note, ha="center")
    return sheet


@illustration
def butterfly() -> Figure:
    """Eight lanes swap and add at distances 1, 2 and 4. After three steps each holds the total."""
    sheet, axes = canvas(40, 15.4)
    values = [3, 1, 4, 1, 5, 9, 2, 6]
    for step in range(4):
        y = 1.8 + 3.9 * step
        for lane, value in enumerate(values):
            x = 8 + 3.9 * lane
            heard = lane >> step == 5 >> step
            box(axes, x, y, 2.4, 1.3, value, TINTS[1] if heard else PALE, size=11)
            label(axes, x + 1.2, 1, "" if step else f"lane {lane}", ha="center", size=9)
            for target in (lane, lane ^ 1 << step) if step < 3 else ():
                colour = ORANGE if heard else GREY
                end = 9.2 + 3.9 * target + 0.5 * ((lane > target) - (lane < target)), y + 3.9
                arrow(axes, (x + 1.2, y + 1.3), end, colour, lw=1.6 if heard else 0.6)
        if step < 3:
            label(axes, 1.5, y + 2.6, f"distance {1 << step}", weight="bold")
            values = [value + values[lane ^ 1 << step] for lane, value in enumerate(values)]
    label(axes, 1.5, 1, "orange: includes", size=9)
    label(axes, 1.5, 1.8, "lane 5's value", size=9)
    return sheet


@illustration
def block_exchange() -> Figure:
    """Each of four warps reduces its lanes and writes one slot. After a barrier every warp reads
    all the slots and reduces them for itself."""
    sheet, axes = canvas(40, 14)
    totals = [12, 7, 20, 3]
    for y, text in ((1.5, "a butterfly"), (5.2, "shared memory"), (12.2, "another butterfly")):
        label(axes, 6.6, y, text, ha="right")
    for warp, total in enumerate(totals):
        x = 7.5 + 8 * warp
        box(axes, x, 0.7, 7, 1.6, f"warp {warp}: {total}", TINTS[warp], size=10)
        slot = 17 + 3 * warp
        arrow(axes, (x + 3.5, 2.3), (slot + 1.5, 4.5))
        box(axes, slot, 4.5, 3, 1.4, total, TINTS[warp], size=10)
        for reader in range(4):
            arrow(axes, (slot + 1.5, 5.9), (9.8 + 8 * reader + 0.8 * warp, 11.4), GREY, lw=0.7)
        box(axes, x, 11.4, 7, 1.6, f"warp {warp}: {sum(totals)}", TINTS[warp], size=10)
    box(axes, 7.5, 7.2, 31, 1.2, colour="white", ec=INK, ls="--", zorder=2)
    label(axes, 23, 7.8, "barrier: wait until every warp has written", ha="center", weight="bold")
    return sheet


@illustration
def overtaking() -> Figure:
    """Two warps leave the barrier of row 0 together. The quick one reads, starts row 1 and writes
    its slot again before the slow one has read that slot for row 0."""
    sheet, axes = canvas(44, 9.4)
    first, second = TINTS[0], TINTS[1]
    quick = [(5, 4.5, "write", first), (12, 4.5, "read", first), (16.5, 6, "butterfly", first)]
    quick += [(22.5, 6, "butterfly", second), (28.5, 4.5, "write", second), (33, 9, "wait", PALE)]
    slow = [(7, 4.5, "write", first), (12, 23, "held up", PALE), (35, 4.5, "read", first)]
    for y, name, steps in ((2, "warp 0", quick), (5.6, "warp 1", slow)):
        label(axes, 1, y + 0.8, name)
        for x, width, text, colour in steps:
            box(axes, x, y, width, 1.6, text, colour)
    axes.plot([11.75, 11.75], [1.5, 7.7], color=INK, ls="--", lw=1)
    label(axes, 11.75, 0.9, "row 0's barrier", ha="center")
    arrow(axes, (30.8, 3.6), (37, 5.6), ORANGE, lw=2)
    label(axes, 31.5, 4.7, "row 1's value, taken for row 0's", ha="right", size=9)
    label(axes, 22, 8.5, "Blue is row 0 and orange is row 1. Time runs to the right.", ha="center")
    return sheet


@illustration
def held_row() -> Figure:
    """A thread's share stays in its registers from the load to the store. Only two numbers, a
    maximum and a sum, go out to the rest of the block."""
    sheet, axes = canvas(40, 10)
    box(axes, 1, 0.6, 38, 1.5, "main memory", TINTS[1], size=10)
    for x, width, text in ((1, 12, "share"), (13, 13, "terms"), (26, 13, "probabilities")):
        box(axes, x, 4, width, 1.6, text, TINTS[0], size=10)
    label(axes, 20, 3.4, "one thread's registers, as time passes →", ha="center", size=9)
    arrow(axes, (3, 2.1), (3, 4), BLUE, lw=3, mutation_scale=14)
    arrow(axes, (37, 4), (37, 2.1), ORANGE, lw=3, mutation_scale=14)
    for x, text in ((13, "the row's maximum"), (26, "the row's sum")):
        arrow(axes, (x - 2, 5.6), (x - 2, 7.6))
        arrow(axes, (x + 2, 7.6), (x + 2, 5.6))
        label(axes, x - 2.4, 6.6, "one number", ha="right", size=9)
        box(axes, x - 4, 7.6, 8, 1.6, text, TINTS[3], size=10)
    return sheet
