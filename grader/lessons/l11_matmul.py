from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from grader import budgets
from grader.cases import Arguments, Case, Draw
from grader.exercise import Budget, Exercise, Instruction, Ladder, Lookalike
from grader.lazy import torch
from grader.mistakes import Mistake
from grader.protocol import Traffic

STEPS = Mistake(
    "steps",
    "Only part of a long dot product is counted",
    "K is longer than one step here. Each step must add to `total`, not replace it.",
)
NARROW = Mistake(
    "narrow",
    "A product or a partial sum is held in 16 bits",
    "float16 ends at 65,504. Here two huge terms cancel, which they can do only in float32. "
    "Convert before an ordinary `*`, and leave the result of `tl.dot` in float32.",
)
TRANSPOSED = Mistake(
    "transposed",
    "An input is read transposed",
    "Element (i, k) of `a` is at `i * K + k`, and element (k, j) of `b` is at `k * N + j`.",
)

CORNER = Mistake(
    "corner",
    "A tile is taken from the wrong place",
    "A descriptor takes the row and column of a tile's first element, not the tile's number.",
)

MODEL_TILE, MODEL_SIDE, MODEL_WAVE = 16, 16, 32


def normal(draw: Draw, m: int, k: int, n: int) -> tuple[torch.Tensor, torch.Tensor]:
    return draw.randn(m, k), draw.randn(k, n)


def whole(draw: Draw, m: int, k: int, n: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Exact in any precision, so that a fault of rounding is named by the case made for it."""
    a, b = normal(draw, m, k, n)
    return (2 * a).round(), (2 * b).round()


def cancelling(draw: Draw, m: int, k: int, n: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The first and last term of every sum are 2**17 and its negative."""
    a, b = draw.randn(m, k, std=16), draw.randn(k, n, std=16)
    a[:, 0] = a[:, -1] = 256
    b[0], b[-1] = 512, -512
    return a, b


def product(
    m: int,
    k: int,
    n: int,
    dtype: str = "float16",
    *,
    about: str = "",
    values: Callable[[Draw, int, int, int], tuple[torch.Tensor, torch.Tensor]] = normal,
    tile: int | None = None,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        a, b = values(draw, m, k, n)
        return {"a": a, "b": b, "out": draw.out(m, n)} | ({"tile": tile} if tile else {})

    notes = [f"{m:,} × {k:,} @ {k:,} × {n:,}", f"tile={tile}" if tile else "", about]
    return Case(", ".join(filter(None, notes)), make, dtype, trap)


def matmul(a: torch.Tensor, b: torch.Tensor, _tile: int = 0) -> torch.Tensor:
    return a @ b


def flops(arguments: Arguments) -> int:
    return 2 * math.prod(arguments["a"].shape) * arguments["b"].shape[-1]


def uses_per_load(seen: Traffic, arguments: Arguments) -> float:
    """A multiplication and its addition use two elements."""
    return flops(arguments) * arguments["a"].dtype.itemsize / max(seen.total("load_bytes"), 1)


def strips_per_wave(seen: Traffic, arguments: Arguments) -> float:
    strip_bytes, waves = arguments["a"].nbytes / MODEL_SIDE, MODEL_SIDE**2 / MODEL_WAVE
    return seen.total("wave_bytes") / strip_bytes / waves


def stores(name: str, at_most: float, advice: str) -> Budget:
    return Budget(
        "stores",
        f"bytes stored, against the size of `{name}`",
        lambda seen, arguments: seen.total("store_bytes") / arguments[name].nbytes,
        at_most,
        advice,
        unit="×",
    )


MATMUL = Ladder(
    "matmul",
    workloads={
        "square": product(4096, 4096, 4096, "bfloat16"),
        "vocabulary": product(2048, 2048, 32_768, "bfloat16"),
        "few tokens": product(64, 8192, 8192, "bfloat16"),
        "shallow": product(8192, 512, 8192, "bfloat16"),
    },
    flops=flops,
    pytorch=matmul,
    reference="matmul",
    unit="tensor",
)

BASICS = [
    product(16, 16, 16, values=whole),
    product(5, 19, 7, values=whole),
    product(3, 300, 20, values=whole, trap=STEPS),
    product(2, 300, 20, about="huge terms that cancel", values=cancelling, trap=NARROW),
]
MANY_TILES = product(512, 16, 512, "bfloat16")
READ_TRANSPOSED = [
    Lookalike(TRANSPOSED, lambda a, b, *_: a @ b.reshape(b.shape[::-1]).T),
    Lookalike(TRANSPOSED, lambda a, b, *_: a.reshape(a.shape[::-1]).T @ b),
]

matmul_naive = Exercise(
    "matmul_naive",
    "triton",
    spec=matmul,
    cases=BASICS,
    metered=product(24, 32, 512),
    lookalikes=READ_TRANSPOSED,
    ladder=MATMUL,
    workloads=["square"],
    hints=[
        "Two loads: `BLOCK_K` weights from row `row` of `a`, and a `BLOCK_K × BLOCK_N` tile of "
        "`b`. A row of `a` is K long, and a row of `b` is N long.",
        "The tile is at `b_ptr + ks[:, None] * N + cols[None, :]`. Mask it in both directions, "
        "and pad both loads with 0.",
        "Convert both to float32, then add `tl.sum(weights[:, None] * b, axis=0)` to `total`.",
    ],
)

matmul_tiled = Exercise(
    "matmul_tiled",
    "triton",
    spec=matmul,
    cases=BASICS,
    metered=MANY_TILES,
    lookalikes=READ_TRANSPOSED,
    budgets=[
        Budget(
            "reuse",
            "uses of each element that is loaded",
            uses_per_load,
            16,
            "An element of `b` is used once for each row of the output tile, and an element of "
            "`a` once for each column. Give each program a tile of at least 16 × 16.",
            at_least=True,
        ),
        Budget(
            "tensor_cores",
            "share of the FLOPs done by `tl.dot` on 16-bit tiles",
            lambda seen, arguments: 100 * min(seen.dot_flops("fp16", "bf16") / flops(arguments), 1),
            100,
            "Pass the tiles to `tl.dot` as they were loaded. As float32 they take twice the "
            "shared memory and at least twice the time, and are no more exact.",
            unit="%",
            at_least=True,
        ),
    ],
    ladder=MATMUL,
    workloads=["square", "vocabulary"],
    hints=[
        "Load a `BLOCK_M × BLOCK_K` tile of `a` and a `BLOCK_K × BLOCK_N` tile of `b`. `ks` runs "
        "across the first and down the second.",
        "The tile of `a` is at `a_ptr + rows * K + ks[None, :]`, under the mask "
        "`row_mask & (ks[None, :] < K)`.",
        "Load both with `other=0.0`, so that the padding adds nothing. Then "
        "`total = tl.dot(a, b, total)`.",
    ],
    points=3,
)

matmul_l2_order = Exercise(
    "matmul_l2_order",
    "triton",
    spec=matmul,
    cases=[
        product(5, 19, 7),
        product(256, 16, 48, tile=16, about="two whole bands"),
        product(170, 19, 40, tile=16, about="a short last band"),
        MANY_TILES,
    ],
    metered=product(MODEL_TILE * MODEL_SIDE, 16, MODEL_TILE * MODEL_SIDE, tile=MODEL_TILE),
    modelled=MANY_TILES,
    wave=MODEL_WAVE,
    budgets=[
        Budget(
            "scale_model",
            "programs",
            lambda seen, _: seen.total("programs"),
            MODEL_SIDE**2,
            "The scale model needs a program for each tile of `tile × tile` elements.",
            at_least=True,
        ),
        Budget(
            "wave",
            "distinct strips read by a wave",
            strips_per_wave,
            15,
            "Any 32 neighbouring numbers should cover something near a square, such as 8 rows "
            "by 4 columns. Whole columns are as thin as whole rows.",
        ),
    ],
    ladder=MATMUL,
    workloads=["square", "vocabulary", "few tokens"],
    hints=[
        "A full band holds `BAND * tiles_n` tiles. Divide by that: the quotient is the band, and "
        "the remainder is the place within it.",
        "Going down columns, the place within the band is `column * height + row`. Undo that "
        "with `//` and `%`.",
        "The height is `tl.minimum(BAND, tiles_m - band * BAND)`. Add the band's first row to "
        "the row within it.",
    ],
    points=3,
)

# Each of the first six cases meets another configuration, so each is larger than any tile.
matmul_autotuned = Exercise(
    "matmul_autotuned",
    "triton",
    spec=matmul,
    cases=[product(259, 9, 261), product(261, 19, 259), product(270, 7, 263), product(257, 9, 265)],
    metered=MANY_TILES,
    budgets=[
        Budget(
            "configs",
            "different configurations offered to the autotuner",
            lambda seen, _: seen.most("configs"),
            3,
            "Launch what `triton.autotune` returns, and give it tiles of several sizes.",
            at_least=True,
        )
    ],
    ladder=MATMUL,
    workloads=["square", "few tokens", "shallow"],
    hints=[
        "Each `triton.Config` needs `BLOCK_M`, `BLOCK_N` and `BLOCK_K`, all powers of two. Check "
        "each against the table: 128 × 256 needs 8 warps.",
        'Return `triton.autotune(configs, key=["M", "N", "K"])(ordered_kernel)`.',
        'The grid is a tuple of one number: the tiles down, from `config["BLOCK_M"]`, times the '
        'tiles across, from `config["BLOCK_N"]`.',
    ],
    points=3,
)

matmul_persistent = Exercise(
    "matmul_persistent",
    "triton",
    spec=matmul,
    cases=[product(5, 19, 7), MANY_TILES],
    metered=product(3, 5, 135 * 256 - 1, about="more tiles than SMs"),
    modelled=MANY_TILES,
    budgets=[
        Budget(
            "programs",
            "programs",
            lambda seen, _: seen.total("programs"),
            132,
            "Launch at most one program for each SM, and let each loop over tiles.",
        ),
        budgets.parallelism(50, "Every SM needs a program, and each about as many tiles."),
        stores("out", 1, "Several programs make the same tile. Step by the size of the grid."),
    ],
    ladder=MATMUL,
    workloads=["square", "shallow"],
    hints=[
        "The loop's body is the last two lines of `ordered_kernel`, with the loop's counter in "
        "place of the program's number.",
        "Deal the tiles like cards: with 132 programs, program 5 takes tiles 5, 137, 269 and so "
        "on. Then those under way together are neighbours.",
        "`tl.range(tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0), flatten=True)`.",
    ],
    points=3,
)

matmul_descriptors = Exercise(
    "matmul_descriptors",
    "triton",
    spec=matmul,
    cases=[
        product(16, 16, 16, values=whole),
        product(5, 24, 8, values=whole),
        product(3, 296, 24, values=whole, trap=STEPS),
        product(2, 296, 24, about="huge terms that cancel", values=cancelling, trap=NARROW),
    ],
    metered=replace(MANY_TILES, trap=CORNER),
    lookalikes=READ_TRANSPOSED,
    instructions=[
        Instruction(
            f"engine_{verb}s",
            f"{verb}s by the copy engine",
            rf"cp\.async\.bulk\.tensor\.\dd\.{direction}",
            f"Call `.{verb}` on a descriptor, in place of `tl.{verb}` on a tile of pointers.",
        )
        for verb, direction in (("load", "shared"), ("store", "global"))
    ],
    ladder=MATMUL,
    workloads=["square", "shallow"],
    hints=[
        "Start from `persistent_kernel`, and write the body of `compute_tile` in its loop. You "
        "need the tile's corner and an accumulator, but no `tl.arange` and no mask.",
        "At step `start`, the tile of `a` has its corner at `[top, start]`, and the tile of `b` "
        "at `[start, left]`.",
        "After the main loop, `out_tiles.store([top, left], total)`. It converts the dtype.",
    ],
    points=3,
)

EXERCISES = [
    matmul_naive,
    matmul_tiled,
    matmul_l2_order,
    matmul_autotuned,
    matmul_persistent,
    matmul_descriptors,
]
