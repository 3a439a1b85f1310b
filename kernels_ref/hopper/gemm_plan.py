"""The tiles that a product can take on Hopper, and a small model of the time that each needs."""

from collections.abc import Iterator
from math import ceil, gcd
from typing import Any, NamedTuple

SHARED_BYTES = 224 << 10  # of a block's 227 KB. The rest is for barriers and the bias


class Plan(NamedTuple):
    groups: int  # consumer warpgroups, one above the other
    columns: int
    down: int = 1  # blocks of a cluster. Two, one above the other, share their loads of `b`
    across: int = 1  # or two side by side share those of `a`
    depth: int = 64

    @property
    def blocks(self) -> int:
        return self.down * self.across

    @property
    def rows(self) -> int:
        return 64 * self.groups

    @property
    def span(self) -> tuple[int, int]:
        """A cluster's tile."""
        return self.rows * self.down, self.columns * self.across

    @property
    def piece(self) -> int:
        """Columns that leave the registers together."""
        return gcd(self.columns, 128 if self.groups < 3 else 64)

    @property
    def stage_bytes(self) -> int:
        return 2 * self.depth * (self.rows + self.columns)

    @property
    def stages(self) -> int:
        return min((SHARED_BYTES - 2 * self.rows * self.piece) // self.stage_bytes, 8)

    def tiles(self, m: int, n: int) -> tuple[int, int]:
        """Down and across, counting a cluster's as one."""
        return ceil(m / self.span[0]), ceil(n / self.span[1])


class Product(NamedTuple):
    """What the choice depends on. A grouped product counts as a batch of its average group."""

    kind: str  # "plain", "symmetric" or "grouped"
    batch: int
    m: int
    n: int
    k: int
    on_lines: bool  # whether the operands' rows start on L2's lines, or half way
    sms: int
    counts: str = "m"  # which sizes are the caller's row count: "m", "k" or "mn"

    def with_rows(self, rows: int) -> "Product":
        sizes: dict[str, Any] = dict.fromkeys(self.counts, rows)
        return self._replace(**sizes)

    @property
    def family(self) -> "Product":
        """What no row count changes. One can change a stride, so `on_lines` is a guess here."""
        batch, blank = self.batch if self.kind == "grouped" else 1, self.with_rows(0)
        return blank._replace(batch=batch, on_lines=(blank.m | blank.n | blank.k) % 32 == 0)


class Choice(NamedTuple):
    plan: Plan
    splits: int = 1  # of K, whose parts a second launch adds
    mirrored: bool = False  # only tiles on and below the diagonal are computed
    team: int = 1  # blocks of a cluster that split K, and add their parts themselves

    @property
    def kernel(self) -> "Choice":
        """The same for all the choices that one compiled kernel runs."""
        return self._replace(splits=min(self.splits, 2), team=min(self.team, 2))


SQUARES = Plan(2, 256, down=2), Plan(2, 128), Plan(1, 64, depth=128)
PLANS = (
    *SQUARES,
    *(Plan(groups, columns) for groups, columns in [(3, 192), (2, 256), (2, 192), (1, 128)]),
    *(
        Plan(g, columns, down=2)
        for g, columns in [(3, 192), (2, 224), (2, 192), (2, 128), (1, 192)]
    ),
    *(Plan(g, columns, across=2) for g, columns in [(3, 128), (3, 96), (2, 160), (2, 96), (2, 64)]),
    Plan(1, 32, depth=128),
)
TEAM_PLANS = SQUARES[-1], PLANS[-1]  # a larger tile's parts take too long to exchange
LARGEST_TEAM = 8


def tile_count(product: Product, choice: Choice) -> float:
    """Of blocks, so a cluster's tile counts twice."""
    down, across = choice.plan.tiles(product.m, product.n)
    tiles: float = down * (down + 1) // 2 if choice.mirrored else down * across
    if product.kind == "grouped":  # a group's last tile is half empty, on average
        tiles = max(product.m / choice.plan.span[0] + 0.5, 1) * across
    return product.batch * tiles * choice.splits * choice.team * choice.plan.blocks


def microseconds(product: Product, choice: Choice) -> float:
    """A model, fitted to an H100's times on 200 shapes. Its median error there is about 5%."""
    (_, batch, m, n, k, on_lines, sms, _), (plan, splits, _, team) = product, choice
    tiles = tile_count(product, choice)
    waves, depth = ceil(tiles / sms), ceil(k / (splits * team) / plan.depth) * plan.depth
    lines = min(plan.rows, m) / plan.across**0.6 + plan.columns / plan.down**0.6
    overhang = max(plan.rows - m, 0)  # rows of zeros come more slowly than real ones
    l2_rate = (7.3e6 if on_lines else 3.5e6) * (1 if team == 1 else 0.8)
    limits = (
        waves * depth * plan.rows * plan.columns / (4.05e6 if plan.groups < 3 else 3.93e6),  # math
        waves
        * depth
        * (plan.rows + overhang / 2 + plan.columns)
        / 5.2e4,  # what one SM can take in
        tiles * depth * lines / l2_rate,
        batch * k * (m + n) / 1.18e6,  # main memory
    )
    main_loops = sum(limit**4 for limit in limits) ** 0.25  # the largest, more if others are near
    epilogues = waves * plan.rows * plan.columns / 1.7e4
    second_launch = 2.2 + max(splits * batch * m * n / 4.6e5, splits / 10) if splits > 1 else 0
    exchange = 0.8 + (team - 1) * plan.columns / 300 if team > 1 else 0
    return main_loops + epilogues + second_launch + exchange + 0.4 * plan.blocks


def team_sizes(product: Product, plan: Plan) -> list[int]:
    """A cluster stays within one group of about 16 SMs, and one group may have far fewer."""
    tiles, groups = tile_count(product, Choice(plan)), product.sms // 16 - 1
    if plan not in TEAM_PLANS or 4 * tiles > 16 * groups:  # then larger tiles and splits are faster
        return []
    sizes = range(2, min(product.k // 256, LARGEST_TEAM) + 1)
    return [team for team in sizes if tiles <= groups * (16 // team)]


def choices(product: Product) -> Iterator[Choice]:
    for plan in PLANS:
        if product.kind == "grouped":  # a taller tile would hang further over each group's end
            yield from [Choice(plan)] if plan.blocks == 1 and plan.rows <= 128 else []
            continue
        yield Choice(plan)
        if product.kind == "symmetric" and plan in SQUARES:
            yield Choice(plan, mirrored=True)
        most = min(int(product.sms // tile_count(product, Choice(plan))), product.k // 256)
        yield from (Choice(plan, splits) for splits in (most, most // 2) if splits > 1)
        yield from (Choice(plan, team=team) for team in team_sizes(product, plan))
