from __future__ import annotations

import math
from collections.abc import Callable

from grader import budgets, mistakes
from grader.cases import Arguments, Case, Draw
from grader.exercise import Budget, Exercise, Ladder
from grader.lazy import spec, torch
from grader.mistakes import Mistake

COLUMN_BITS = 23
Values = Callable[[Draw, int, int], "torch.Tensor"]

PADDING = Mistake(
    "padding",
    "An index is not a column of the row",
    "Padding won, or no position did. Padding must lose to every value, -inf included, and at "
    "least k real candidates must stay in the running.",
)
REPEATED = Mistake(
    "repeated",
    "One column is chosen twice",
    "A winner must leave the running for good, even among ties and -inf. Where two positions "
    "meet, each key must go to exactly one of them.",
)
MISMATCH = Mistake(
    "mismatch",
    "The values and the indices disagree",
    "`values[row, j]` must be exactly `x[row, indices[row, j]]`.",
)
UNSORTED = Mistake(
    "unsorted", "These are the k largest, but not in order", "The largest comes first."
)
NOT_LARGEST = Mistake(
    "not_largest",
    "These are not the k largest",
    "A larger value was dropped on the way. Try a short row with `run`, and `print` the tile "
    "after each step.",
)
TIES = Mistake(
    "ties",
    "A value that occurs several times is taken only once",
    "Each copy counts. Strike out the winner's column, not its value.",
)

KEY_RANGE = Mistake(
    "key_range",
    "A key is outside 0 to 2**55 - 1",
    "Map the 32 bits to a number from 0 to 2**32 - 1, and shift that left by 23.",
)
COLUMN = Mistake(
    "column", "The low 23 bits are not the column", "Shift first, then add the column."
)
SIGN = Mistake(
    "sign",
    "A negative value gets a larger key than a positive one",
    "The sign is the top bit, and it is set for the negative values. The two halves of the range "
    "must change places.",
)
NEGATIVES = Mistake(
    "negatives",
    "The negative values are in reverse order",
    "Below the sign, the bits hold the magnitude. The larger that is, the smaller a negative "
    "value's key must be.",
)
CLOSE = Mistake(
    "close",
    "Some values get keys in the wrong order",
    "All 32 bits of the value must survive, above the column's 23.",
)


def verify_topk(arguments: Arguments, outputs: list[torch.Tensor]) -> Mistake | None:
    values, indices = outputs
    x = arguments["x"].values
    want = spec.topk(x, arguments["k"])[0]

    def where(mistake: Mistake, bad: torch.Tensor) -> Mistake:
        row = int(bad.any(1).byte().argmax())

        def shown(tensor: torch.Tensor) -> str:
            numbers = [f"{number:.8g}" for number in tensor[row, :8].tolist()]
            return f"[{', '.join(numbers)}{', …' * (tensor.shape[1] > 8)}]"

        found = f"Row {row} has the values {shown(values)} at {shown(indices)}"
        advice = f"{found}, and should have {shown(want)}. {mistake.advice}"
        return Mistake(mistake.kind, mistake.title, advice)

    if ((indices == -1) & values.isnan()).any():
        return mistakes.UNWRITTEN
    if (bad := (indices < 0) | (indices >= x.shape[1])).any():
        return where(PADDING, bad)
    if (bad := indices.sort().values.diff() == 0).any():
        return where(REPEATED, bad)
    if (bad := values != x.gather(1, indices)).any():
        return where(MISMATCH, bad)
    if (bad := values.sort(descending=True).values != want).any():
        ties_lost = (want.diff() == 0).any() and not (values.diff() == 0).any()
        return where(TIES if ties_lost else NOT_LARGEST, bad)
    return where(UNSORTED, values != want) if (values != want).any() else None


def verify_keys(arguments: Arguments, outputs: list[torch.Tensor]) -> Mistake | None:
    (keys,), x = outputs, arguments["x"].values
    if (keys == -1).any():
        return mistakes.UNWRITTEN
    if (keys >> (32 + COLUMN_BITS)).any():
        return KEY_RANGE
    if (keys % (1 << COLUMN_BITS) != torch.arange(len(x))).any():
        return COLUMN
    by_key = x[keys.argsort()]
    before, after = by_key[:-1], by_key[1:]
    if ((before > 0) & (after < 0)).any():
        return SIGN
    below_zero = by_key[by_key < 0].double().diff()
    if (below_zero < 0).any() and not (below_zero > 0).any():
        return NEGATIVES
    return CLOSE if (before > after).any() else None


def normal(draw: Draw, count: int, width: int) -> torch.Tensor:
    return draw.randn(count, width)


def negative(draw: Draw, count: int, width: int) -> torch.Tensor:
    return draw.rand(count, width, low=-9, high=-1)


def ties(draw: Draw, count: int, width: int) -> torch.Tensor:
    """Every third column holds the row's largest value."""
    x = draw.randint(count, width, low=-2, high=2).to(draw.dtype)
    x[:, ::3] = 2
    return x


def infinities(draw: Draw, count: int, width: int) -> torch.Tensor:
    """All -inf, but for inf, a tiny number and both zeros."""
    x = torch.full((count, width), -math.inf, dtype=draw.dtype)
    x[:, -1], x[:, 3], x[:, width // 2], x[:, width // 3] = math.inf, 1e-30, 0.0, -0.0
    return x


def neighbours(draw: Draw, count: int, width: int) -> torch.Tensor:
    """Consecutive float32 values in random order. Odd rows are negative."""
    x = 1 + draw.rand(count, width).argsort() * 2.0**-23
    x[1::2] *= -1
    return x


def tiers(draw: Draw, count: int, width: int) -> torch.Tensor:
    """Five values, equally common. Each digit of the keys parts one more from the rest."""
    levels = 1 + torch.tensor([2.0**-1, 2.0**-6, 2.0**-11, 2.0**-16, 0])
    return levels[draw.rand(count, width).argsort() % len(levels)]


def rows(
    count: int,
    width: int,
    k: int,
    dtype: str = "float32",
    *,
    about: str = "",
    values: Values = normal,
    stride: int | None = None,
    trap: Mistake | None = None,
) -> Case:
    def make(draw: Draw) -> Arguments:
        x = values(draw, count, width)
        return {
            "x": draw.strided(x, stride, 1) if stride else x,
            "k": k,
            "values": draw.out(count, k),
            "indices": draw.out(count, k, dtype="int64"),
        }

    return Case(f"top {k} of {count:,} × {width:,}{about and ', '}{about}", make, dtype, trap)


def floats(n: int, values: Values, about: str = "", dtype: str = "float32") -> Case:
    def make(draw: Draw) -> Arguments:
        return {"x": values(draw, 1, n)[0], "keys": draw.out(n, dtype="int64")}

    return Case(f"{n:,} values{about and ', '}{about}", make, dtype)


def sieve(n: int, survivors: int) -> Case:
    """Distinct keys, one of which is the bar itself. The first and the last survive."""

    def make(draw: Draw) -> Arguments:
        luck = draw.rand(n, dtype="float32")
        luck[0] = luck[-1] = 2
        return {
            "keys": (luck.argsort().argsort() + 1) << 33,
            "bar": (n - survivors + 1) << 33,
            "kept": draw.out(survivors, dtype="int64"),
            "count": draw.out(1, dtype="int32"),
        }

    return Case(f"{survivors:,} of {n:,} keys survive", make, "int64")


def topk(x: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    return spec.topk(x, k)


def keys_of(x: torch.Tensor) -> torch.Tensor:
    return (x.unique(return_inverse=True)[1] << COLUMN_BITS) | torch.arange(len(x))


def compacted(keys: torch.Tensor, bar: int) -> tuple[torch.Tensor, torch.Tensor]:
    return keys[keys >= bar], (keys >= bar).sum(0, keepdim=True)


TOPK = Ladder(
    "topk",
    workloads={
        "experts": rows(131_072, 256, 8),
        "search": rows(32_768, 1024, 128),
        "vocabulary": rows(256, 131_072, 50),
    },
    flops=lambda _: 0,
    pytorch=topk,
    reference="topk",
)

SHORT_ROWS = [
    rows(1, 8, 4, values=lambda *_: torch.tensor([[3.0, 7, 8, 1, 6, 2, 4, 5]])),
    rows(3, 32, 4),
    rows(2, 21, 3, about="all negative", values=negative),
    rows(2, 21, 3, about="ties", values=ties),
]

topk_argmax = Exercise(
    "topk_argmax",
    "triton",
    spec=topk,
    verify=verify_topk,
    cases=SHORT_ROWS,
    metered=rows(2, 256, 8),
    ladder=TOPK,
    workloads=["experts", "search"],
    hints=[
        "`tl.where` can hide positions from a reduction: give them a value that cannot win it.",
        "`best` is the maximum of `x` where `free`. `col` is the minimum of `cols` where a "
        "position is both free and equal to `best`.",
        "`col = tl.min(tl.where(free & (x == best), cols, BLOCK), axis=0)`, and then "
        "`free = free & (cols != col)`.",
    ],
)

topk_keys = Exercise(
    "topk_keys",
    "triton",
    spec=keys_of,
    verify=verify_keys,
    cases=[
        floats(100, normal),
        floats(50, negative, "all negative"),
        floats(1500, neighbours, "neighbouring floats"),
    ],
    hints=[
        "`bits < 2**31` picks out the positive half. Read the two lines off the figure.",
        "The positive half moves up by 2**31. In the negative half, 2**32 - 1 must become 0, and "
        "2**31 must become 2**31 - 1.",
        "`ordered = tl.where(bits < 2**31, bits + 2**31, 2**32 - 1 - bits)`, and the key is "
        "`(ordered << 23) | cols`.",
    ],
)

topk_bitonic = Exercise(
    "topk_bitonic",
    "triton",
    spec=topk,
    verify=verify_topk,
    cases=SHORT_ROWS,
    metered=rows(1, 512, 128),
    budgets=[
        Budget(
            "reductions",
            "reductions over the row",
            lambda seen, _: seen.total("reductions"),
            100,
            "A round for each winner goes over the whole row k times. A layer of a network "
            "moves every key towards its place at once.",
        )
    ],
    ladder=TOPK,
    workloads=["experts", "search"],
    hints=[
        "Each position asks two things: am I the first of my pair, `(i & GAP) == 0`, and is my "
        "run a falling one, `(i & RUN) == 0`?",
        "It keeps the larger of `keys` and `other` when both answers are the same, and the "
        "smaller when they differ.",
        "In `winners`, reshape to `(keys.shape[0] // (2 * K), 2, K)`, take `tl.max` over axis 1, "
        "and reshape to `(keys.shape[0] // 2,)`.",
    ],
    points=3,
)

compact_keys = Exercise(
    "compact_keys",
    "triton",
    spec=compacted,
    cases=[sieve(8, 3), sieve(100, 31), sieve(2500, 200)],
    hints=[
        "The running total at a survivor counts that survivor too. The first one's total is 1, "
        "and its slot is `filled`.",
        "Store all of `keys` at `kept_ptr + slots`, under the mask of the survivors.",
        "`slots = filled + tl.cumsum(survives.to(tl.int32), axis=0) - 1`. Return `filled` plus "
        "the number of survivors.",
    ],
)

topk_radix = Exercise(
    "topk_radix",
    "triton",
    spec=topk,
    verify=verify_topk,
    cases=[
        rows(2, 21, 3, about="all negative", values=negative),
        rows(2, 5000, 6, about="neighbouring floats", values=neighbours),
        rows(1, 5000, 6, about="ties", values=ties),
        rows(1, 1250, 256, about="most winners are settled early", values=tiers),
    ],
    metered=rows(1, 40_000, 32),
    budgets=[
        budgets.tile(
            32_768,
            "This row does not fit in one SM's registers. Walk along it in tiles, and sort only a "
            "short list.",
        ),
        budgets.traffic(
            10, "Settle several bits in each pass, and stop once the survivors fit the list."
        ),
    ],
    ladder=TOPK,
    workloads=["vocabulary"],
    hints=[
        "With `head = keys >> shift`, a key's digit is `head & 31`, and the key is undecided if "
        "`(head >> 5) == prefix`. Padding never is.",
        "`above + tl.cumsum(counts, axis=0, reverse=True)` says how many keys would get through "
        "for each choice of digit. Take the highest digit for which that is at least `k`.",
        "The counts of the higher digits go into `above`, the chosen digit's count is "
        "`undecided`, and `prefix` becomes `prefix * 32 + digit`. Pick them out with "
        "`tl.sum(tl.where(...))`.",
    ],
    points=3,
)

EXERCISES = [topk_argmax, topk_keys, topk_bitonic, compact_keys, topk_radix]
