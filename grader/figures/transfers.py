"""Who sent what to whom, in a run on the thread model."""

from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from grader.figures.style import GREY, INK, ORANGE, PALE, TINTS, box, canvas, illustration, label
from grader.kit.threads.trace import WARP
from grader.protocol import Transfer

LEFT, WIDTH = 4.6, 38.4
MAX_SHUFFLES, MAX_ROUNDS, MAX_BOXES = 8, 3, 32
FOLLOWED = 5  # the lane whose sources are coloured
Item = TypeVar("Item")


@illustration
def who_sent_what(transfers: Sequence[Transfer]) -> Figure:
    """The values that passed between threads in this run, each joined to its sender and its
    receivers. Only the widest exchange is drawn: between blocks, or else warps, or else lanes."""
    for way in ("peer", "shared"):
        if through_memory := [t for t in transfers if t.way == way]:
            return _slots(through_memory)
    return _shuffles(transfers)


def _warp(thread: tuple[int, int]) -> tuple[int, int]:
    return thread[0], thread[1] // WARP


def _by_step(transfers: Sequence[Transfer]) -> list[list[Transfer]]:
    ordered = sorted(transfers, key=lambda t: t.step)
    return [list(group) for _, group in groupby(ordered, lambda t: t.step)]


def _text(value: str) -> str:
    return value.replace("$", r"\$")


def _shuffles(transfers: Sequence[Transfer]) -> Figure:
    block, warp = first = min(_warp(t.target) for t in transfers)
    every = _by_step([t for t in transfers if _warp(t.target) == first])
    steps, pitch, cell = every[:MAX_SHUFFLES], 3.2, WIDTH / WARP
    sheet, axes = canvas(44, 3.6 + pitch * len(steps))
    some = f" (the first {len(steps)} of {len(every)})" * (len(every) > len(steps))
    title = f"What each lane of warp {warp}{f' in block {block}' * bool(block)} offered{some}"
    label(axes, LEFT, 0.9, f"{title}. Orange can reach lane {FOLLOWED}.")

    def middle(lane: int) -> float:
        return LEFT + cell * (lane + 0.5)

    y, reach = 1.9 + pitch * len(steps), {FOLLOWED}
    label(axes, LEFT - 0.4, y + 0.6, "lane", ha="right", size=9)
    for lane in range(WARP):
        box(axes, LEFT + cell * lane, y, cell, 1.2, lane, TINTS[1] if lane in reach else "white", 8)
    for number, step in reversed(list(enumerate(steps, 1))):
        y -= pitch
        links = [(t.source[1] % WARP, t.target[1] % WARP) for t in step]
        lines = [[(middle(a), y + 1.2), (middle(b), y + pitch)] for a, b in links]
        colours = [ORANGE if b in reach else GREY for _, b in links]
        widths = [1.3 if b in reach else 0.4 for _, b in links]
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=widths))
        reach |= {a for a, b in links if b in reach}
        offered = {t.source[1] % WARP: _text(t.value) for t in step}
        label(axes, LEFT - 0.4, y + 0.6, f"shuffle {number}", ha="right", size=9)
        for lane in range(WARP):
            text, colour = offered.get(lane, ""), TINTS[1] if lane in reach else PALE
            size = 8 if len(text) <= 3 else 5
            box(axes, LEFT + cell * lane, y, cell, 1.2, text, colour, size)
    return sheet


def _slots(transfers: Sequence[Transfer]) -> Figure:
    every = _by_step(transfers)
    rounds = every[:MAX_ROUNDS]
    sheet, axes = canvas(44, 12.6 * len(rounds))
    for number, step in enumerate(rounds):
        name = f"Exchange {number + 1} of {len(every)}: " * (len(every) > 1)
        _round(axes, 12.6 * number, name, step)
    return sheet


def _round(axes: Axes, top: float, name: str, transfers: Sequence[Transfer]) -> None:
    every = list(dict.fromkeys(t.slot for t in transfers))
    slots = sorted(every[:MAX_BOXES])
    readers = sorted({_warp(t.target) for t in transfers if t.slot in slots})[:MAX_BOXES]
    shown = [t for t in transfers if t.slot in slots and _warp(t.target) in readers]
    in_slot = {t.slot: t for t in shown}
    blocks = any(t.way == "peer" for t in shown)
    arrays = ", ".join(sorted({_text(array) for _, array, _ in slots}))
    some = f" ({len(slots)} of {len(every):,} words)" * (len(every) > len(slots))
    label(axes, LEFT, top + 0.9, f"{name}{'t' if name else 'T'}hrough “{arrays}”{some}")

    senders = _places(sorted({t.source for t in shown}))
    words, warps = _places(sorted(in_slot)), _places(readers)
    for y, text in ((2.6, "from"), (6.9, "word"), (11.2, "read by")):
        label(axes, LEFT - 0.4, top + y, text, ha="right", size=9)

    def tint(sender: tuple[int, int]) -> str:
        return TINTS[(sender[0] if blocks else sender[1] // WARP) % len(TINTS)]

    def team(noun: str, block: int, number: int, room: float) -> str:
        if room < 3:
            return f"b{block}\n" * blocks + f"{noun[0]}{number}"
        return f"block {block}\n" * blocks + f"{noun} {number}"

    for sender, (x, room) in senders.items():
        text, size = team("thread", *sender, room), 8 if room > 1.5 else 6
        box(axes, x - room / 2, top + 1.8, room, 1.6, text, tint(sender), size)
    for slot, (x, room) in words.items():
        sent, size = in_slot[slot], 8 if room > 2 else 5
        box(axes, x - room / 2, top + 6.1, room, 1.6, _text(sent.value), tint(sent.source), size)
        where = f"b{slot[0]}" * blocks + f"[{slot[2]}]"
        label(axes, x, top + 8.1, where, ha="center", size=size - 1)
        axes.plot([senders[sent.source][0], x], [top + 3.4, top + 6.1], color=INK, lw=0.6)
    for warp, (x, room) in warps.items():
        size = 8 if room > 1.5 else 6
        box(axes, x - room / 2, top + 10.4, room, 1.6, team("warp", *warp, room), PALE, size)
    reads = sorted({(words[t.slot][0], warps[_warp(t.target)][0]) for t in shown})
    lines = [[(word, top + 8.5), (warp, top + 10.4)] for word, warp in reads]
    axes.add_collection(LineCollection(lines, colors=GREY, linewidths=0.5))


def _places(items: list[Item]) -> dict[Item, tuple[float, float]]:
    """The middle and the width of each box in a row."""
    pitch = WIDTH / len(items)
    return {item: (LEFT + pitch * (n + 0.5), min(pitch, 4.5)) for n, item in enumerate(items)}
