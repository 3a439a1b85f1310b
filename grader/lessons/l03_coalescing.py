from __future__ import annotations

import math
from functools import partial

from grader import budgets, mistakes
from grader.cases import Arguments, Case, Draw
from grader.exercise import Budget, Exercise, Ladder, Lookalike
from grader.lazy import spec, torch
from grader.mistakes import Mistake

# Strides


def view(height: int, width: int, row_stride: int, col_stride: int, dtype: str = "float32") -> Case:
    strides = row_stride, col_stride

    def make(draw: Draw) -> Arguments:
        stored = draw.randn(height if row_stride else 1, width if col_stride else 1)
        x = draw.strided(stored.expand(height, width), *strides)
        return {"x": x, "out": draw.out(height, width)}

    trap = None if strides == (width, 1) else mistakes.STRIDES
    return Case(f"{height:,} × {width:,}, strides {strides}", make, dtype, trap)


copy_view = Exercise(
    "copy_view",
    "triton",
    spec=lambda x: x,
    cases=[
        view(4, 6, 6, 1),
        view(4, 3, 6, 1),
        view(4, 3, 6, 2),
        view(6, 4, 1, 6),
        view(4, 6, 0, 1),
        view(2, 1100, 1100, 1, "float16"),
    ],
    hints=[
        "One load and one store, under the same mask, but at different offsets: `x` and `out` are "
        "laid out differently.",
        "`out` is contiguous, so its strides are `width` and 1.",
        "Load from `x_ptr + row * row_stride + cols * col_stride`.",
    ],
)


# Transpose


def matrix(height: int, width: int, dtype: str = "float32") -> Case:
    def make(draw: Draw) -> Arguments:
        return {"x": draw.randn(height, width), "out": draw.out(width, height)}

    return Case(f"{height:,} × {width:,}", make, dtype)


def transposed(x: torch.Tensor) -> torch.Tensor:
    return spec.transpose(x)


TRANSPOSE = Ladder(
    "transpose",
    workloads={"square": matrix(8192, 8192, "bfloat16"), "odd": matrix(8191, 8193, "bfloat16")},
    flops=lambda arguments: 0,
    pytorch=transposed,
    reference="transpose",
)
COPIED = Lookalike(
    Mistake(
        "not_transposed",
        "The elements are copied in their old order",
        "`x[r, c]` belongs in row `c` of `out`, and a row of `out` is `height` long. If you store "
        "a 2-D tile, its axes must be in the same order as those of its addresses.",
    ),
    lambda x: x.reshape(x.shape[::-1]),
)

transpose_naive = Exercise(
    "transpose_naive",
    "triton",
    spec=transposed,
    cases=[matrix(4, 4), matrix(3, 5), matrix(21, 10, "float16"), matrix(2, 1100)],
    metered=matrix(32, 64, "bfloat16"),
    lookalikes=[COPIED],
    ladder=TRANSPOSE,
    workloads=["square", "odd"],
    hints=[
        "The grid, `row` and `cols` are those of `copy_view`. This time the load is the plain one.",
        "`out` has `width` rows, each `height` long. Where is `out[c, r]`?",
        "Store to `out_ptr + cols * height + row`, under `cols < width`.",
    ],
)

transpose_tiled = Exercise(
    "transpose_tiled",
    "triton",
    spec=transposed,
    cases=[matrix(64, 64), matrix(3, 5), matrix(100, 70), matrix(40, 150, "float16")],
    metered=matrix(128, 192, "bfloat16"),
    lookalikes=[COPIED],
    budgets=[
        budgets.sector_use(
            90,
            "Both the load and the store need runs of at least 32 bytes. That takes a tile with "
            "many rows and many columns.",
        ),
        budgets.traffic(1.05, "Load each element once and store it once, straight to `out`."),
    ],
    ladder=TRANSPOSE,
    workloads=["square", "odd"],
    hints=[
        "The load is the one from `bias_add`: `rows` upright, `cols` flat.",
        "For the store, the roles change: `cols[:, None]` picks the row of `out` and "
        "`rows[None, :]` the column. Build the mask the same way round.",
        "Store `tl.trans(tile)` at `out_ptr + cols[:, None] * height + rows[None, :]`.",
    ],
    points=3,
)


# Resize


def images(batch: int, channels: int, height: int, width: int, dtype: str = "float32") -> Case:
    def make(draw: Draw) -> Arguments:
        return {
            "x": draw.randn(batch, channels, height, width, mean=4),
            "out": draw.out(batch, channels, 2 * height, 2 * width),
        }

    return Case(f"{batch} × {channels} × {height} × {width}", make, dtype)


def resized(x: torch.Tensor) -> torch.Tensor:
    return spec.resize2x(x)


def _blended(
    x: torch.Tensor, far_weight: float = 0.25, sides: tuple[int, int] = (1, 1)
) -> torch.Tensor:
    """The resize with another weight for the far pixel, or with that on the other side."""
    for dim, side in zip((2, 3), sides, strict=True):
        index = torch.arange(2 * x.shape[dim], device=x.device)
        far = (index // 2 + side * (index % 2 * 2 - 1)).clamp(0, x.shape[dim] - 1)
        x = torch.lerp(x.index_select(dim, index // 2), x.index_select(dim, far), far_weight)
    return x


def _with_zeros(x: torch.Tensor, rows: int) -> torch.Tensor:
    """The resize of `x` between columns of zeros, and with this many rows of them at each end."""
    whole = resized(torch.nn.functional.pad(x, (1, 1, rows, rows)))
    return whole[..., 2 * rows : 2 * (rows + x.shape[2]), 2:-2]


RESIZE = Ladder(
    "resize2x",
    workloads={"features": images(1, 96, 512, 512, "float16")},
    flops=lambda arguments: 7 * math.prod(arguments["out"].shape),
    pytorch=resized,
    reference="resize2x",
)
RESIZE_CASES = [
    images(1, 1, 2, 4),
    images(1, 1, 5, 3),
    images(2, 2, 3, 7),
    images(1, 1, 3, 600, "float16"),
]
FAR_SIDE = Mistake(
    "far_side",
    "The far pixel is taken from the wrong side",
    "An even output is the first half of its pixel, so it leans on the pixel before. An odd one "
    "leans on the pixel after.",
)
DARK_EDGES = Mistake(
    "dark_edges",
    "The border is blended with zeros",
    "A masked load gives no pixel. Clamp the neighbour's index, so that the edge pixel is loaded "
    "in its place.",
)
RESIZE_LOOKALIKES = [
    *(Lookalike(FAR_SIDE, partial(_blended, sides=s)) for s in ((-1, -1), (1, -1), (-1, 1))),
    Lookalike(
        Mistake(
            "weights_swapped",
            "The near and far weights have changed places",
            "The pixel that an output lies in counts for ¾, and its neighbour for ¼.",
        ),
        lambda x: _blended(x, far_weight=0.75),
    ),
    *(Lookalike(DARK_EDGES, partial(_with_zeros, rows=rows)) for rows in (0, 1)),
]

resize2x_gather = Exercise(
    "resize2x_gather",
    "triton",
    spec=resized,
    cases=RESIZE_CASES,
    metered=images(1, 1, 16, 512, "float16"),
    lookalikes=RESIZE_LOOKALIKES,
    ladder=RESIZE,
    workloads=["features"],
    hints=[
        "Work out the four indices first. The near column is `cols // 2`. The far one is one less "
        "where `cols` is even and one more where it is odd. Rows go the same way.",
        "`tl.where(cols % 2 == 0, -1, 1)` is the step to the far column. Clamp the sum to between "
        "0 and `width - 1`.",
        "Load at `row * width + col` for each pairing, under `mask`. The weights are ¾ × ¾ for "
        "near and near, ¾ × ¼ for the two mixed pairs, and ¼ × ¼ for far and far.",
    ],
)

resize2x_interleaved = Exercise(
    "resize2x_interleaved",
    "triton",
    spec=resized,
    cases=RESIZE_CASES,
    metered=images(1, 1, 16, 512, "float16"),
    lookalikes=RESIZE_LOOKALIKES,
    budgets=[
        Budget(
            "loads",
            "elements loaded for each pixel of x",
            lambda seen, arguments: seen.total("load_bytes") / arguments["x"].nbytes,
            10,
            "Load a pixel's 3 × 3 neighbourhood once, and make all four of its outputs from that.",
        ),
        Budget(
            "sectors",
            "share of each stored sector that is used",
            lambda seen, _: 100 * seen.total("store_bytes") / (32 * seen.total("store_sectors")),
            90,
            "A store to every other column fills half of each sector. Join the even and odd "
            "columns with `tl.interleave`, and store them as one run.",
            unit="%",
            at_least=True,
        ),
    ],
    ladder=RESIZE,
    workloads=["features"],
    hints=[
        "`widened` makes three loads: at `cols`, and at its clamped neighbours on either side. The "
        "even outputs lean left, and the odd ones right.",
        "It returns `tl.interleave(0.75 * centre + 0.25 * left, 0.75 * centre + 0.25 * right)`.",
        "`here = widened(x_ptr + row * width, cols, width)`. Do the same for the clamped "
        "rows above and below, then blend each of those with `here`.",
    ],
    points=3,
)

EXERCISES = [copy_view, transpose_naive, transpose_tiled, resize2x_gather, resize2x_interleaved]
