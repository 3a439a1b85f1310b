from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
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

Kernel = tuple[str, Sequence[str], Sequence[str]]  # what it computes, reads and writes
TEMPORARY = {"sigmoid", "silu", "grad_silu"}


@illustration
def broadcasting() -> Figure:
    """A column of row starts plus a row of column numbers gives every offset of a 4 by 8 tile.
    The pale copies are implied, and never loaded."""
    sheet, axes = canvas(32, 7.2)
    for row in range(4):
        y = 1.6 + row
        cells(axes, 1, y, [8 * row] * 8, [TINTS[0]] + [PALE] * 7)
        cells(axes, 12, y, range(8), [PALE if row else TINTS[1]] * 8)
        cells(axes, 23, y, range(8 * row, 8 * row + 8), [TINTS[3]] * 8)
    for x, title, shape in (
        (5, "rows[:, None] * width", "4 × 1, repeated across"),
        (16, "cols[None, :]", "1 × 8, repeated down"),
        (27, "offsets", "4 × 8"),
    ):
        label(axes, x, 0.9, title, ha="center", family="monospace")
        label(axes, x, 6.3, shape, ha="center")
    label(axes, 10.5, 3.6, "+", ha="center", size=18)
    label(axes, 21.5, 3.6, "=", ha="center", size=18)
    return sheet


@illustration
def dtype_widths() -> Figure:
    """The bits of four dtypes. bfloat16 keeps float32's range and gives up digits; float16 keeps
    more digits and gives up range."""
    sheet, axes = canvas(52, 10.6)
    for row, (name, exponent, fraction, reach) in enumerate(
        (
            ("float32", 8, 23, "up to 3 × 10³⁸, 7 digits"),
            ("bfloat16", 8, 7, "up to 3 × 10³⁸, 2 to 3 digits"),
            ("float16", 5, 10, "up to 65,504, 3 digits"),
            ("uint8", 0, 8, "whole numbers from 0 to 255"),
        )
    ):
        y = 2.2 + 2 * row
        colours = [TINTS[7]] * bool(exponent) + [TINTS[1]] * exponent + [TINTS[0]] * fraction
        label(axes, 5.4, y + 0.5, name, ha="right", family="monospace")
        cells(axes, 6, y, [""] * len(colours), colours)
        for byte in range(len(colours) // 8):
            box(axes, 6 + 8 * byte, y, 8, 1, fill=False, ec=INK)
        label(axes, 6.8 + len(colours), y + 0.5, reach)
    for x, text in ((6.3, "sign"), (11.2, "exponent: range"), (26.5, "fraction: precision")):
        label(axes, x, 1.3, text, ha="center")
    return sheet


@illustration
def silu() -> Figure:
    """The sigmoid rises smoothly from 0 to 1. SiLU is near 0 for negative inputs, and near its
    input for positive ones."""
    a = np.linspace(-6, 6, 200)
    sigmoid = 1 / (1 + np.exp(-a))
    sheet = figure(2.5)
    left, right = sheet.subplots(1, 2)
    left.plot(a, sigmoid, color=BLUE, lw=2)
    left.set(title="sigmoid(a): a soft switch", xlabel="a")
    right.plot(a, np.maximum(a, 0), color=GREY, ls=":", label="max(a, 0)")
    right.plot(a, a * sigmoid, color=BLUE, lw=2, label="a * sigmoid(a)")
    right.set(title="SiLU: shut below zero, open above", xlabel="a")
    right.legend()
    return sheet


def _trips(axes: Axes, top: float, kernels: Sequence[Kernel]) -> None:
    """Kernels above, tensors in memory below, and an arrow for each trip between them."""
    box(axes, 5, top + 4, 34.5, 2.2)
    label(axes, 4.5, top + 5.1, "memory", ha="right")
    label(axes, 4.5, top + 0.9, "registers", ha="right")
    width = 34.5 / len(kernels)
    for n, (formula, reads, writes) in enumerate(kernels):
        box(axes, 5.3 + n * width, top, width - 0.6, 1.8, formula, TINTS[0], size=10)
        names = [*reads, *writes]
        for slot, name in enumerate(names):
            x = 5 + (n + 0.5) * width + 3.5 * (slot - (len(names) - 1) / 2)
            colour = TINTS[2] if name in TEMPORARY else TINTS[1]
            box(axes, x - 1.6, top + 4.4, 3.2, 1.4, name, colour)
            memory, chip = (x, top + 4.4), (x, top + 1.8)
            start, end, ink = (memory, chip, BLUE) if name in reads else (chip, memory, ORANGE)
            arrow(axes, start, end, ink, lw=2.5, mutation_scale=14)


@illustration
def in_pieces() -> Figure:
    """SwiGLU as three kernels. Each arrow is a trip, and the two pink tensors are written only to
    be read back."""
    sheet, axes = canvas(40, 7.2)
    kernels = [
        ("launch 1: sigmoid(a)", ["a"], ["sigmoid"]),
        ("launch 2: a * sigmoid", ["a", "sigmoid"], ["silu"]),
        ("launch 3: silu * b", ["silu", "b"], ["out"]),
    ]
    _trips(axes, 0.5, kernels)
    return sheet


@illustration
def fused() -> Figure:
    """SwiGLU as one kernel: a and b come in, out goes back, and nothing else crosses the bus."""
    sheet, axes = canvas(40, 7.2)
    _trips(axes, 0.5, [("one launch: sigmoid and silu never leave", ["a", "b"], ["out"])])
    return sheet


@illustration
def backward() -> Figure:
    """PyTorch's backward is three kernels, one of which reads the stored silu. The fused one reads
    grad, a and b, and writes both gradients."""
    sheet, axes = canvas(40, 16.6)
    label(axes, 5, 0.8, "Keep silu, and go op by op", weight="bold")
    kernels = [
        ("the gradient of b", ["grad", "silu"], ["grad_b"]),
        ("the gradient of silu", ["grad", "b"], ["grad_silu"]),
        ("the gradient of a", ["grad_silu", "a"], ["grad_a"]),
    ]
    _trips(axes, 1.5, kernels)
    label(axes, 5, 9.2, "Keep only a and b, and fuse", weight="bold")
    both = ("the sigmoid again, then both gradients", ["grad", "a", "b"], ["grad_a", "grad_b"])
    _trips(axes, 9.9, [both])
    return sheet
