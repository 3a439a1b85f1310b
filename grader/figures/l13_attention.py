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
def three_kernels() -> Figure:
    """Three kernels pass two square matrices through main memory. Each score is written and read
    in 4 bytes, and each weight in 2. Beside them, q, k, v and out are thin strips."""
    sheet, axes = canvas(40, 15.4)
    box(axes, 0.5, 0.4, 39, 9.2, colour="#f7f7f7")
    label(axes, 1, 1, "main memory, one head of 2,048 × 128, drawn to scale", color=GREY)
    for x, name in ((3, "q"), (5, "k"), (34.5, "v"), (37, "out")):
        box(axes, x, 2, 7 / 16, 7, colour=BLUE)
        label(axes, x - 0.2, 5.5, name, ha="right", family="monospace")
        start, end = (12.6, 9) if name == "out" else (9, 12.6)
        arrow(axes, (x + 0.22, start), (x + 0.22, end), BLUE)
    for x, name, size in ((9.5, "scores\nfloat32", 4), (23, "weights\n16-bit", 2)):
        box(axes, x, 2, 7, 7, name, TINTS[1], size=11)
        arrow(axes, (x + 1, 12.6), (x + 1, 9), ORANGE, lw=1.2 * size, mutation_scale=16)
        arrow(axes, (x + 6, 9), (x + 6, 12.6), ORANGE, lw=1.2 * size, mutation_scale=16)
        label(axes, x + 3.5, 10.9, f"{size} bytes\neach way", ha="center")
    for x, name in ((1, "scores_kernel"), (14, "weights_kernel"), (27, "mix_values_kernel")):
        box(axes, x, 12.6, 11.8, 2, name, TINTS[0], size=10)
    return sheet


@illustration
def the_walk() -> Figure:
    """One program keeps a tile of queries and walks along the keys and values. Only the current
    tile of scores exists. The earlier ones live on in row_max, row_sum and mixed."""
    sheet, axes = canvas(40, 15.6)
    for n in range(6):
        colour = TINTS[1] if n == 3 else PALE
        box(axes, 7 + 3 * n, 0.8, 3, 1.6, f"k, v {n}", colour)
        for row in range(4):
            box(axes, 7 + 3 * n, 3 + 3 * row, 3, 3, colour="white", ec=PALE)
    for row in range(4):
        box(axes, 4.8, 3 + 3 * row, 1.6, 3, f"q {row}", TINTS[0] if row == 1 else PALE)
    box(axes, 7, 6, 9, 3, "absorbed, and gone", "#f7f7f7", ec=GREY, ls=":")
    box(axes, 16, 6, 3, 3, "scores", TINTS[1], ec=INK)
    arrow(axes, (17.5, 2.4), (17.5, 6), ORANGE, lw=2)
    arrow(axes, (19.2, 7.5), (26.6, 7.5), lw=2, mutation_scale=14)
    label(axes, 22, 6.9, "absorb", ha="center", family="monospace")
    label(axes, 4.4, 7.5, "one\nprogram", ha="right")
    label(axes, 25.4, 1.6, "→ one turn of the loop for each", color=GREY)
    label(axes, 16, 12, "other programs' rows", ha="center", color=GREY, backgroundcolor="white")
    for x, width, name in ((27.6, 0.5, "row_max"), (31, 0.5, "row_sum"), (34, 4.5, "mixed")):
        box(axes, x, 6, width, 3, colour=TINTS[0], ec=INK)
        label(axes, x + width / 2, 5.3, name, ha="center", family="monospace", size=9)
    axes.plot([30.6, 30.6, 38.8, 38.8], [9.3, 9.7, 9.7, 9.3], color=INK, lw=1)
    label(axes, 34.7, 11, "both need the repair\nwhen row_max rises", ha="center")
    return sheet


@illustration
def three_kinds_of_tile() -> Figure:
    """Causal scores in tiles of 4 queries by 2 keys. Left of the diagonal, tiles are wholly seen.
    Tiles on it are partly seen. Those to its right are wholly hidden, and can be skipped."""
    sheet, axes = canvas(40, 17.6)
    left, top, unit = 6, 1.8, 0.85
    for query in range(16):
        label(axes, left - 0.4, top + (query + 0.5) * unit, str(query + 1), ha="right", size=8)
        for key in range(16):
            diagonal = key // 4 == query // 4
            colour = TINTS[1] if diagonal else TINTS[0] if key < query else PALE
            text = "−∞" if diagonal and key > query else ""
            box(axes, left + key * unit, top + query * unit, unit, unit, text, colour, size=6.5)
    for row in range(4):
        for column in range(8):
            x, y = left + 2 * column * unit, top + 4 * row * unit
            box(axes, x, y, 2 * unit, 4 * unit, colour="none", ec=GREY, lw=0.8)
    box(axes, left, top + 8 * unit, 16 * unit, 4 * unit, colour="none", ec=INK, lw=2.2)
    label(axes, left - 0.4, 1, "seen", ha="right", family="monospace")
    label(axes, left + 8 * unit, 1, "keys →", ha="center")
    label(axes, 3.4, top + 8 * unit, "← queries", ha="center", rotation=90)
    for key, name in ((8, "clear = 8"), (12, "end = 12")):
        arrow(axes, (left + key * unit, 16.3), (left + key * unit, top + 12 * unit))
        label(axes, left + key * unit, 16.8, name, ha="center", family="monospace", size=9)
    kinds = [
        (TINTS[0], "Every query sees every key: just compute."),
        (TINTS[1], "On the diagonal: compute, then hide some."),
        (PALE, "No query sees any key: skip."),
    ]
    for n, (colour, text) in enumerate(kinds):
        box(axes, 22, 3 + 1.8 * n, 1.2, 1.2, colour=colour)
        label(axes, 23.7, 3.6 + 1.8 * n, text)
    label(axes, 20.2, top + 10 * unit, "← the program whose clear and end are marked")
    return sheet


@illustration
def longest_first() -> Figure:
    """A model of 2 heads of 8 programs on 6 SMs. Started head by head and shortest first, they
    leave a ragged tail of idle SMs. Started longest first, they end almost together."""
    programs = [(head, turns) for head in range(2) for turns in range(1, 9)]
    orders = {
        "Head by head, shortest first": programs,
        "Longest first": sorted(programs, key=lambda program: -program[1]),
    }
    sheet = figure(2.5)
    for axes, (title, order) in zip(sheet.subplots(1, 2, sharex=True), orders.items(), strict=True):
        free = np.zeros(6)
        for head, turns in order:
            sm = int(free.argmin())
            axes.barh(sm, turns, 0.9, left=free[sm], color=TINTS[head], ec="white", lw=1.5)
            axes.text(free[sm] + turns / 2, sm, str(turns), ha="center", va="center", size=8)
            free[sm] += turns
        axes.axvline(free.max(), color=INK, lw=1.2)
        axes.set(yticks=[], ylabel="6 SMs", xticks=range(0, 19, 3))
        axes.set_xlabel("turns of the loop (modelled; a colour for each head)")
        axes.set_title(f"{title}: done at {free.max():g}")
    return sheet


@illustration
def cost_of_a_score() -> Figure:
    """Modelled cycles of one SM for a tile of 128 by 64 scores with d = 128. Each product takes
    512. Between them comes softmax, whose exponentials alone take as long as a product."""
    scores, d = 128 * 64, 128
    product, exponentials, plain = scores * 2 * d / 4096, scores / 16, 8 * scores / 128
    units = {
        "tensor cores\n4,096 FLOPs a cycle": [
            ("q · k", 0.0, product),
            ("weights · v", product + exponentials, product),
        ],
        "special function units\n16 results a cycle": [("exp2", product, exponentials)],
        "plain arithmetic\n128 results a cycle": [("about 8 instructions a score", product, plain)],
    }
    sheet = figure(2.5)
    axes = sheet.subplots()
    for row, parts in enumerate(units.values()):
        for name, start, cycles in parts:
            axes.barh(row, cycles, 0.7, left=start, color=TINTS[row > 0])
            axes.text(start + cycles / 2, row, name, ha="center", va="center")
    axes.text(product + exponentials / 2, 0, "waiting for softmax", ha="center", va="center")
    axes.set_yticks(range(3), list(units), size=9)
    axes.set(xticks=range(0, 1537, 256), ylim=(2.5, -0.5))
    axes.set_xlabel("cycles of one SM for 128 × 64 scores, d = 128 (modelled, at best)")
    return sheet


@illustration
def centring() -> Figure:
    """Keys with a large offset in two channels use only a few codes in all the others. Once the
    mean key is subtracted, every channel spreads over most of the codes."""
    keys = np.random.default_rng(0).normal(size=(128, 16))
    keys[:, [3, 11]] += 40, -25
    sheet = figure(3)
    ways = {"As they are": keys, "Centred": keys - keys.mean(axis=0)}
    for axes, (title, values) in zip(sheet.subplots(1, 2, sharey=True), ways.items(), strict=True):
        step = np.abs(values).max() / 127
        for channel, codes in enumerate(np.rint(values / step).T):
            colour = ORANGE if channel in (3, 11) else BLUE
            axes.plot(np.full(128, channel), codes, "_", color=colour, ms=11, mew=0.6)
        used = len(np.unique(np.rint(values[:, 0] / step)))
        axes.set_title(f"{title}: channel 0 uses {used} different codes")
        axes.set(xlabel="channel", xticks=range(0, 16, 5), yticks=[-127, 0, 127])
    sheet.axes[0].set_ylabel("codes of 128 keys")
    return sheet


@illustration
def steps_factor_out() -> Figure:
    """The int8 codes of 3 queries times those of 4 keys give an int32 tile. Each of its rows is
    then multiplied by its query's step, and all of it by the keys' one step."""
    q = np.array([[127, -40], [15, 127], [-127, 88]])
    k = np.array([[60, -127, 9, 31], [-22, 50, 101, -75]])
    sheet, axes = canvas(40, 9.4)

    def matrix(x: float, y: float, values: np.ndarray, width: float, colours: list[str]) -> None:
        for (row, column), value in np.ndenumerate(values):
            text = f"{value:,}".replace("-", "−")
            box(axes, x + column * width, y + row * 1.3, width, 1.3, text, colours[row])

    matrix(2, 4, q, 2.4, TINTS)
    matrix(7.6, 0.8, k, 3, [TINTS[3]] * 2)
    matrix(7.6, 4, q @ k, 3, [PALE] * 3)
    matrix(22.6, 4, np.array([[0.02], [0.005], [0.03]]), 3, TINTS)
    matrix(28.6, 5.3, np.array([[0.03]]), 3, [TINTS[3]])
    label(axes, 20.1, 2.1, "k_codes, transposed: int8")
    for x, text in ((4.4, "q_codes: int8"), (13.6, "their product: int32"), (24.1, "q_steps")):
        label(axes, x, 8.6, text, ha="center")
    label(axes, 30.1, 7.3, "k_step", ha="center")
    for x, text in ((21.1, "×"), (27.1, "×"), (34.6, "≈  q · k")):
        label(axes, x, 5.95, text, ha="center", size=14)
    return sheet
