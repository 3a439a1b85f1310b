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
from grader.recorded import recording


@illustration
def the_machine() -> Figure:
    """A GPU: many SMs, one L2 cache that they share, and a narrow bus to main memory."""
    roofs = recording().roofs
    sheet, axes = canvas(40, 13)
    for n, x in enumerate((1, 8, 15, 25)):
        box(axes, x, 1, 6.4, 4.4, colour=TINTS[0])
        label(axes, x + 3.2, 1.7, f"SM {n if n < 3 else roofs.sms - 1}", ha="center", weight="bold")
        box(axes, x + 0.3, 2.5, 5.8, 1.2, "arithmetic units", "white")
        box(axes, x + 0.3, 3.9, 5.8, 1.2, "registers, 256 KB", "white")
        arrow(axes, (x + 3.2, 5.4), (x + 3.2, 6.5), arrowstyle="<|-|>")
    label(axes, 23.2, 3.2, "· · ·", ha="center", size=14)
    box(axes, 1, 6.5, 30.4, 1.5, f"L2 cache, {roofs.l2_bytes >> 20} MB", size=10)
    arrow(axes, (16.2, 8), (16.2, 10.2), ORANGE, arrowstyle="<|-|>", lw=3, mutation_scale=14)
    box(axes, 1, 10.2, 30.4, 2, "main memory, 80 GB: your tensors live here", TINTS[1], size=10)
    label(axes, 32.2, 3.1, f"together\n{roofs.float32 / 1e12:.0f} TFLOP/s\nin float32", color=BLUE)
    label(axes, 17, 9.1, f"the bus: {roofs.bandwidth / 1e12:.1f} TB/s", weight="bold")
    return sheet


@illustration
def two_limits() -> Figure:
    """The roofline: speed rises with intensity until it meets the arithmetic limit."""
    roofs = recording().roofs
    sheet = figure(4)
    axes = sheet.subplots()
    x = np.geomspace(0.04, 8000, 400)
    for peak, name, colour in (
        (roofs.tensor, "tensor cores", INK),
        (roofs.float32, "float32", GREY),
    ):
        axes.loglog(x, np.minimum(x * roofs.bandwidth, peak) / 1e12, color=colour, lw=2)
        axes.text(7500, peak / 1e12 * 1.35, f"{name}: {peak / 1e12:.0f} TFLOP/s", ha="right")
    ops = {"vector add": 1 / 12, "softmax": 5 / 4}
    for m in (16, 4096):
        ops[f"{m:,} tokens through a layer"] = m * 4096**2 / (2 * m * 4096 + 4096**2)
    for name, intensity in ops.items():
        height = min(intensity * roofs.bandwidth, roofs.tensor) / 1e12
        axes.plot(intensity, height, "o", color=ORANGE, ms=8)
        offset, side = ((0, -16), "center") if intensity > 100 else ((8, -10), "left")
        axes.annotate(name, (intensity, height), offset, textcoords="offset points", ha=side)
    axes.text(0.05, 40, "on the slope, the bus is the limit:\nmove fewer bytes", color=BLUE)
    axes.text(
        250,
        1,
        "under the flat, arithmetic is the limit:\nkeep the units busy",
        color=BLUE,
        ha="center",
    )
    axes.set(xlabel="intensity (FLOPs per byte)", ylabel="best possible TFLOP/s", ylim=(0.08, 2500))
    axes.set_title(f"Roofs measured on an {recording().gpu}; each dot is an op's best case")
    return sheet


@illustration
def sectors() -> Figure:
    """A load of one float moves a 32-byte sector; a load of a run of floats uses all of it."""
    sheet, axes = canvas(34, 8.6)
    for y, title, wanted in (
        (1.4, "Load one element: 4 bytes wanted, 32 moved", range(10, 11)),
        (5.6, "Load a run of 16: 64 bytes wanted, 64 moved", range(8, 24)),
    ):
        label(axes, 1, y - 0.7, title, weight="bold")
        moved = {n // 8 for n in wanted}
        colours = [
            TINTS[0] if n in wanted else TINTS[1] if n // 8 in moved else PALE for n in range(32)
        ]
        cells(axes, 1, y, range(32), colours)
        for sector in range(4):
            box(axes, 1 + 8 * sector, y, 8, 1, fill=False, ec=INK)
            label(axes, 5 + 8 * sector, y + 1.5, f"sector {sector}", ha="center", color=GREY)
    return sheet


@illustration
def tiles_and_mask(n: int = 21, block: int = 8) -> Figure:
    """Each program takes one tile. The last tile hangs over the end, and the mask switches
    those positions off."""
    total = -(-n // block) * block
    sheet, axes = canvas(total + 6, 4.6)
    colours = [TINTS[i // block] if i < n else PALE for i in range(total)]
    cells(axes, 5, 1.5, range(total), colours)
    cells(axes, 5, 2.8, ["T" if i < n else "F" for i in range(total)], colours)
    label(axes, 4.6, 2, "offsets", ha="right", family="monospace")
    label(axes, 4.6, 3.3, f"offsets < {n}", ha="right", family="monospace")
    for program in range(total // block):
        label(axes, 5 + (program + 0.5) * block, 0.9, f"program {program}", ha="center")
    return sheet


@illustration
def two_clocks() -> Figure:
    """With an idle GPU, the launch falls between the events. With a busy one, it does not."""
    sheet, axes = canvas(40, 12.4)
    for y, title, gpu, start in (
        (1.6, "The GPU is idle: it passes the start event at once, then waits for Python", [], 5.6),
        (7.8, "The GPU is held: by the time it gets there, all three are queued", [(5, 19)], 24),
    ):
        label(axes, 1, y - 0.9, title, weight="bold")
        label(axes, 4.4, y + 0.6, "host", ha="right")
        label(axes, 4.4, y + 2.2, "GPU", ha="right")
        box(axes, 5, y, 2, 1.2, "start")
        box(axes, 7, y, 9, 1.2, "launch the kernel", TINTS[1])
        box(axes, 16, y, 2, 1.2, "end")
        for x, width in gpu:
            box(axes, x, y + 1.6, width, 1.2, "hold, flush")
        begins = max(start, 16)
        box(axes, begins, y + 1.6, 6, 1.2, "kernel", TINTS[0])
        for edge in (start, begins + 6):
            axes.plot([edge, edge], [y + 1.5, y + 3.6], color=INK, lw=1.2)
        arrow(axes, (start, y + 3.3), (begins + 6, y + 3.3), arrowstyle="<|-|>")
        label(axes, begins + 6.4, y + 3.3, "what the events measure")
    return sheet
