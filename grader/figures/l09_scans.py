from typing import Literal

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
    figure,
    illustration,
    label,
)


@illustration
def memory_of_a_channel() -> Figure:
    """Three channels get the same inputs. The nearer the gate is to 0, the longer the state
    remembers them, and a gate of minus infinity wipes it."""
    x = np.zeros(40)
    x[[3, 14, 18, 31]] = 1, 0.7, 0.9, 0.6
    wiped = np.where(np.arange(40) == 25, -np.inf, 0)
    gates = {"g = −0.7": x * 0 - 0.7, "g = −0.1": x * 0 - 0.1, "g = 0, but −inf at step 25": wiped}
    sheet = figure(2.4)
    for axes, (title, g) in zip(sheet.subplots(1, 3, sharey=True), gates.items(), strict=True):
        h = x.copy()
        for t in range(1, len(x)):
            h[t] += np.exp(g[t]) * h[t - 1]
        axes.bar(range(len(x)), x, color=ORANGE, label="input x")
        axes.plot(h, ".-", color=BLUE, ms=4, lw=1, label="state h")
        axes.set(title=title, xlabel="step")
    sheet.axes[0].legend(loc="upper left")
    return sheet


@illustration
def shares(unit: Literal["step", "tile"]) -> Figure:
    """One sequence, with time running to the right. Each program walks along its own strip of
    channels, and each outlined box is one load."""
    steps = 1 if unit == "step" else 8
    sheet, axes = canvas(40, 9.2)
    arrow(axes, (6, 0.9), (38, 0.9), GREY)
    label(axes, 5.6, 0.9, "time", ha="right")
    label(axes, 39, 4.6, "channels", rotation=90, ha="center")
    for strip in range(3):
        y = 1.6 + 2 * strip
        label(axes, 5.6, y + 1, f"program {strip}", ha="right")
        for start in range(0, 32, steps):
            box(axes, 6 + start, y, steps, 2, "scan" * (steps > 1), TINTS[strip], ec=INK, lw=0.6)
            if start:
                arrow(axes, (5.55 + start, y + 1), (6.45 + start, y + 1), mutation_scale=7)
    text = f"Each box is a load to wait for: {32 // steps} in a row. Each arrow is the state."
    label(axes, 22, 8.4, text, ha="center")
    return sheet


@illustration
def doubling() -> Figure:
    """A scan of eight items in three rounds. In each, a position takes in the one 1, 2 and then 4
    places before it."""
    items = list("abcdefgh")
    sheet, axes = canvas(42, 12.4)
    for level in range(4):
        y, gap = 0.6 + 3.3 * level, 1 << level >> 1
        label(axes, 6.4, y + 0.65, f"round {level}: gap {gap}" if gap else "items", ha="right")
        if gap:
            items = [items[i - gap] + item if i >= gap else item for i, item in enumerate(items)]
        for i, item in enumerate(items):
            x = 7 + 4.3 * i
            box(axes, x, y, 3.9, 1.3, item, TINTS[0] if item[0] == "a" else PALE, size=10)
            if gap:
                arrow(axes, (x + 2.2, y - 2), (x + 2.2, y), GREY)
            if 0 < gap <= i:
                arrow(axes, (x + 2.2 - 4.3 * gap, y - 2), (x + 1.3, y), ORANGE)
    return sheet


@illustration
def two_steps() -> Figure:
    """Halving and adding 4, then quartering and adding 1, is the same as one step that takes an
    eighth and adds 2."""
    sheet, axes = canvas(40, 7.4)
    for y in (1, 4.8):
        label(axes, 2.5, y + 0.8, "h", ha="center", size=12, style="italic")
        arrow(axes, (3.2, y + 0.8), (6, y + 0.8))
        arrow(axes, (30, y + 0.8), (32.8, y + 0.8))
        label(axes, 33.2, y + 0.8, "h / 8 + 2", size=12, style="italic")
    box(axes, 6, 1, 9, 1.6, "× 1/2, then + 4", TINTS[0], size=11)
    arrow(axes, (15, 1.8), (21, 1.8))
    label(axes, 18, 1.1, "h / 2 + 4", ha="center", style="italic")
    box(axes, 21, 1, 9, 1.6, "× 1/4, then + 1", TINTS[1], size=11)
    label(axes, 18, 3.7, "is the same as", ha="center")
    box(axes, 6, 4.8, 24, 1.6, "× 1/8, then + 2", TINTS[3], size=11)
    return sheet


@illustration
def three_launches() -> Figure:
    """Launch 1 turns each chunk into one step. Launch 2 scans those steps. In launch 3 each chunk
    starts from the state that the chunk before it ends on."""
    sheet, axes = canvas(44, 14)
    for y, name in ((1.2, "x, g"), (5, "chunk_x, chunk_g"), (8.8, "ends"), (12.6, "out")):
        label(axes, 7.4, y, name, ha="right", family="monospace")
    for n in range(4):
        x = 8 + 6.5 * n
        box(axes, x, 0.5, 6.5, 1.4, f"chunk {n}", TINTS[n])
        arrow(axes, (x + 3.25, 1.9), (x + 3.25, 4.3))
        box(axes, x + 1.5, 4.3, 3.5, 1.4, "one step", TINTS[n])
        arrow(axes, (x + 3.25, 5.7), (x + 3.25, 8.1))
        box(axes, x + 1.5, 8.1, 3.5, 1.4, "state", TINTS[n])
        box(axes, x, 11.9, 6.5, 1.4, f"chunk {n}", TINTS[n])
        if n < 3:
            arrow(axes, (x + 5, 8.8), (x + 8, 8.8))
            arrow(axes, (x + 3.25, 9.5), (x + 6.9, 11.9), BLUE)
    label(axes, 8.3, 10.3, "0", ha="center")
    arrow(axes, (8.3, 10.7), (8.3, 11.9), BLUE)
    for y, name in (
        (3.1, "1. summarise"),
        (6.9, "2. scan the summaries"),
        (10.7, "3. scan each chunk"),
    ):
        label(axes, 34.6, y, name, weight="bold")
    return sheet


@illustration
def both_ways() -> Figure:
    """The backward pass follows the same links the other way. The link between steps t and t + 1
    carries the gate of step t + 1 in both directions."""
    sheet, axes = canvas(40, 10.6)
    names = ["t−1", "t", "t+1"]
    for y, title, state, given in ((3, "forward", "h", "x"), (8.4, "backward", "dx", "dh")):
        label(axes, 1, y + 0.7, title, weight="bold")
        for n, t in enumerate(names):
            x = 8 + 12 * n
            box(axes, x, y, 4.5, 1.4, f"{state}[{t}]", TINTS[state == "dx"], size=10)
            label(axes, x + 2.25, y - 2, f"+ {given}[{t}]", ha="center")
            arrow(axes, (x + 2.25, y - 1.5), (x + 2.25, y), GREY)
            if n:
                left, right = (x - 7.5, y + 0.7), (x, y + 0.7)
                start, end, colour = (left, right, BLUE) if state == "h" else (right, left, ORANGE)
                arrow(axes, start, end, colour, lw=2)
                label(axes, x - 3.75, y, f"× exp(g[{t}])", ha="center")
    return sheet
