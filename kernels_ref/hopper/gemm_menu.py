"""The few kernels that serve a product at every row count, and the choice among them.

They are all compiled on the first call. With every plan on the menu, that would take too long.
"""

from functools import lru_cache, partial

import numpy as np

from kernels_ref.hopper.gemm_plan import Choice, Product, choices, microseconds

MOST_KERNELS = 7
NEAR_ENOUGH = 1.03  # to the best plan's time, at every row count
ROW_COUNTS = sorted({16 * round(1.05**power) for power in range(186)})  # 16 to 133,000
LAUNCH_MICROSECONDS = 5


@lru_cache(maxsize=1024)
def _menu(family: Product) -> tuple[Choice, ...]:
    """Takes one kernel after another: each time, the one that helps the worst row counts most."""
    products = [family.with_rows(rows) for rows in ROW_COUNTS]
    times: dict[Choice, np.ndarray] = {}
    for index, product in enumerate(products):
        for choice in choices(product):
            row = times.setdefault(choice.kernel, np.full(len(products), np.inf))
            row[index] = min(row[index], LAUNCH_MICROSECONDS + microseconds(product, choice))
    kernels, losses = list(times), np.array(list(times.values()))
    losses /= losses.min(axis=0)
    # The fewest rows and the most come first. One of those never splits, so it can run any.
    taken = {int(losses[:, 0].argmin()), int(losses[:, -20:].sum(axis=1).argmin())}
    while len(taken) < MOST_KERNELS and (loss := losses[list(taken)].min(0)).max() > NEAR_ENOUGH:
        taken.add(int((np.minimum(losses, loss) ** 8).sum(axis=1).argmin()))
    return tuple(kernels[index] for index in sorted(taken))


@lru_cache(maxsize=4096)
def menu(product: Product) -> tuple[Choice, ...]:
    """A choice for each kernel that another row count can call for."""
    return _menu(product.family)


@lru_cache(maxsize=4096)
def choose(product: Product) -> Choice:
    offered = (choice for choice in choices(product) if choice.kernel in menu(product))
    return min(offered, key=partial(microseconds, product))
