from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from grader import budgets, mistakes
from grader.cases import Arguments, Case, Draw
from grader.exercise import Budget, Exercise, Ladder, Lookalike
from grader.lazy import spec, torch
from grader.mistakes import Mistake

IGNORE = -100
PRODUCTS = frozenset({"mm", "addmm", "addmm_", "add_", "copy_"})

IGNORED = Mistake(
    "ignore_index",
    "An ignored row is not all zeros",
    "Where the target is -100, everything that belongs to the row is 0: its one-hot row, its "
    "loss and the whole of its gradient.",
)
EDGE_CLASS = Mistake(
    "edge_class",
    "The first or the last class is missed",
    "Every column from 0 to `classes - 1` can be a target. Only -100 means none.",
)
FORBIDDEN = Mistake(
    "minus_infinity",
    "A logit of -inf spoils its row",
    "0 * -inf is NaN, and so is -inf - -inf. Choose with `tl.where`, which does no arithmetic on "
    "the value that it passes over.",
)
EXTREME = Mistake(
    "no_max",
    "Logits far from 0 overflow or vanish",
    "Only differences are safe to exponentiate: p = exp(x - lse).",
)
ONE_TILE = Mistake(
    "one_tile",
    "It goes wrong once a row is longer than a tile",
    "The target lies in just one tile, which need be neither the first nor the last. Compare it "
    "with columns of the row, and let the other tiles leave the loss as it is.",
)
CHUNKS = Mistake(
    "chunks",
    "It goes wrong once there are several chunks",
    "A chunk has its own rows of `x`, `target`, `loss` and `dx`, but adds to all of `dw`.",
)
SHORT_CHUNK = Mistake(
    "short_chunk",
    "The last, shorter chunk goes wrong",
    "Use only as many rows of the scratch as this chunk has tokens.",
)
LOSS_SIGN = Mistake(
    "loss_sign",
    "The loss has the wrong sign",
    "log p is negative. The loss is minus that: logsumexp less the target's logit.",
)
NO_ONE_HOT = Mistake(
    "no_one_hot",
    "The gradient is the softmax alone",
    "Subtract 1 at the target's column.",
)
OVERWRITTEN = Mistake(
    "overwritten",
    "The target's logit is read after it has been overwritten",
    "Logits and gradient now share their memory. In your kernel, gather before the first store.",
)


def targets(draw: Draw, rows: int, classes: int, ignored: int) -> torch.Tensor:
    """Every `ignored`th row is ignored, from the first on. With 0, none is."""
    target = draw.randint(rows, high=classes)
    if ignored:
        target[::ignored] = IGNORE
    return target


def described(shape: str, about: str, ignored: int) -> str:
    share = {0: "", 1: "all rows ignored"}.get(ignored, "some rows ignored")
    return ", ".join(filter(None, (shape, about, share)))


def labels(
    rows: int, classes: int, dtype: str = "float32", ignored: int = 0, trap: Mistake | None = None
) -> Case:
    def make(draw: Draw) -> Arguments:
        target = targets(draw, rows, classes, ignored)
        return {"target": target, "classes": classes, "out": draw.out(rows, classes)}

    return Case(described(f"{rows:,} × {classes:,}", "", ignored), make, dtype, trap)


def scores(
    rows: int,
    classes: int,
    dtype: str = "float32",
    *,
    about: str = "",
    ignored: int = 0,
    mean: float = 0,
    std: float = 1,
    stride: int | None = None,
    forbid: bool = False,
    spread: bool = False,
    trap: Mistake | None = None,
) -> Case:
    """`forbid` leaves only the last 20 classes finite. `spread` puts the targets at equal steps
    from the first class to the last."""

    def make(draw: Draw) -> Arguments:
        logits = draw.randn(rows, classes, mean=mean, std=std)
        target = targets(draw, rows, classes, ignored)
        if spread:
            target = torch.linspace(0, classes - 1, rows).long()
        if forbid:
            logits[:, :-20] = -math.inf
            target = draw.randint(rows, low=classes - 20, high=classes)
        return {
            "logits": draw.strided(logits, stride, 1) if stride else logits,
            "target": target,
            "loss": draw.out(rows, dtype="float32"),
            "grad": draw.out(rows, classes),
        }

    return Case(described(f"{rows:,} × {classes:,}", about, ignored), make, dtype, trap)


def layer(
    tokens: int,
    hidden: int,
    classes: int,
    dtype: str = "float32",
    ignored: int = 0,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        return {
            "x": draw.randn(tokens, hidden),
            "weight": draw.randn(classes, hidden, std=0.5 / math.sqrt(hidden)),
            "target": targets(draw, tokens, classes, ignored),
            "loss": draw.out(tokens, dtype="float32"),
            "dx": draw.out(tokens, hidden),
            "dw": draw.out(classes, hidden),
        }

    return Case(described(f"{tokens:,} × {hidden:,} × {classes:,}", "", ignored), make, dtype, trap)


def one_hot(target: torch.Tensor, classes: int) -> torch.Tensor:
    return (target[:, None] == torch.arange(classes, device=target.device)).double()


def loss_and_grad(logits: torch.Tensor, target: torch.Tensor) -> tuple[torch.Tensor, ...]:
    logits = logits.detach().requires_grad_()
    loss = spec.cross_entropy(logits, target, reduction="none")
    return loss.detach(), *torch.autograd.grad(loss.sum(), logits)


def linear_loss(
    x: torch.Tensor, weight: torch.Tensor, target: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    loss, grad = loss_and_grad(x @ weight.T, target)
    return loss, grad @ weight, grad.T @ x


def negated(logits: torch.Tensor, target: torch.Tensor) -> tuple[torch.Tensor, ...]:
    loss, grad = loss_and_grad(logits, target)
    return -loss, grad


def softmax_alone(logits: torch.Tensor, target: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return loss_and_grad(logits, target)[0], logits.softmax(-1)


def gathered_late(
    x: torch.Tensor, weight: torch.Tensor, target: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    logits = x @ weight.T
    picked = loss_and_grad(logits, target)[1].gather(1, target.clamp(min=0)[:, None])[:, 0]
    return logits.logsumexp(-1) - picked, *linear_loss(x, weight, target)[1:]


def with_backward(op: Callable[..., Any], *inputs: torch.Tensor, **options: Any) -> Any:
    """The last input is the target. The gradients of the others."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs[:-1]]
    return torch.autograd.grad(op(*leaves, inputs[-1], **options), leaves)


def logit_count(arguments: Arguments) -> int:
    return arguments["x"].shape[0] * arguments["weight"].shape[0]


CROSS_ENTROPY = Ladder(
    "cross_entropy",
    workloads={"32k": scores(2560, 32_000, "bfloat16"), "128k": scores(640, 128_256, "bfloat16")},
    flops=lambda arguments: 7 * math.prod(arguments["logits"].shape),
    pytorch=lambda *inputs: with_backward(spec.cross_entropy, *inputs, reduction="sum"),
    reference="cross_entropy",
    call_reference=lambda op, *inputs: with_backward(op, *inputs, reduction="sum"),
)
LINEAR_CROSS_ENTROPY = Ladder(
    "linear_cross_entropy",
    workloads={"32k": layer(8192, 1024, 32_000, "float16")},
    flops=lambda arguments: 6 * logit_count(arguments) * arguments["x"].shape[1],
    pytorch=lambda *inputs: with_backward(spec.linear_cross_entropy, *inputs),
    reference="linear_cross_entropy",
    call_reference=with_backward,
    unit="tensor",
)

LOSS_CASES = [
    scores(4, 16),
    scores(5, 37, about="targets from first to last", spread=True, trap=EDGE_CLASS),
    scores(6, 50, ignored=2, trap=IGNORED),
    scores(3, 64, about="values near 110", mean=110, trap=EXTREME),
    scores(3, 50, about="values near -110", mean=-110, trap=EXTREME),
    scores(3, 60, about="some -inf", forbid=True, trap=FORBIDDEN),
    scores(4, 100, about="row stride 131", stride=131, trap=mistakes.STRIDES),
    scores(3, 300, "float16"),
]
LONG_ROWS = scores(3, 40_000, spread=True, trap=ONE_TILE)
LOSS_LOOKALIKES = [Lookalike(LOSS_SIGN, negated), Lookalike(NO_ONE_HOT, softmax_alone)]

one_hot_scatter = Exercise(
    "one_hot_scatter",
    "triton",
    spec=one_hot,
    cases=[
        labels(128, 2, trap=EDGE_CLASS),
        labels(5, 37),
        labels(6, 50, ignored=2, trap=IGNORED),
        labels(300, 7, "float16"),
    ],
    hints=[
        "Load a tile of targets. They are the columns, and `rows` are the rows: that makes a "
        "tile of offsets into `out`.",
        "Two kinds of position must not store: those past the last row, and ignored ones. "
        "`other=IGNORE` turns the first kind into the second.",
        "`tl.store(out_ptr + rows * classes + targets, 1.0, mask=targets != IGNORE)`.",
    ],
)

cross_entropy_one_hot = Exercise(
    "cross_entropy_one_hot",
    "triton",
    spec=loss_and_grad,
    cases=LOSS_CASES,
    metered=LONG_ROWS,
    lookalikes=LOSS_LOOKALIKES,
    ladder=CROSS_ENTROPY,
    workloads=["32k", "128k"],
    hints=[
        "`log_p = x - lse`, and `p` is its exponential.",
        "In place of `y * log_p`, select: `tl.where(y > 0, log_p, 0.0)`. Subtract its sum from "
        "`loss`.",
        "An ignored row has y = 0, but p - 0 is not 0. `grad = tl.where(counts, p - y, 0.0)`.",
    ],
)

cross_entropy_fused = Exercise(
    "cross_entropy_fused",
    "triton",
    spec=loss_and_grad,
    cases=LOSS_CASES,
    metered=LONG_ROWS,
    lookalikes=LOSS_LOOKALIKES,
    budgets=[
        budgets.traffic(
            1.55,
            "Two reads of the logits and one write of the gradient make 1.5×. The one-hot row "
            "must never be in memory.",
        ),
        budgets.launches(1, "Come back for the row in the same program, while L2 still has it."),
        budgets.tile(32_768, "A larger tile spills. Walk along the row in tiles of a fixed size."),
    ],
    ladder=CROSS_ENTROPY,
    workloads=["32k", "128k"],
    hints=[
        "The target's logit is at `row_ptr + target`. Load it with `mask=counts`.",
        "The loss is `lse - picked` where the row counts, and 0 where it does not.",
        "`cols == target` is the one-hot tile. Subtract 1 from `tl.exp(x - lse)` where it is true.",
    ],
    points=3,
)

linear_loss_in_place = Exercise(
    "linear_loss_in_place",
    "triton",
    spec=linear_loss,
    cases=[layer(4, 8, 16), layer(6, 8, 50, ignored=2, trap=IGNORED), layer(5, 16, 99, "float16")],
    metered=layer(32, 4, 400),
    lookalikes=[Lookalike(OVERWRITTEN, gathered_late)],
    budgets=[
        Budget(
            "memory",
            "peak scratch memory, against one matrix of logits",
            lambda seen, given: (
                seen.peak_scratch_bytes / (logit_count(given) * given["x"].dtype.itemsize)
            ),
            1.5,
            "The gradient needs no tensor of its own. Let it overwrite the logits.",
            unit="×",
        )
    ],
    ladder=LINEAR_CROSS_ENTROPY,
    workloads=["32k"],
    allowed_ops=PRODUCTS,
    tolerance=0.01,
    scale="tensor",
    hints=[
        "`cross_entropy_fused` takes a tensor to read and a tensor to fill. They can be the same.",
        "After that call, `logits` holds the gradient. `dx = ...` would only rename: write into "
        "the caller's tensor with `torch.mm(..., out=dx)`.",
    ],
    points=3,
)

linear_loss_chunked = replace(
    linear_loss_in_place,
    name="linear_loss_chunked",
    cases=[
        *linear_loss_in_place.cases,
        layer(8, 4, 30, trap=CHUNKS),
        layer(10, 4, 30, trap=SHORT_CHUNK),
    ],
    metered=layer(80, 16, 400, trap=CHUNKS),
    budgets=[
        Budget(
            "memory",
            "peak scratch memory, against the size of `weight`",
            lambda seen, given: seen.peak_scratch_bytes / given["weight"].nbytes,
            1.25,
            "Only one chunk of logits may exist at a time, and `@` makes a new tensor. Write "
            "into the scratch with `out=`, and add to `dw` with `addmm_`.",
            unit="×",
        ),
        budgets.launches(10, "Each chunk is four more trips over `weight` or `dw`. Take fewer."),
    ],
    hints=[
        "It is the last exercise on `x[rows]`, `target[rows]`, `loss[rows]` and `dx[rows]`.",
        "The logits go in `scratch[: len(x[rows])]`, which is shorter for the last chunk.",
        "`dw` is a sum over the chunks: `dw.addmm_(logits.T, x[rows])`.",
    ],
)

EXERCISES = [
    one_hot_scatter,
    cross_entropy_one_hot,
    cross_entropy_fused,
    linear_loss_in_place,
    linear_loss_chunked,
]
