from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from grader import budgets, mistakes
from grader.cases import Arguments, Buffer, Case, Draw
from grader.exercise import Budget, Exercise, Ladder, Lookalike
from grader.lazy import spec, torch
from grader.mistakes import Mistake

Strides = tuple[int, int] | None

STEPS_LOST = Mistake(
    "steps_lost",
    "A long sum misses some elements, or counts some twice",
    "This sum takes several steps. Each must add to the accumulator (`+=`), and the steps and "
    "chunks must cover every element exactly once.",
)
LOW_PRECISION = replace(
    mistakes.LOW_PRECISION,
    advice=f"{mistakes.LOW_PRECISION.advice} That includes any that wait in scratch.",
)
WRONG_DIM = Mistake(
    "wrong_dim",
    "The sum runs along the wrong dimension",
    "The dimension that you name is the one that disappears. Summing along 0 leaves a number for "
    "each column; along 1, for each row.",
)


def operand(
    draw: Draw, height: int, width: int, mean: float, strides: Strides
) -> torch.Tensor | Buffer:
    """The mean keeps sums away from 0, where rounding would be large beside the result."""
    if strides is None:
        return draw.randn(height, width, mean=mean)
    distinct = draw.randn(height if strides[0] else 1, width if strides[1] else 1, mean=mean)
    return draw.strided(distinct.expand(height, width), *strides)


def matrix(
    height: int,
    width: int,
    dtype: str = "float32",
    *,
    dim: int = 0,
    mean: float = 1,
    strides: Strides = None,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        return {
            "x": operand(draw, height, width, mean, strides),
            "out": draw.out(height if dim else width, dtype="float32"),
        }

    about = f", strides {strides}" if strides else ""
    return Case(f"{height:,} × {width:,}{about}", make, dtype, trap)


def pair(
    height: int,
    width: int,
    dim: int,
    dtype: str = "float32",
    *,
    mean: float = 1,
    a: Strides = None,
    b: Strides = None,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        return {
            "a": operand(draw, height, width, mean, a),
            "b": operand(draw, height, width, mean, b),
            "dim": dim,
            "out": draw.out(height if dim else width, dtype="float32"),
        }

    about = "".join(f", {name}'s strides {s}" for name, s in (("a", a), ("b", b)) if s)
    return Case(f"{height:,} × {width:,}, dim {dim}{about}", make, dtype, trap)


def sum_cases(dim: int) -> list[Case]:
    case = partial(matrix, dim=dim)
    return [
        case(4, 8),
        case(13, 75),
        case(*((3, 5000) if dim else (2500, 5)), trap=STEPS_LOST),
        case(12, 20, strides=(32, 1), trap=mistakes.STRIDES),
        case(12, 20, strides=(1, 12), trap=mistakes.STRIDES),
        case(20, 40, "float16", trap=LOW_PRECISION),
    ]


def summed(dim: int, x: torch.Tensor) -> torch.Tensor:
    return x.sum(dim, dtype=torch.promote_types(x.dtype, torch.float32))


def mul_sum(a: torch.Tensor, b: torch.Tensor, dim: int) -> torch.Tensor:
    return spec.mul_sum(a, b, dim)


def other_dim(a: torch.Tensor, b: torch.Tensor, dim: int) -> torch.Tensor:
    """Only a square input can be summed the wrong way and still fill the output."""
    return mul_sum(a, b, 1 - dim if a.shape[0] == a.shape[1] else dim)


def elements(arguments: Arguments, name: str = "x") -> int:
    return math.prod(arguments[name].shape)


ROWS = Ladder(
    "sums_of_rows",
    workloads={"wide": matrix(4096, 32_768, "bfloat16", dim=1)},
    flops=elements,
    pytorch=partial(summed, 1),
)
COLUMNS = Ladder(
    "sums_of_columns",
    workloads={"wide": matrix(4096, 32_768, "bfloat16"), "tall": matrix(524_288, 256, "bfloat16")},
    flops=elements,
    pytorch=partial(summed, 0),
)
MUL_SUM = Ladder(
    "mul_sum",
    workloads={
        "columns": pair(16_384, 4096, 0, "bfloat16"),
        "rows": pair(16_384, 4096, 1, "bfloat16"),
    },
    flops=lambda arguments: 2 * elements(arguments, "a"),
    pytorch=mul_sum,
    reference="mul_sum",
)

FITS_IN_REGISTERS = budgets.tile(
    32_768,
    "A tile lives in the registers of one SM, and there are 65,536 of those. Loop over tiles of "
    "a fixed size.",
)
SPREAD = budgets.parallelism(
    16,
    "One program runs on one SM. Cut the dimension that is summed into chunks, of 1,024 for "
    "instance, with a program for each.",
)
NO_ATOMICS = Budget(
    "atomics",
    "atomic operations",
    lambda seen, _: seen.total("atomics"),
    0,
    "Atomics land in another order on every run, and the rounding changes with it. Store each "
    "program's sums in its own row of a scratch tensor, and add the rows in a second launch.",
)

sum_rows = Exercise(
    "sum_rows",
    "triton",
    spec=partial(summed, 1),
    cases=sum_cases(1),
    metered=matrix(2, 40_000, dim=1, trap=STEPS_LOST),
    budgets=[FITS_IN_REGISTERS],
    ladder=ROWS,
    workloads=["wide"],
    hints=[
        "At each step the columns are `start + tl.arange(0, BLOCK)`. Element (row, col) lies at "
        "`row * row_stride + col * col_stride`.",
        "Load with `mask=cols < width, other=0.0`, convert to float32, and add it to `total`.",
        "At the end, `total` is still a tile. Store `tl.sum(total, axis=0)` at `out_ptr + row`.",
    ],
)

sum_columns = Exercise(
    "sum_columns",
    "triton",
    spec=partial(summed, 0),
    cases=sum_cases(0),
    metered=matrix(2100, 128, trap=STEPS_LOST),
    budgets=[
        budgets.sector_use(
            90, "A tile needs neighbouring columns: 8 floats of one row fill a sector."
        ),
        FITS_IN_REGISTERS,
    ],
    ladder=COLUMNS,
    workloads=["wide", "tall"],
    hints=[
        "It is `sum_rows` with one more dimension. The accumulator is `COLS` zeros, and the loop "
        "is `range(first, last, ROWS)`.",
        "Build pointers and mask from `rows[:, None]` and `cols[None, :]`. The mask needs both "
        "`< last` and `< width`.",
        "The rows are axis 0 of the tile, so each step adds `tl.sum(tile, axis=0)`, in float32.",
    ],
    points=3,
)

sum_columns_atomic = Exercise(
    "sum_columns_atomic",
    "triton",
    spec=partial(summed, 0),
    cases=sum_cases(0),
    metered=matrix(65_536, 16, trap=STEPS_LOST),
    budgets=[
        SPREAD,
        Budget(
            "atomics",
            "atomic additions for every 16 elements",
            lambda seen, arguments: 16 * seen.total("atomics") / elements(arguments),
            1,
            "Atomics on one address wait for each other. Sum the chunk in registers first, and "
            "send one number for each column.",
        ),
    ],
    ladder=COLUMNS,
    workloads=["wide", "tall"],
    hints=[
        "`strip_sum` does the walk. These rows start at `chunk * CHUNK`. Where do they end?",
        "They end at `tl.minimum((chunk + 1) * CHUNK, height)`. Hand the sums to `tl.atomic_add`, "
        "under the mask that a store would have.",
        "An atomic adds to what is there, and `out` starts as garbage. No program can safely clear "
        "it, since another may already have added. Call `out.zero_()` before the launch.",
    ],
    points=3,
)

sum_columns_two_stage = Exercise(
    "sum_columns_two_stage",
    "triton",
    spec=partial(summed, 0),
    cases=sum_cases(0),
    metered=matrix(65_536, 16, trap=STEPS_LOST),
    budgets=[
        NO_ATOMICS,
        SPREAD,
        budgets.traffic(
            1.1, "Each chunk costs a row of scratch, written and read. Use longer chunks."
        ),
    ],
    ladder=COLUMNS,
    workloads=["wide", "tall"],
    hints=[
        "The kernel is your atomic one with a plain store. Row `chunk` of the scratch starts at "
        "`partial_ptr + chunk * width`.",
        "The scratch is `torch.empty(chunks, width, dtype=torch.float32, device=x.device)`. Every "
        "element gets written, so it needs no zeros.",
        "The second stage sums the columns of a small matrix: `sum_columns(partials, out)`.",
    ],
    points=3,
)

mul_sum_strided = Exercise(
    "mul_sum_strided",
    "triton",
    spec=mul_sum,
    cases=[
        pair(8, 8, 0),
        pair(8, 8, 1),
        pair(13, 75, 0),
        pair(13, 75, 1),
        pair(2500, 5, 0, trap=STEPS_LOST),
        pair(12, 20, 0, b=(1, 12), trap=mistakes.STRIDES),
        pair(12, 20, 1, b=(0, 1), trap=mistakes.STRIDES),
        pair(20, 40, 0, "float16", trap=LOW_PRECISION),
    ],
    metered=pair(16, 32_768, 1, trap=STEPS_LOST),
    lookalikes=[Lookalike(WRONG_DIM, other_dim)],
    budgets=[
        budgets.traffic(
            1.1, "Only the chunks' sums should go to memory. Multiply inside the summing loop."
        ),
        NO_ATOMICS,
        SPREAD,
    ],
    ladder=MUL_SUM,
    workloads=["columns", "rows"],
    hints=[
        "The kernel is the loop of `strip_sum` with two loads, each with its own strides, and then "
        "the store of `chunk_sums_kernel`.",
        "Convert each tile to float32 before you multiply. A 16-bit product is already rounded, "
        "and may have overflowed.",
        "If `dim` is 1, go on with `a.T` and `b.T`: views, which cost nothing. Read the shape and "
        "the strides after that.",
    ],
    points=3,
)

EXERCISES = [sum_rows, sum_columns, sum_columns_atomic, sum_columns_two_stage, mul_sum_strided]
