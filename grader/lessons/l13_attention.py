from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from grader import budgets, mistakes
from grader.cases import Arguments, Case, Draw
from grader.exercise import Budget, Exercise, Ladder, Lookalike
from grader.lazy import spec, torch
from grader.mistakes import Mistake

GROUP = 128  # keys that share a step
LEAST_PEAK = 1e-12

NO_SCALE = Mistake(
    "no_scale",
    "The scores are not scaled",
    "Multiply each dot product by `scale`, which holds the 1 / sqrt(d).",
)
WRONG_BASE = Mistake(
    "wrong_base",
    "The exponential has the wrong base",
    "Where `scale` already holds log2(e), use `tl.exp2`. Where it does not, use `tl.exp`.",
)
PADDING = Mistake(
    "padding",
    "Keys past the end are given weight",
    "A padded key is all zeros, so its score is 0 and its term exp(0 - max) joins the sum. Its "
    "score must be -inf: hide it in every tile that reaches past the last key.",
)
PAST_CLEAR = replace(
    PADDING,
    advice="The first loop takes whole tiles and hides nothing, so `clear` must be rounded down to "
    "a multiple of `KEYS`. The second loop then takes the ragged tile, and hides its padding.",
)
NOT_TRANSPOSED = Mistake(
    "not_transposed",
    "The tile of keys is not transposed",
    "`tl.dot` wants a key in each column, and they arrive in rows. The tile is square here, so "
    "the shapes fit either way. Use `k.T`.",
)
FUTURE = Mistake(
    "causal_mask",
    "A causal query sees the wrong keys",
    "Query i sees keys 0 to i, its own included. Every later key needs a score of -inf, in every "
    "tile that the diagonal touches.",
)
OVERFLOW = Mistake(
    "no_max",
    "Large scores overflow",
    "Subtract each query's own maximum before the exponential: the maximum along axis 1.",
)
ZERO_AS_MAX = Mistake(
    "zero_as_max",
    "A row of very negative scores comes out wrong",
    "A maximum starts at -inf, and a hidden key scores -inf. Any finite stand-in can beat a real "
    "score.",
)
TILES = Mistake(
    "across_tiles",
    "The tiles of keys are not put together correctly",
    "Short sequences are right, and this one takes several tiles. Each tile must be added to the "
    "result exactly once.",
)
RESCALE = Mistake(
    "rescale",
    "Terms that were taken against different maxima are mixed",
    "When the maximum rises, both `row_sum` and `mixed` must shrink by exp2(old - new) before "
    "this tile is added. Then hand the new maximum on.",
)
FALLS = Mistake(
    "max_falls",
    "A huge score in an early tile is not remembered",
    "The new maximum is the larger of the old one and this tile's. If it can fall, the repair "
    "overflows.",
)
NO_STEPS = Mistake(
    "steps",
    "The product of the codes is not turned back into scores",
    "A score is the int32 product times its query's step, the keys' step and `scale`.",
)
NOT_CENTRED = Mistake(
    "not_centred",
    "The keys are not centred on the mean of the head's first group",
    "Subtract one vector from all of a head's keys: the sum of the first group along axis 0, over "
    "the number of real keys in it.",
)
NO_SPREAD = Mistake(
    "zero_step",
    "Values with no spread get a step of zero",
    "Dividing by it gives NaN. Raise the peak to at least 1e-12.",
)
PADDED_PEAK = Mistake(
    "padded_peak",
    "The padding counts towards a short group's peak",
    "Padding loads as 0, but centring turns it into -centre. Set it back to 0 with `tl.where`.",
)
WRONG_STEP = Mistake(
    "wrong_step",
    "A step is not its group's peak over 127",
    "The peak is the largest magnitude among the centred keys, positive or negative. The centre "
    "is the mean of the real keys in the first group, which may be fewer than 128.",
)
TRUNCATED = Mistake(
    "truncated",
    "Codes are not rounded to the nearest whole number",
    "`.to(tl.int8)` cuts towards zero, which doubles the error and shrinks every key. "
    "`tl.floor(x + 0.5)` is the nearest, on both sides of zero.",
)
WRONG_CODES = Mistake(
    "wrong_codes",
    "The steps are right, but code × step is far from the centred key",
    "Divide the centred keys by the step, round, and convert to int8.",
)


# Inputs: q, k and v, stacked.


def normal(draw: Draw, *shape: int) -> torch.Tensor:
    return draw.randn(3, *shape)


def _with_scores(draw: Draw, shape: tuple[int, ...], added: torch.Tensor | float) -> torch.Tensor:
    """Channel 0 adds this to the scores of every query."""
    qkv = normal(draw, *shape)
    qkv[0, ..., 0], qkv[1, ..., 0] = math.sqrt(shape[-1]), added
    return qkv


def large(draw: Draw, *shape: int) -> torch.Tensor:
    """Around +300 for even queries, and around 0 for odd ones."""
    qkv = _with_scores(draw, shape, 300)
    qkv[0, :, 1::2, 0] = 0
    return qkv


def opposed(draw: Draw, *shape: int) -> torch.Tensor:
    return _with_scores(draw, shape, -300)


def rising(draw: Draw, *shape: int) -> torch.Tensor:
    return _with_scores(draw, shape, torch.linspace(0, 6, shape[1]))


def sink(draw: Draw, *shape: int) -> torch.Tensor:
    return _with_scores(draw, shape, 200 * (torch.arange(shape[1]) == 0))


def offset(draw: Draw, *shape: int) -> torch.Tensor:
    qkv = normal(draw, *shape)
    qkv[1, ..., 3] += 150
    qkv[1, ..., 11] -= 60
    return qkv


def uneven_keys(draw: Draw, *shape: int) -> torch.Tensor:
    """Every other group is smaller, and which ones depends on the head."""
    qkv = normal(draw, *shape)
    qkv[1, (torch.arange(shape[0])[:, None] + torch.arange(shape[1]) // GROUP) % 2 == 0] /= 4
    return qkv


def uneven(draw: Draw, *shape: int) -> torch.Tensor:
    qkv = uneven_keys(draw, *shape)
    qkv[0, :, ::3] /= 8
    return qkv


def silent(draw: Draw, *shape: int) -> torch.Tensor:
    qkv = normal(draw, *shape)
    qkv[0, :, ::3] = 0
    return qkv


def heads(
    count: int,
    length: int,
    d: int = 64,
    dtype: str = "float16",
    *,
    causal: bool = False,
    about: str = "",
    values: Callable[..., torch.Tensor] = normal,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        q, k, v = (tensor.clone() if not draw.dry else tensor for tensor in values(draw, *shape))
        return {"q": q, "k": k, "v": v, "causal": causal, "out": draw.out(*shape)}

    shape = count, length, d
    return Case(_label(shape, "causal" if causal else "", about), make, dtype, trap)


def keys(
    count: int,
    length: int,
    d: int = 64,
    dtype: str = "float16",
    *,
    about: str = "",
    values: Callable[..., torch.Tensor] = normal,
) -> Case:
    def make(draw: Draw) -> Arguments:
        return {
            "k": values(draw, count, length, d)[1].clone(),
            "codes": draw.out(count, length, d, dtype="int8"),
            "steps": draw.out(count, math.ceil(length / GROUP), dtype="float32"),
        }

    return Case(_label((count, length, d), about), make, dtype)


def _label(shape: tuple[int, ...], *notes: str) -> str:
    return ", ".join([" × ".join(f"{size:,}" for size in shape), *filter(None, notes)])


# What the answers should compute, and what known mistakes do.


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    """Head by head, because in float64 PyTorch materialises the scores."""
    return torch.stack([spec.attention(*head, causal) for head in zip(q, k, v, strict=True)])


def flash(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    from torch.nn.attention import SDPBackend, sdpa_kernel

    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return spec.attention(q[None], k[None], v[None], causal)[0]


def _padded(
    tile: int, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool
) -> torch.Tensor:
    k, v = (torch.nn.functional.pad(x, (0, 0, 0, -x.shape[1] % tile)) for x in (k, v))
    return attention(q, k, v, causal)


def _untransposed(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    """Known only where all the keys fit in one square tile."""
    _, length, d = k.shape
    if length <= d:
        k = torch.nn.functional.pad(k, (0, 0, 0, d - length)).mT[:, :length]
    return attention(q, k, v, causal)


def _weighs_padding(mistake: Mistake) -> list[Lookalike]:
    return [Lookalike(mistake, partial(_padded, tile)) for tile in (16, 32, 64, 128, 256)]


def _rescaled(mistake: Mistake, factor: Callable[[int], float]) -> Lookalike:
    return Lookalike(mistake, lambda q, *rest: attention(q * factor(q.shape[-1]), *rest))


LOOKALIKES = [
    _rescaled(NO_SCALE, math.sqrt),
    _rescaled(NO_SCALE, lambda d: math.sqrt(d) * math.log(2)),
    _rescaled(WRONG_BASE, lambda _: 1 / math.log(2)),
    _rescaled(WRONG_BASE, lambda _: math.log(2)),
    Lookalike(NOT_TRANSPOSED, _untransposed),
    *_weighs_padding(PADDING),
]


def _centred(k: torch.Tensor) -> torch.Tensor:
    return k - k[:, :GROUP].mean(1, keepdim=True)


def _steps(k: torch.Tensor) -> torch.Tensor:
    peaks = torch.stack([group.abs().amax((1, 2)) for group in k.split(GROUP, 1)], 1)
    return peaks.clamp(min=LEAST_PEAK) / 127


def _in_steps(k: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
    return k / steps.repeat_interleave(GROUP, 1)[:, : k.shape[1], None]


def quantised_keys(k: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    steps = _steps(_centred(k))
    return _in_steps(_centred(k), steps).round().to(torch.int8), steps


def verify_quantised(arguments: Arguments, outputs: list[torch.Tensor]) -> Mistake | None:
    """A value halfway between two codes may take either, so codes are judged by distance."""
    codes, steps = (tensor.cpu().double() for tensor in outputs)
    k = arguments["k"].values.cpu().double()
    centred = _centred(k)

    def steps_are_those_of(values: torch.Tensor) -> bool:
        return torch.allclose(steps, _steps(values), rtol=1e-3, atol=0)

    if not steps_are_those_of(centred):
        padded = torch.nn.functional.pad(k, (0, 0, 0, -k.shape[1] % GROUP))
        each_its_own = torch.cat([_centred(group) for group in k.split(GROUP, 1)], 1)
        if steps.isnan().any():
            return mistakes.NOT_A_NUMBER
        if steps_are_those_of(k) or steps_are_those_of(each_its_own):
            return NOT_CENTRED
        if steps_are_those_of(padded - k[:, :GROUP].mean(1, keepdim=True)):
            return PADDED_PEAK
        return NO_SPREAD if (steps == 0).any() else WRONG_STEP
    distance = (codes - _in_steps(centred, steps)).abs().max()
    return None if distance <= 0.51 else TRUNCATED if distance <= 1.51 else WRONG_CODES


def square_flops(arguments: Arguments) -> int:
    count, length, d = arguments["q"].shape
    return 4 * count * length * length * d


ATTENTION = Ladder(
    "attention",
    workloads={
        "full": heads(64, 2048, 128, "bfloat16"),
        "causal": heads(16, 8192, 128, "bfloat16", causal=True),
    },
    flops=lambda arguments: square_flops(arguments) / (2 if arguments["causal"] else 1),
    pytorch=flash,
    reference="attention",
    unit="tensor",
    size=square_flops,
)


def products(at_most: float, advice: str) -> Budget:
    return Budget(
        "dot_flops",
        "FLOPs in tl.dot, against those of the full square",
        lambda seen, arguments: seen.dot_flops() / square_flops(arguments),
        at_most,
        advice,
        unit="×",
    )


def operands(name: str, types: tuple[str, ...], at_least: float, advice: str) -> Budget:
    return Budget(
        "operands",
        f"share of the FLOPs in tl.dot with {name} operands",
        lambda seen, _: 100 * seen.dot_flops(*types) / max(seen.dot_flops(), 1),
        at_least,
        advice,
        unit="%",
        at_least=True,
    )


NO_SCORES_IN_MEMORY = budgets.scratch(
    0.1, "Scores must not reach memory. Pass each tile from one `tl.dot` straight to the next."
)
SIXTEEN_BITS = operands(
    "16-bit",
    ("fp16", "bf16"),
    100,
    "float32 operands run at half the rate or less. Convert the terms with `.to(v.dtype)`, and "
    "leave `v` as it is.",
)
SKIPS_HIDDEN_TILES = products(
    0.7, "A hidden score costs as much as any other. End the loop at the last key that is seen."
)
ROUNDED_WEIGHTS = 0.02
ROUNDED_SCORES = 0.15


def exact_cases(across_tiles: Mistake) -> list[Case]:
    return [
        heads(1, 16),
        heads(3, 37),
        heads(1, 50, causal=True, trap=FUTURE),
        heads(1, 40, about="scores near 300", values=large, trap=OVERFLOW),
        heads(1, 300, about="rising scores", values=rising, trap=across_tiles),
        heads(2, 200, causal=True, trap=FUTURE),
    ]


attention_materialised = Exercise(
    "attention_materialised",
    "triton",
    spec=attention,
    cases=exact_cases(TILES),
    metered=heads(1, 256, 128, "bfloat16"),
    lookalikes=LOOKALIKES,
    tolerance=ROUNDED_WEIGHTS,
    ladder=ATTENTION,
    workloads=["full"],
    hints=[
        "`tl.dot` wants the keys in columns, and they arrive in rows. A score of -inf becomes a "
        "weight of 0.",
        "Keys run along axis 1 and queries along axis 0, so compare `keys[None, :]` with "
        "`seen[:, None]`. A query with `seen` = 3 sees keys 0, 1 and 2.",
        "The scores are `tl.dot(q, tl.trans(k)) * scale`. In the last kernel, get the values with "
        "`load_rows(v_ptr + head * length * D, keys, length, D)` and add their product to `mixed`.",
    ],
)

attention_online = Exercise(
    "attention_online",
    "triton",
    spec=attention,
    cases=exact_cases(RESCALE),
    metered=heads(1, 512, 128, "bfloat16"),
    lookalikes=LOOKALIKES,
    tolerance=ROUNDED_WEIGHTS,
    budgets=[
        NO_SCORES_IN_MEMORY,
        products(1.05, "Do not find the maximum in a pass of its own. Repair as you go."),
        SIXTEEN_BITS,
    ],
    ladder=ATTENTION,
    workloads=["full", "causal"],
    hints=[
        "Start from lesson 5's update, with a vector of maxima in place of one: reduce along "
        "axis 1, and broadcast back with `[:, None]`.",
        "`repair = tl.exp2(row_max - new_max)` multiplies both `row_sum` and `mixed`. Then the "
        "sum gains the tile's terms, and `mixed` gains their product with `v`.",
        "`mixed = tl.dot(terms.to(v.dtype), v, mixed * repair[:, None])`. Do not divide here, "
        "and finish with `row_max = new_max`.",
    ],
    points=4,
)

attention_causal = Exercise(
    "attention_causal",
    "triton",
    spec=attention,
    cases=exact_cases(TILES),
    metered=heads(1, 768, 128, "bfloat16", causal=True),
    lookalikes=[*_weighs_padding(PAST_CLEAR), *LOOKALIKES],
    tolerance=ROUNDED_WEIGHTS,
    budgets=[SKIPS_HIDDEN_TILES, NO_SCORES_IN_MEMORY, SIXTEEN_BITS],
    ladder=ATTENTION,
    workloads=["causal"],
    hints=[
        "One bound comes from the query that sees the fewest keys, and the other from the query "
        "that sees the most.",
        "The first loop takes whole tiles and hides nothing, so `clear` must be rounded down to a "
        "tile. The second hides whatever it overshoots, so `end` needs no rounding.",
        "`n // KEYS * KEYS` rounds down. Apply it to `tl.min(seen, axis=0)`.",
    ],
    points=3,
)

quantise_keys = Exercise(
    "quantise_keys",
    "triton",
    spec=quantised_keys,
    cases=[
        keys(1, 128),
        keys(2, 256, about="a shared offset", values=offset),
        keys(2, 200, about="a shared offset", values=offset),
        keys(1, 50, about="a shared offset", values=offset),
    ],
    verify=verify_quantised,
    hints=[
        "In `quantise`, work out the step, divide by it, round and convert. In the kernel: the "
        "centre, the centred tile, its peak.",
        "The first group has `tl.minimum(length, GROUP)` real keys, and its padding adds nothing "
        "to a sum. `tl.max` with no axis reduces a whole tile.",
        "`centred = tl.where(keys[:, None] < length, k - centre[None, :], 0.0)`, and the nearest "
        "whole number to `y` is `tl.floor(y + 0.5)`.",
    ],
    points=3,
)

attention_int8 = Exercise(
    "attention_int8",
    "triton",
    linear_scratch=True,
    spec=attention,
    cases=[
        heads(1, 128, trap=NO_STEPS),
        heads(3, 37),
        heads(1, 50, causal=True, trap=FUTURE),
        heads(2, 300, about="uneven rows", values=uneven, trap=NO_STEPS),
        heads(1, 200, about="keys with a shared offset", values=offset, trap=NOT_CENTRED),
    ],
    metered=heads(1, 768, 128, "bfloat16", causal=True),
    lookalikes=LOOKALIKES,
    tolerance=ROUNDED_SCORES,
    budgets=[
        operands(
            "int8",
            ("int8",),
            45,
            "Give `tl.dot` the codes as they are, and apply the steps to its result.",
        ),
        SKIPS_HIDDEN_TILES,
    ],
    ladder=ATTENTION,
    workloads=["causal"],
    hints=[
        "`quantise` does the work for the queries too. Give it each row's peak, as a column.",
        "The peaks are `tl.max(tl.abs(q), axis=1)[:, None]`. Queries are not centred: softmax "
        "would notice that.",
        "Convert `tl.dot(q_codes, tl.trans(k_codes))` to float32, and multiply it by "
        "`(q_steps * k_step * scale)`.",
    ],
    points=3,
)

EXERCISES = [
    attention_materialised,
    attention_online,
    attention_causal,
    quantise_keys,
    attention_int8,
]
