"""Lesson 14's illustrations."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grader.figures.layouts import panels
from grader.figures.style import (
    BLUE,
    GREY,
    PALE,
    TINTS,
    arrow,
    box,
    canvas,
    cells,
    illustration,
    label,
)
from grader.kit.layouts import PlainLayout, as_rows
from grader.kit.layouts_host import plain

LEFT = 6.5  # room for the name of a strip


def _strip(
    axes: Axes, y: float, name: str, texts: Sequence[object], tints: Mapping[int, int]
) -> None:
    label(axes, LEFT - 0.3, y + 0.5, name, ha="right")
    colours = [TINTS[tints[n]] if n in tints else PALE for n in range(len(texts))]
    cells(axes, LEFT, y, texts, colours)


def _link(axes: Axes, y: float, source: int, target: int, drop: float) -> None:
    arrow(axes, (LEFT + source + 0.5, y + 1), (LEFT + target + 0.5, y + drop), GREY)


@illustration
def three_names() -> Figure:
    """The six elements of the layout (2,3):(4,1), each with its index and coordinate, and an arrow
    to its offset in memory."""
    layout = PlainLayout((2, 3), (4, 1))
    sheet, axes = canvas(20, 5.2)
    for y, name in [(0.3, "index"), (1.3, "coordinate")]:
        label(axes, LEFT - 0.3, y + 0.5, name, ha="right")
    for index, offset in enumerate(layout.offsets()):
        x, tint = LEFT + 1.4 * index, TINTS[index % 2]
        box(axes, x, 0.3, 1.4, 1, index, tint)
        box(axes, x, 1.3, 1.4, 1, f"({index % 2}, {index // 2})", tint)
        arrow(axes, (x + 0.7, 2.3), (LEFT + offset + 0.5, 4), GREY)
    _strip(axes, 4, "offset", range(8), {n: i % 2 for i, n in enumerate(layout.offsets())})
    label(axes, 15.4, 1.8, "(row, column)", color=GREY)
    label(axes, 15.4, 4.5, "4 × row + 1 × column", color=GREY)
    return sheet


@illustration
def packed_heads() -> Figure:
    """Two tokens in memory. Each has its Q, then its K, then its V, and each of those is two heads
    of three elements."""
    sheet, axes = canvas(37, 4.3)
    for token in range(2):
        x = 0.5 + 18 * token
        box(axes, x, 0.3, 18, 1, f"token {token}")
        for part, name in enumerate("QKV"):
            for head in range(2):
                at, tint = 6 * part + 3 * head, PALE if part else TINTS[head]
                box(axes, x + at, 1.5, 3, 1, f"{name}, head {head}", tint, size=8)
                first = 18 * token + at
                cells(axes, x + at, 2.5, range(first, first + 3), [tint] * 3)
    return sheet


@illustration
def merging() -> Figure:
    """Two modes merge where the second begins exactly where the first would have gone next."""
    sheet, axes = canvas(27, 4.9)
    verdicts = ["one mode, 12:1", "stays two modes", "one mode, 6:2"]
    for row, (shape, stride) in enumerate([((4, 3), (1, 4)), ((4, 3), (1, 5)), ((2, 3), (2, 4))]):
        layout, y = PlainLayout(shape, stride), 0.3 + 1.6 * row
        tints = {offset: i // shape[0] for i, offset in enumerate(layout.offsets())}
        _strip(axes, y, str(layout), range(15), tints)
        label(axes, LEFT + 15.4, y + 0.5, verdicts[row])
    return sheet


@illustration
def composing() -> Figure:
    """The layout 6:2 picks every second index of (4,3):(1,6), which sends them on to offsets."""
    stored, pick = PlainLayout((4, 3), (1, 6)), PlainLayout(6, 2)
    sheet, axes = canvas(25, 7.3)
    _strip(axes, 0.3, "index into pick", range(6), {i: i // 2 for i in range(6)})
    _strip(axes, 3.1, "index into stored", range(12), {n: n // 4 for n in pick.offsets()})
    used = stored.offsets()
    texts = [n if n in used else "" for n in range(18)]
    _strip(axes, 5.9, "offset", texts, {stored.at(n): n // 4 for n in pick.offsets()})
    for index, picked in enumerate(pick.offsets()):
        _link(axes, 0.3, index, picked, 2.8)
        _link(axes, 3.1, picked, stored.at(picked), 2.8)
    for y, text in [(2.2, f"pick = {pick}"), (5, f"stored = {stored}")]:
        label(axes, LEFT - 0.3, y, text, ha="right", color=BLUE, family="monospace")
    return sheet


@illustration
def dealing() -> Figure:
    """A row of 24 elements dealt to 4 threads, 2 neighbours at a time."""
    sheet, axes = canvas(31, 3.6)
    tints = {n: n // 2 % 4 for n in range(24)}
    _strip(axes, 0.3, "index in the row", range(24), tints)
    _strip(axes, 1.3, "thread", list(tints.values()), tints)
    _strip(axes, 2.3, "that thread's value", [n % 2 + n // 8 * 2 for n in range(24)], tints)
    return sheet


@illustration
def stamping() -> Figure:
    """The pattern (2,2):(1,4), stamped at offsets 0, 2, 8 and 10, covers 16 offsets once each."""
    pattern, starts = PlainLayout((2, 2), (1, 4)), PlainLayout((2, 2), (2, 8))
    sheet, axes = canvas(27, 6.4)
    everything: dict[int, int] = {}
    for n, start in enumerate(starts.offsets()):
        tints = {start + offset: n for offset in pattern.offsets()}
        everything |= tints
        name = f"moved by {start}" if n else f"the pattern, {pattern}"
        _strip(axes, 0.3 + 1.1 * n, name, [i if i in tints else "" for i in range(16)], tints)
    _strip(axes, 5.1, "together", range(16), everything)
    return sheet


@illustration
def rotary() -> Figure:
    """A row of two heads of 8 elements. Each element is paired with the one 4 further on."""
    sheet, axes = canvas(27, 3.8)
    pairs = {n: n % 4 + n // 8 * 4 for n in range(16)}
    for head in range(2):
        box(axes, LEFT + 8 * head, 0.3, 8, 1, f"head {head}")
    _strip(axes, 1.5, "index in the row", range(16), pairs)
    _strip(axes, 2.5, "pair", list(pairs.values()), pairs)
    return sheet


@illustration
def launch_orders() -> Figure:
    """Which program takes each tile of a 6 by 4 grid of tiles, in bands of 1, 2 and 3 rows."""
    shown = []
    for band in (1, 2, 3):
        programs = PlainLayout(((band, 6 // band), 4), ((1, 4 * band), band))
        squares = [(str(n), TINTS[n // (4 * band)]) for n in programs.offsets()]
        shown.append((f"band = {band}", as_rows(squares, programs.shape)))
    return panels(*shown)


@illustration
def products(**layouts: Any) -> Figure:
    """Products of a block of 4 elements, with one colour for each copy of the block."""
    return panels(
        *(
            (name, as_rows([(str(n), TINTS[n // 4]) for n in layout.offsets()], layout.shape))
            for name, layout in zip(layouts, plain(list(layouts.values())), strict=True)
        )
    )
