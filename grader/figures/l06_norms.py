import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from grader.figures.style import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    PINK,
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


def _rows(axes: Axes, x: float, y: float, width: float, colours: list[str], name: str) -> None:
    label(axes, x + width / 2, y - 0.7, name, ha="center", family="monospace")
    for row, colour in enumerate(colours):
        box(axes, x, y + row, width, 1, colour=colour)


@illustration
def saved_statistic() -> Figure:
    """Each row of x, times its one number in rstd, times the shared row of weights, gives a row
    of y. Only rstd has to be kept beside the inputs."""
    sheet, axes = canvas(44, 8.6)
    x, weight = np.array([[1, -1, 1, 1], [30, 0, -40, 0], [0.1, 0.1, 0.7, -0.7]]), [1, 1, 2, 10]
    rstd = np.mean(x * x, axis=1, keepdims=True) ** -0.5
    parts = (
        (1, 2, "x", x, TINTS[0]),
        (13, 2, "rstd", rstd, TINTS[1]),
        (19, 3.4, "weight", np.array([weight]), TINTS[2]),
        (32.5, 2, "y", x * rstd * weight, TINTS[3]),
    )
    for left, top, name, values, colour in parts:
        label(axes, left + 1.2 * values.shape[1], top - 0.8, name, ha="center", family="monospace")
        for (row, col), value in np.ndenumerate(values):
            box(axes, left + 2.4 * col, top + 1.4 * row, 2.4, 1.4, f"{value:.3g}", colour, 10)
    for left, sign in ((11.8, "×"), (17.2, "×"), (30.5, "=")):
        label(axes, left, 4.1, sign, ha="center", size=14)
    label(axes, 14.2, 7.3, "one for each row: saved", ha="center")
    label(axes, 23.8, 5.7, "one for each column: learned", ha="center")
    return sheet


@illustration
def cancellation() -> Figure:
    """The error of two float32 formulas for a variance of 1, as the mean grows. The shortcut is
    wholly wrong by a mean of a few thousand. Subtracting first stays accurate."""
    means = np.geomspace(1, 30_000, 40)
    noise = np.random.default_rng(0).standard_normal((64, 256))
    x = (means[:, None, None] + noise).astype(np.float32)
    exact = x.astype(np.float64).var(-1)
    formulas = {
        "mean(x²) − mean(x)²": (ORANGE, (x * x).mean(-1) - x.mean(-1) ** 2),
        "subtract the mean, then square": (BLUE, ((x - x.mean(-1, keepdims=True)) ** 2).mean(-1)),
    }
    sheet = figure(3.2)
    axes = sheet.subplots()
    for name, (colour, variance) in formulas.items():
        axes.loglog(means, np.abs(variance - exact).mean(-1), color=colour, lw=2, label=name)
    axes.axhline(1, color=GREY, ls=":")
    axes.text(1, 1.8, "as large as the variance itself", color=GREY)
    axes.set(xlabel="mean of the row", ylabel="average error of the variance")
    axes.legend(loc="center left")
    return sheet


@illustration
def shifted_padding() -> Figure:
    """Five values in a tile of eight. Subtracting their mean of 5 turns each padding zero into
    -5, which would add 75 to a sum of squares that should be 10."""
    sheet, axes = canvas(30, 5.6)
    x = np.array([4, 6, 3, 7, 5, 0, 0, 0])
    centred = x - x.sum() // 5
    squares = centred**2
    lines = (
        ("x", x, PALE, f"sum {x.sum()}, so the mean is {x.sum() // 5}"),
        ("x − mean", centred, TINTS[5], "the padding is no longer 0"),
        ("squared", squares, TINTS[5], f"sum {squares.sum()}; it should be {squares[:5].sum()}"),
    )
    label(axes, 17, 0.6, "padding", ha="center")
    for n, (name, values, padding, note) in enumerate(lines):
        y = 1.2 + 1.4 * n
        label(axes, 3.5, y + 0.5, name, ha="right")
        cells(axes, 4, y, values.tolist(), [TINTS[0]] * 5 + [padding] * 3, 2)
        label(axes, 20.6, y + 0.5, note)
    return sheet


@illustration
def projection() -> Figure:
    """For a row of two, every normalised row lies on a circle. The gradient g splits into a part
    along the row, which is removed, and a part along the circle, which is kept."""
    sheet, axes = canvas(40, 12.5)
    centre, along, across = np.array([8, 8]), np.array([0.94, -0.34]), np.array([-0.34, -0.94])

    def at(out: float, side: float = 0) -> tuple[float, float]:
        x, y = centre + out * along + side * across
        return x, y

    axes.add_patch(Circle(at(0), 4, fc="none", ec=GREY))
    axes.plot(*zip(at(0), at(15), strict=True), color=GREY, ls=":")
    axes.plot(*zip(at(4, 4), at(8, 4), at(8), strict=True), color=GREY, lw=0.7)
    for out, name in ((0, "0"), (4, "normed"), (11, "x"), (14, "a larger x")):
        axes.plot(*at(out), "o", color=INK, ms=5)
        label(axes, *at(out + 0.1, -0.9), name)
    for end, colour in ((at(8, 4), INK), (at(8), ORANGE), (at(4, 4), BLUE)):
        arrow(axes, at(4), end, colour, lw=2.5, mutation_scale=14)
    label(axes, *at(8.3, 4.2), "g", weight="bold")
    notes = (
        (
            GREY,
            "For a row of two: every x on the dotted line\nlands on the same point of the circle.",
        ),
        (ORANGE, "normed · mean(g · normed)\nA move this way changes nothing."),
        (BLUE, "What is left of g.\nTimes rstd, it is dx."),
    )
    for n, (colour, note) in enumerate(notes):
        box(axes, 25, 2.6 + 3 * n, 0.4, 1.6, colour=colour)
        label(axes, 25.9, 3.4 + 3 * n, note)
    return sheet


@illustration
def two_directions() -> Figure:
    """One kernel reads dy and x row by row and writes dx. Another reads them again, strip by
    strip, for dweight."""
    sheet, axes = canvas(50, 12.5)
    label(axes, 1, 0.9, "Kernel 1 sums along each row", weight="bold")
    for x, name in ((1, "dy, x"), (15, "dx")):
        _rows(axes, x, 3, 10, [TINTS[0] if row == 2 else PALE for row in range(6)], name)
    arrow(axes, (1.5, 5.5), (14.8, 5.5), BLUE, lw=2)
    label(axes, 31, 0.9, "Kernel 2 sums down each column", weight="bold")
    _rows(axes, 31, 3, 1, [TINTS[1]] * 6, "rstd")
    _rows(axes, 34, 3, 10, [PALE] * 6, "dy, x again")
    box(axes, 34, 10.5, 10, 1)
    for y, height in ((3, 6), (10.5, 1)):
        box(axes, 36.5, y, 2.5, height, colour=TINTS[2])
    arrow(axes, (37.75, 3.4), (37.75, 10.4), PINK, lw=2)
    label(axes, 44.4, 11, "dweight", family="monospace")
    return sheet


@illustration
def one_read() -> Figure:
    """Each of three programs takes a chunk of rows. It writes those rows of dx, and one row of
    partials. A second launch adds the partials into dweight."""
    sheet, axes = canvas(52, 13)
    owners = [TINTS[row // 3] for row in range(9)]
    _rows(axes, 1, 2, 9, owners, "dx")
    _rows(axes, 14, 2, 9, owners, "dy, x")
    _rows(axes, 29, 5, 9, TINTS[:3], "partials")
    _rows(axes, 42, 6, 9, [TINTS[7]], "dweight")
    for row in range(9):
        arrow(axes, (13.8, 2.5 + row), (10.2, 2.5 + row), GREY)
    for part in range(3):
        label(axes, 18.5, 3.5 + 3 * part, f"program {part}", ha="center")
        axes.plot([23.4, 23.4], [2.2 + 3 * part, 4.8 + 3 * part], color=INK)
        arrow(axes, (23.4, 3.5 + 3 * part), (28.8, 5.5 + part))
        arrow(axes, (38.2, 5.5 + part), (41.8, 6.2 + 0.3 * part), GREY)
    for x, text in ((12, "a store for each row"), (27, "a store for each chunk"), (40, "launch 2")):
        label(axes, x, 12, text, ha="center")
    return sheet


@illustration
def the_record() -> Figure:
    """The forward method leaves tensors in ctx. Much later, the backward method finds them there
    and turns dy into one gradient for each input."""
    sheet, axes = canvas(44, 10.4)
    box(axes, 12, 0.8, 10, 2, "forward", TINTS[0], 11)
    box(axes, 12, 4.4, 10, 1.6, "ctx: the saved tensors", TINTS[1], 10)
    box(axes, 12, 7.6, 10, 2, "backward", TINTS[2], 11)
    box(axes, 30, 0.8, 12, 8.8, "the rest of the model,\nthe loss,\nand their backward", size=10)
    arrow(axes, (17, 2.8), (17, 4.4))
    arrow(axes, (17, 6), (17, 7.6))
    flows = (
        (2, 12, 1.8, "inputs"),
        (22, 30, 1.8, "y"),
        (30, 22, 8.6, "dy"),
        (12, 2, 8.6, "a gradient or None for each"),
    )
    for start, end, y, text in flows:
        arrow(axes, (start, y), (end, y), lw=2)
        label(axes, (start + end) / 2, y - 0.7, text, ha="center")
    return sheet


@illustration
def training_step() -> Figure:
    """Recorded times of RMSNorm's forward and backward, end to end, for PyTorch, this lesson's
    solutions and the reference kernels."""
    recorded = recording()
    names = ["PyTorch", "our solutions", "kernels_ref"]
    sheet = figure(2.5)
    axes = sheet.subplots()
    start = np.zeros(len(names))
    for direction, ladder, rung, colour in (
        ("forward", "rms_norm", "rms_norm_fused", TINTS[0]),
        ("backward", "rms_norm_backward", "rms_backward_fused", TINTS[2]),
    ):
        record = recorded.ladders[ladder]
        known = record.rivals["tokens"] | {names[1]: record.rungs[rung]["tokens"].microseconds}
        times = np.array([known[name] for name in names])
        bars = axes.barh(names, times, left=start, color=colour)
        axes.bar_label(bars, [f"{direction} {time:.0f}" for time in times], label_type="center")
        start += times
    axes.invert_yaxis()
    axes.set_xlabel(f"microseconds for 16,384 × 4,096 in bfloat16, measured on an {recorded.gpu}")
    return sheet
