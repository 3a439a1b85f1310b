from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache

from grader import budgets
from grader.cases import Arguments, Buffer, Case, Draw
from grader.exercise import Exercise, Ladder, Lookalike
from grader.lazy import spec, torch
from grader.mistakes import Mistake

WRAPPED = Mistake(
    "wrapped",
    "The subtraction wraps around",
    "A tile has the dtype of its tensor, and in uint8, 3 - 5 is 254. Convert with "
    "`.to(tl.float32)` before subtracting, not after.",
)
OVERFLOW = Mistake(
    "exp_overflow",
    "Inputs far from zero overflow",
    "exp(89) is already infinite in float32, and both inf / inf and inf * 0 are NaN. "
    "`1 / (1 + tl.exp(-a))` is safe, since 1 / inf is 0. Build everything else from that.",
)
NARROW_PRODUCT = Mistake(
    "narrow_product",
    "A product overflows 16 bits",
    "float16 ends at 65,504, and the product of two float16 tiles is float16. Convert every tile "
    "with `.to(tl.float32)` as you load it.",
)


def _label(shape: tuple[int, ...], about: str = "") -> str:
    size = " × ".join(f"{n:,}" for n in shape) if shape[1:] else f"a vector of {shape[0]:,}"
    return f"{size}{about and ', '}{about}"


def _elements(arguments: Arguments, name: str) -> int:
    return math.prod(arguments[name].shape)


# Broadcasting and dtype width


def biased(height: int, width: int, dtype: str = "float32") -> Case:
    def make(draw: Draw) -> Arguments:
        x, bias = draw.randn(height, width), draw.randn(width)
        return {"x": x, "bias": bias, "out": draw.out(height, width)}

    return Case(_label((height, width)), make, dtype)


def quantised(height: int, width: int, dtype: str = "float32") -> Case:
    def make(draw: Draw) -> Arguments:
        def codes(*shape: int) -> torch.Tensor | Buffer:
            if draw.dry:  # no launch code reads these, and a real size is slow to draw
                return Buffer(shape, torch.uint8)
            return draw.randint(*shape, high=256, dtype="uint8")

        return {
            "q": codes(height, width),
            "zero": codes(height),
            "scale": draw.rand(height, low=0.01, high=0.1),
            "out": draw.out(height, width),
        }

    return Case(_label((height, width)), make, dtype)


def dequantised(q: torch.Tensor, zero: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return (q.to(scale.dtype) - zero[:, None]) * scale[:, None]


bias_add = Exercise(
    "bias_add",
    "triton",
    spec=lambda x, bias: x + bias,
    cases=[biased(4, 8), biased(3, 5), biased(150, 50), biased(20, 300, "float16")],
    metered=biased(16, 1024),
    lookalikes=[
        Lookalike(
            Mistake(
                "bias_by_row",
                "The bias runs down the rows",
                "`bias` has one entry for each column. Load it at `cols`, and lay it flat with "
                "`[None, :]`.",
            ),
            lambda x, bias: x + bias[torch.arange(len(x)) % len(bias), None],
        )
    ],
    ladder=Ladder(
        "bias_add",
        workloads={"float32": biased(32_768, 1024), "bfloat16": biased(32_768, 1024, "bfloat16")},
        flops=lambda arguments: _elements(arguments, "x"),
        pytorch=lambda x, bias: x + bias,
    ),
    workloads=["float32", "bfloat16"],
    hints=[
        "You need two 2-D tiles: the offsets, as in the figure, and a mask, as in `shapes_kernel`. "
        "Both serve for `x` and for `out`.",
        "A row starts `width` elements after the last, not `COLS`. `bias` is 1-D, so its load has "
        "1-D offsets and a 1-D mask of its own.",
        "`offsets = rows[:, None] * width + cols[None, :]`. The value to store is "
        "`x + bias[None, :]`.",
    ],
)

dequantise_rows = Exercise(
    "dequantise_rows",
    "triton",
    spec=dequantised,
    cases=[quantised(4, 8), quantised(3, 5), quantised(150, 50), quantised(20, 300, "float16")],
    metered=quantised(544, 128, "bfloat16"),
    lookalikes=[Lookalike(WRAPPED, lambda q, zero, scale: (q - zero[:, None]) * scale[:, None])],
    ladder=Ladder(
        "dequantise_rows",
        workloads={"weights": quantised(524_288, 128, "bfloat16")},
        flops=lambda arguments: 2 * _elements(arguments, "q"),
        pytorch=dequantised,
    ),
    workloads=["weights"],
    hints=[
        "The offsets and mask of `q` and `out` are those of `bias_add`. Offsets count elements, so "
        "they do not depend on the dtype.",
        "Load `zero` and `scale` at `rows`, under `rows < height`, and stand them upright with "
        "`[:, None]`.",
        "Put `.to(tl.float32)` on each load, then store `(q - zero[:, None]) * scale[:, None]`.",
    ],
)


# SwiGLU


def ordinary(draw: Draw, *shape: int) -> torch.Tensor:
    return draw.randn(*shape, std=2)


def positive(draw: Draw, *shape: int) -> torch.Tensor:
    return draw.rand(*shape, low=0.5, high=3)


def far(draw: Draw, *shape: int) -> torch.Tensor:
    return draw.rand(*shape, low=-200, high=200)


def forward(
    *shape: int,
    dtype: str = "float32",
    about: str = "",
    values: Callable[..., torch.Tensor] = ordinary,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        return {"a": values(draw, *shape), "b": draw.randn(*shape), "out": draw.out(*shape)}

    return Case(_label(shape, about), make, dtype, trap)


def backward(
    *shape: int,
    dtype: str = "float32",
    about: str = "",
    values: Callable[..., torch.Tensor] = ordinary,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        given = {"grad": draw.randn(*shape), "a": values(draw, *shape), "b": draw.randn(*shape)}
        return given | {"grad_a": draw.out(*shape), "grad_b": draw.out(*shape)}

    return Case(_label(shape, about), make, dtype, trap)


def scaled_gradients(draw: Draw) -> Arguments:
    """grad * b is past float16's largest value, and a small slope brings it back."""
    return {
        "grad": draw.rand(100, low=1000, high=2000),
        "a": draw.rand(100, low=-8, high=-5),
        "b": draw.rand(100, low=100, high=200),
        "grad_a": draw.out(100),
        "grad_b": draw.out(100),
    }


def gates(make: Callable[..., Case]) -> list[Case]:
    return [
        make(8),
        make(5, 500),
        make(300, dtype="float16"),
        make(200, about="a out to ±200", values=far, trap=OVERFLOW),
    ]


def swiglu(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return spec.swiglu(a, b)


def gradients(grad: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, ...]:
    leaves = a.requires_grad_(), b.requires_grad_()
    return torch.autograd.grad(swiglu(*leaves), leaves, grad)


@lru_cache(maxsize=1)
def _forward_once(
    op: Callable[..., torch.Tensor], a: torch.Tensor, b: torch.Tensor
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    leaves = [a.detach().requires_grad_(), b.detach().requires_grad_()]
    return op(*leaves), leaves


def backward_alone(
    op: Callable[..., torch.Tensor], grad: torch.Tensor, a: torch.Tensor, b: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """For timing: the forward pass runs only in the first call, which is never timed."""
    return torch.autograd.grad(*_forward_once(op, a, b), grad, retain_graph=True)


SWIGLU = Ladder(
    "swiglu",
    workloads={
        "batch": forward(4096, 11_008, dtype="bfloat16"),
        "token": forward(1, 11_008, dtype="bfloat16"),
    },
    flops=lambda arguments: 5 * _elements(arguments, "a"),
    pytorch=swiglu,
    reference="swiglu",
)
FORWARD_LOOKALIKES = [
    Lookalike(
        Mistake(
            "sigmoid_only",
            "The factor `a` is missing",
            "SiLU is `a * sigmoid(a)`, so the result has three factors.",
        ),
        lambda a, b: a.sigmoid() * b,
    ),
    Lookalike(
        Mistake(
            "sigmoid_sign",
            "The sigmoid is mirrored",
            "It should rise towards 1 as `a` grows, so the exponent is `-a`.",
        ),
        lambda a, b: a * (-a).sigmoid() * b,
    ),
    Lookalike(
        Mistake("gate_swapped", "The sigmoid is taken of `b`", "`a` is the gate, and `b` passes."),
        lambda a, b: swiglu(b, a),
    ),
]
ONE_LAUNCH = budgets.launches(1, "One kernel can do it all, and every launch has a cost.")

swiglu_pieces = Exercise(
    "swiglu_pieces",
    "triton",
    spec=swiglu,
    cases=gates(forward),
    metered=forward(4, 2048, dtype="bfloat16"),
    lookalikes=FORWARD_LOOKALIKES,
    ladder=SWIGLU,
    workloads=["batch", "token"],
    hints=[
        "`sigmoid_kernel` is `multiply_kernel` with one load and another formula.",
        "Each box in the figure is a launch. Its arguments are the tensors that it reads, the one "
        "that it writes, `n` and `BLOCK=1024`.",
        "The first launch is `sigmoid_kernel[grid](a, sigmoid, n, BLOCK=1024)`. The other two both "
        "use `multiply_kernel`.",
    ],
)

swiglu_fused = Exercise(
    "swiglu_fused",
    "triton",
    spec=swiglu,
    cases=gates(forward),
    metered=forward(4, 2048, dtype="bfloat16"),
    lookalikes=FORWARD_LOOKALIKES,
    budgets=[
        budgets.traffic(
            1.05,
            "Three trips are enough: load `a` once, load `b` once, store `out`. Keep everything "
            "else in variables.",
        ),
        ONE_LAUNCH,
    ],
    ladder=SWIGLU,
    workloads=["batch", "token"],
    hints=[
        "Two loads and one store. `a` appears twice in the formula, but a variable can be used as "
        "often as you like.",
        "Convert both tiles with `.to(tl.float32)`, and store `a * tl.sigmoid(a) * b`.",
    ],
    points=3,
)

swiglu_backward = Exercise(
    "swiglu_backward",
    "triton",
    spec=gradients,
    cases=[
        *gates(backward),
        Case("a vector of 100, large gradients", scaled_gradients, "float16", NARROW_PRODUCT),
    ],
    metered=backward(4, 2048, dtype="bfloat16"),
    lookalikes=[
        Lookalike(
            Mistake(
                "product_rule",
                "Half of SiLU's slope is missing",
                "In `a * s`, both factors change with `a`. The slope is `s + a * s * (1 - s)`.",
            ),
            lambda grad, a, b: (grad * b * a.sigmoid(), grad * a * a.sigmoid()),
        ),
        Lookalike(
            Mistake(
                "no_chain_rule",
                "A slope is stored without `grad`",
                "Each result is the slope times the gradient that came in.",
            ),
            lambda grad, a, b: gradients(torch.ones_like(grad), a, b),
        ),
        Lookalike(
            Mistake(
                "gradients_swapped",
                "The two gradients have changed places",
                "`grad_a` is the one with SiLU's slope in it, and `grad_b` the one without `b`.",
            ),
            lambda grad, a, b: gradients(grad, a, b)[::-1],
        ),
    ],
    budgets=[
        budgets.traffic(
            1.05,
            "Five trips are enough. Load `grad`, `a` and `b` once each, and make both results "
            "from those tiles.",
        ),
        ONE_LAUNCH,
    ],
    ladder=Ladder(
        "swiglu_backward",
        workloads={"batch": backward(2048, 11_008, dtype="bfloat16")},
        flops=lambda arguments: 11 * _elements(arguments, "a"),
        pytorch=lambda grad, a, b: backward_alone(swiglu, grad, a, b),
        reference="swiglu",
        call_reference=backward_alone,
    ),
    workloads=["batch"],
    hints=[
        "Three loads, each converted to float32, then `s = tl.sigmoid(a)`, then two stores.",
        "Each result is `grad` times a slope. For `grad_b`, the slope is `a * s`.",
        "`grad_a` is `grad * b * (s + a * s * (1 - s))`.",
    ],
    points=3,
)

EXERCISES = [bias_add, dequantise_rows, swiglu_pieces, swiglu_fused, swiglu_backward]
