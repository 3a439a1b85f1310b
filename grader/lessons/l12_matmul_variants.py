from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

from grader import budgets, mistakes
from grader.cases import Arguments, Buffer, Case, Draw
from grader.exercise import Budget, Exercise, Ladder, Lookalike
from grader.lazy import spec, torch
from grader.lessons.l11_matmul import flops, stores
from grader.mistakes import Mistake

LARGE_Z = Mistake(
    "large_z",
    "A large z turns into NaN",
    "exp(u) and z² overflow early, and inf / inf or 0 * inf is NaN. Work in float32 and use "
    "`tl.sigmoid`, which goes cleanly to 0 and 1.",
)
NO_LEAK = Mistake(
    "no_leak", "The ReLU does not leak", "Where z is not positive, the slope is 0.01, not 0."
)
BIAS_BY_ROW = Mistake(
    "bias_by_row",
    "The bias is added along the wrong axis",
    "It has one entry for each column. Load it at `cols`, and it broadcasts down the rows.",
)
BIAS_BY_TILE = Mistake(
    "bias_by_tile",
    "Tiles after the first get the wrong part of the bias",
    "This output is more than one tile wide. A tile's columns start at `left`, not at 0.",
)
SUMS_DH = Mistake(
    "sums_dh",
    "The bias's gradient is summed before the slope is applied",
    "The bias is added before the activation, so its gradient is the sum of `dz`, not of `dh`.",
)
GATE_ONLY = Mistake(
    "gate_only",
    "GELU's slope is taken to be its gate",
    "The gate depends on z too. The product rule adds z times the gate's own slope.",
)
TRANSPOSES = Mistake(
    "transposes",
    "A gradient is wrong although its shape fits",
    "Every matrix is square here, so a missing transpose raises no error. If c = a @ b, then "
    "da = dc @ b.T and db = a.T @ dc.",
)
SLOPE_AT_H = Mistake(
    "slope_at_h",
    "The slope is taken after the activation",
    "The slope depends on what went into GELU, which is `z`.",
)
Z_FOR_H = Mistake(
    "z_for_h",
    "The second layer's gradient uses the values before the activation",
    "`w2` was multiplied by `h`, so that is what its gradient needs.",
)
MIRROR = Mistake(
    "mirror",
    "The tiles off the diagonal are wrong",
    "Element (i, j) belongs at `out[j, i]` too. So the mirror image of a tile has its corner's "
    "row and column swapped, and is itself transposed.",
)


def laid_out(draw: Draw, x: torch.Tensor, transposed: bool) -> torch.Tensor | Buffer:
    """`x`, or the same values stored column by column."""
    return draw.strided(x, 1, len(x)) if transposed else x


def operands(draw: Draw, m: int, k: int, n: int, transposed: bool, std: float = 1) -> Arguments:
    """Their product has the standard deviation `std`."""
    return {
        "a": laid_out(draw, draw.randn(m, k, std=std), transposed),
        "b": laid_out(draw, draw.randn(k, n, std=k**-0.5), transposed),
    }


def case(
    label: str,
    make: Callable[[Draw], Arguments],
    dtype: str,
    transposed: bool,
    trap: Mistake | None = None,
) -> Case:
    if transposed:
        return Case(f"{label}, transposed views", make, dtype, mistakes.STRIDES)
    return Case(label, make, dtype, trap)


def _layer_label(m: int, k: int, n: int, activation: str | None, std: float) -> str:
    large = ", large z" if std > 1 else ""
    return f"{m:,} × {k:,} @ {k:,} × {n:,}, {activation or 'no activation'}{large}"


def layer(
    m: int,
    k: int,
    n: int,
    activation: str | None,
    dtype: str = "float16",
    *,
    std: float = 1,
    transposed: bool = False,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        return operands(draw, m, k, n, transposed, std) | {
            "bias": draw.randn(n, dtype="float32" if transposed else None),
            "out": draw.out(m, n),
            "activation": activation,
        }

    return case(_layer_label(m, k, n, activation, std), make, dtype, transposed, trap)


def layer_backward(
    m: int,
    k: int,
    n: int,
    activation: str,
    dtype: str = "float16",
    *,
    std: float = 1,
    transposed: bool = False,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        z = draw.randn(m, n, std=std)
        if activation == "leaky_relu":
            z[0] = 0  # the bend itself has the lower slope
        return operands(draw, m, k, n, transposed) | {
            "z": z,
            "dz": draw.out(m, n),
            "dbias": draw.out(n, dtype="float32"),
            "activation": activation,
        }

    return case(_layer_label(m, k, n, activation, std), make, dtype, transposed, trap)


def mlp(
    tokens: int,
    inner: int,
    hidden: int,
    outer: int,
    dtype: str = "float16",
    *,
    transposed: bool = False,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        x, w1 = operands(draw, tokens, inner, hidden, transposed).values()
        return {
            "x": x,
            "w1": w1,
            "bias": draw.randn(hidden, dtype="float32"),
            "w2": laid_out(draw, draw.randn(hidden, outer, std=hidden**-0.5), transposed),
            "dy": laid_out(draw, draw.randn(tokens, outer), transposed),
        }

    label = f"{tokens:,} tokens, {inner:,} → {hidden:,} → {outer:,}"
    return case(label, make, dtype, transposed, trap)


def gram(
    m: int, k: int, dtype: str = "float16", *, transposed: bool = False, trap: Mistake | None = None
) -> Case:
    def make(draw: Draw) -> Arguments:
        return {"a": laid_out(draw, draw.randn(m, k), transposed), "out": draw.out(m, m)}

    return case(f"{m:,} × {k:,}", make, dtype, transposed, trap)


def grouped(sizes: Sequence[int], k: int, n: int, dtype: str = "float16") -> Case:
    def make(draw: Draw) -> Arguments:
        return {
            "a": draw.randn(sum(sizes), k),
            "w": draw.randn(len(sizes), n, k),
            "offsets": torch.tensor([*accumulate(sizes)], dtype=torch.int32, device=draw.device),
            "out": draw.out(sum(sizes), n),
        }

    rows = f"groups of {', '.join(map(str, sizes))} rows"
    if len(sizes) > 8:
        rows = f"{sum(sizes):,} rows in {len(sizes)} groups"
    return Case(f"{rows}, K = {k:,}, N = {n:,}", make, dtype)


def uneven(rows: int, groups: int) -> list[int]:
    """The n-th most popular expert gets a share in proportion to 1 / n."""
    shares = [1 / n for n in range(1, groups + 1)]
    sizes = [int(rows * share / sum(shares)) for share in shares]
    return [rows - sum(sizes[1:]), *sizes[1:]]


def forward(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, activation: str | None
) -> torch.Tensor:
    return spec.matmul(a, b, bias, activation)


def without_leak(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, _: str | None
) -> torch.Tensor:
    return forward(a, b, bias, None).relu()


def bias_by_row(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, _: str | None
) -> torch.Tensor:
    return a @ b + (bias[:, None] if len(a) == len(bias) else math.nan)


def backward(
    a: torch.Tensor,
    b: torch.Tensor,
    z: torch.Tensor,
    activation: str,
    mistake: Mistake | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    dh = a @ b
    if mistake is GATE_ONLY:
        dz = dh * torch.nn.functional.gelu(z, approximate="tanh") / z
    elif activation == "gelu":
        dz = torch.ops.aten.gelu_backward(dh, z, approximate="tanh")
    else:
        dz = torch.ops.aten.leaky_relu_backward(dh, z, 0 if mistake is NO_LEAK else 0.01, False)
    return dz, (dh if mistake is SUMS_DH else dz).sum(0)


def there_and_back(
    op: Callable[..., torch.Tensor], *arguments: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """The result and the four gradients. The last argument is the result's own gradient."""
    leaves = [x.detach().requires_grad_() for x in arguments[:-1]]
    y = op(*leaves)
    return y, *torch.autograd.grad(y, leaves, arguments[-1])


def two_layers(
    matmul: Callable[..., torch.Tensor],
    x: torch.Tensor,
    w1: torch.Tensor,
    bias: torch.Tensor,
    w2: torch.Tensor,
) -> torch.Tensor:
    return matmul(matmul(x, w1, bias.to(x.dtype), "gelu"), w2)


def mlp_step(*arguments: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return there_and_back(partial(two_layers, spec.matmul), *arguments)


def miswired_step(mistake: Mistake, *arguments: torch.Tensor) -> tuple[torch.Tensor, ...]:
    x, w1, bias, w2, dy = arguments
    z, h = forward(x, w1, bias, None), forward(x, w1, bias, "gelu")
    dz, dbias = backward(dy, w2.T, h if mistake is SLOPE_AT_H else z, "gelu")
    return h @ w2, dz @ w1.T, x.T @ dz, dbias, (z if mistake is Z_FOR_H else h).T @ dy


def full_flops(arguments: Arguments) -> int:
    m, k = arguments["a"].shape
    return 2 * m * m * k


def triangle_flops(arguments: Arguments) -> int:
    m, k = arguments["a"].shape
    return m * (m + 1) * k


def mlp_flops(arguments: Arguments) -> int:
    weights = sum(math.prod(arguments[name].shape) for name in ("w1", "w2"))
    return 6 * arguments["x"].shape[0] * weights


EPILOGUE = Ladder(
    "matmul + bias + GELU",
    workloads={"layer": layer(8192, 1024, 4096, "gelu", "bfloat16")},
    flops=flops,
    pytorch=forward,
    reference="matmul",
    unit="tensor",
)
EPILOGUE_BACKWARD = Ladder(
    "GELU backward",
    workloads={"layer": layer_backward(8192, 1024, 4096, "gelu", "bfloat16")},
    flops=flops,
    pytorch=backward,
    unit="tensor",
)
MLP = Ladder(
    "MLP step",
    workloads={"block": mlp(8192, 1024, 4096, 1024, "bfloat16")},
    flops=mlp_flops,
    pytorch=mlp_step,
    reference="matmul",
    call_reference=lambda op, *inputs: there_and_back(partial(two_layers, op), *inputs),
    unit="tensor",
)
GRAM = Ladder(
    "gram",
    workloads={"large": gram(8192, 4096, "bfloat16")},
    flops=triangle_flops,
    pytorch=lambda a: spec.gram(a),
    reference="gram",
    unit="tensor",
)
GROUPED = Ladder(
    "grouped matmul",
    workloads={"experts": grouped(uneven(16_384, 16), 2048, 2048, "bfloat16")},
    flops=lambda arguments: 2 * math.prod(arguments["out"].shape) * arguments["a"].shape[1],
    pytorch=lambda a, w, offsets: torch.nn.functional.grouped_mm(a, w.mT, offs=offsets),
    reference="grouped_matmul",
    call_reference=lambda op, a, w, offsets: op(a, w.mT, offsets),
    unit="tensor",
)

matmul_epilogue = Exercise(
    "matmul_epilogue",
    "triton",
    spec=forward,
    cases=[
        layer(16, 16, 16, None),
        layer(8, 24, 40, "leaky_relu"),
        layer(24, 152, 40, "gelu"),
        layer(8, 8, 264, None, trap=BIAS_BY_TILE),
    ],
    metered=layer(384, 16, 384, "gelu", "bfloat16"),
    lookalikes=[Lookalike(NO_LEAK, without_leak), Lookalike(BIAS_BY_ROW, bias_by_row)],
    budgets=[
        stores("out", 1.05, "Add the bias and apply the activation before the tile's only store.")
    ],
    scale="tensor",
    ladder=EPILOGUE,
    workloads=["layer"],
    hints=[
        "The tile's columns are `left + tl.arange(0, COLS)`. The bias is a plain pointer, so its "
        "load needs a mask. Then broadcast it down the rows.",
        'In `activate`, test `ACTIVATION == "gelu"` and `ACTIVATION == "leaky_relu"`, and assign '
        "to `z` in each branch. With None, neither runs.",
        "Leaky ReLU is `tl.where(z > 0, z, 0.01 * z)`. Write the cube as `z * z * z`.",
    ],
    points=3,
)

matmul_epilogue_backward = Exercise(
    "matmul_epilogue_backward",
    "triton",
    spec=backward,
    cases=[layer_backward(24, 8, 40, "leaky_relu"), layer_backward(24, 152, 40, "gelu")],
    metered=layer_backward(384, 16, 384, "gelu", "bfloat16"),
    lookalikes=[
        Lookalike(mistake, partial(backward, mistake=mistake))
        for mistake in (NO_LEAK, SUMS_DH, GATE_ONLY)
    ],
    budgets=[
        stores(
            "dz",
            1.5,
            "`dh` need never be stored. Sum the tile's columns in registers, so that each program "
            "makes one atomic addition for each column.",
        )
    ],
    tolerance=0.01,
    scale="tensor",
    ladder=EPILOGUE_BACKWARD,
    workloads=["layer"],
    hints=[
        "Load the tile of `z` at `[top, left]`, convert it to float32, and store "
        "`dh * slope(...)` at the same place in `dz`.",
        "du/dz is `1.5957691 * (1 + 3 * 0.044715 * z * z)`. Compute the gate once, and use it "
        "three times.",
        "Other programs hold other rows of the same columns, so add your column sums with "
        "`tl.atomic_add`, masked at N. Rows past M add nothing, because `dh` is 0 there.",
    ],
    points=3,
)

fused_mlp = Exercise(
    "fused_mlp",
    "triton",
    spec=mlp_step,
    driver=there_and_back,
    returns=True,
    cases=[mlp(32, 32, 32, 32, trap=TRANSPOSES), mlp(24, 8, 72, 40)],
    metered=mlp(256, 32, 128, 32, "bfloat16"),  # in the proportions of the workload
    linear_scratch=True,
    lookalikes=[
        Lookalike(mistake, partial(miswired_step, mistake)) for mistake in (SLOPE_AT_H, Z_FOR_H)
    ],
    budgets=[
        budgets.launches(
            6, "The backward pass has four products. One of them also gives `dz` and `dbias`."
        )
    ],
    tolerance=0.03,
    scale="tensor",
    ladder=MLP,
    workloads=["block"],
    hints=[
        "Follow the figure's lower row from the right. `matmul_epilogue_backward` takes you from "
        "`dy` to `dz` and `dbias` in one call.",
        "Three gradients are left, each one call of `product`. Apply the rule to `y = h @ w2` and "
        "to `z = x @ w1`.",
        "Return them in the order of `forward`'s arguments: `dz @ w1.T`, `x.T @ dz`, `dbias` and "
        "`h.T @ dy`.",
    ],
    points=3,
)

gram_symmetric = Exercise(
    "gram_symmetric",
    "triton",
    spec=lambda a: spec.gram(a),
    cases=[gram(8, 24), gram(256, 16, trap=MIRROR), gram(152, 24, trap=MIRROR)],
    metered=gram(384, 128, "bfloat16"),
    budgets=[
        Budget(
            "flops",
            "`tl.dot` FLOPs, against the full product's",
            # With no `tl.dot` at all, the work was done some slower way.
            lambda seen, arguments: 100 * (seen.dot_flops() / full_flops(arguments) or math.inf),
            70,
            "Run the main loop only for tiles on or below the diagonal, and store each twice. "
            "Tiles wider than 128 leave too little to skip at this size.",
            unit="%",
        )
    ],
    ladder=GRAM,
    workloads=["large"],
    hints=[
        "Put everything under `if left <= top:`, the call of `main_loop` too.",
        "The tile at `[top, left]` also goes to `[left, top]`, unless that is the same place.",
        "The second store takes the transposed tile, `total.T`.",
    ],
    points=3,
)

grouped_matmul = Exercise(
    "grouped_matmul",
    "triton",
    spec=lambda a, w, offsets: spec.grouped_matmul(a, w.mT, offsets),
    cases=[
        grouped([128, 128], 16, 16),
        grouped([5, 9, 3], 24, 8),
        grouped([300, 0, 100, 200], 8, 24),
        grouped([20, 1], 72, 264),
    ],
    metered=grouped([40, 1100, 0, 50, 10], 16, 16, "bfloat16"),
    budgets=[
        budgets.launches(2, "Let each program find its group, so that one launch covers them all."),
        budgets.parallelism(
            4, "A large group must be shared out. Give a program a tile, not a whole group."
        ),
    ],
    scale="tensor",
    ladder=GROUPED,
    workloads=["experts"],
    hints=[
        "Work out the figure's example by hand. Each group is `tl.cdiv(ends - starts, ROWS)` tiles "
        "high, and the running sum of those is 3, 3, 4, 6. Which entries are at most `tile_m`?",
        "With `tiles_to_end = tl.cumsum(heights, axis=0)`, the group is "
        "`tl.sum((tiles_to_end <= tile_m).to(tl.int32))`. Empty groups take care of themselves.",
        "A group's first tile has the number `tiles_to_end - heights`. Your tile starts `ROWS` "
        "rows further on for each number past that. Pick out position `group` of this and of "
        "`ends`.",
    ],
    points=3,
)

EXERCISES = [matmul_epilogue, matmul_epilogue_backward, fused_mlp, gram_symmetric, grouped_matmul]
