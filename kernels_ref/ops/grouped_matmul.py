import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.ops._gemm import (
    checked_pair,
    choose_plan,
    device_of,
    operand,
    product,
    square,
    store,
)

MAX_GROUPS = 4096  # their offsets are one tile


@triton.jit
def _grouped_kernel(
    a: tl.tensor, A_FLIPPED: tl.constexpr, b: tl.tensor, B_FLIPPED: tl.constexpr,
    out: tl.tensor, offsets_ptr: tl.tensor, groups: tl.tensor,
    M: tl.tensor, N: tl.tensor, K: tl.tensor, SLOTS: tl.constexpr,
    ROWS: tl.constexpr, COLS: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    slots = tl.arange(0, SLOTS)
    starts = tl.load(offsets_ptr + slots - 1, mask=(slots > 0) & (slots < groups), other=M)
    ends = tl.load(offsets_ptr + slots, mask=slots < groups - 1, other=M)
    # Clamped, so that no offsets can lead outside `out`.
    starts = tl.where(slots > 0, tl.minimum(tl.maximum(starts, 0), M), 0).to(tl.int32)
    ends = tl.minimum(tl.maximum(ends, starts), M).to(tl.int32)
    heights = tl.cdiv(ends - starts, ROWS)
    tiles_to_end, tiles_n = tl.cumsum(heights, 0), tl.cdiv(N, COLS)
    origins = starts - (tiles_to_end - heights) * ROWS
    for number in range(tl.program_id(0), tl.sum(heights) * tiles_n, tl.num_programs(0)):
        tile_m, col = number // tiles_n, number % tiles_n * COLS
        group = tl.sum((tiles_to_end <= tile_m).to(tl.int32))
        row = tl.sum(tl.where(slots == group, origins, 0)) + tile_m * ROWS
        end = tl.sum(tl.where(slots == group, ends, 0))
        # A group's last tile takes in rows of the next group. They are not stored.
        total = product(
            a, 0, row, A_FLIPPED, b, group, col, B_FLIPPED, K, ROWS, COLS, DEPTH, PRECISION
        )
        for part in tl.static_range(COLS // ROWS):
            store(out, False, 0, row, col + part * ROWS, square(total, part), end, N)


def grouped_matmul(a: Tensor, b: Tensor, offsets: Tensor) -> Tensor:
    """Rows offsets[i - 1] to offsets[i] of `a` (M, K) times `b[i]` (K, N). No backward.

    `offsets` must not decrease, and ends at M. The host never waits to read it, so that is not
    checked: other values give a meaningless result, but touch no other memory.
    """
    a, b = checked_pair("grouped_matmul", a, b)
    if not isinstance(offsets, Tensor) or offsets.dtype not in (torch.int32, torch.int64):
        found = offsets.dtype if isinstance(offsets, Tensor) else type(offsets).__name__
        raise TypeError(f"grouped_matmul takes offsets as an int32 or int64 tensor, not {found}")
    if a.ndim != 2 or b.ndim != 3 or a.shape[1] != b.shape[1] or offsets.shape != b.shape[:1]:
        raise ValueError(
            "grouped_matmul takes a (M, K), b (groups, K, N) and offsets (groups,), not "
            f"{tuple(a.shape)}, {tuple(b.shape)} and {tuple(offsets.shape)}"
        )
    if offsets.device != a.device:
        raise ValueError(f"grouped_matmul needs offsets on {a.device}, not {offsets.device}")
    m, (groups, k, n) = a.shape[0], b.shape
    if not 1 <= groups <= MAX_GROUPS:
        raise ValueError(f"grouped_matmul takes 1 to {MAX_GROUPS} groups, not {groups}")
    if 0 in (m, k, n):
        return a.new_zeros(m, n)
    out = a.new_empty(m, n)
    plan = choose_plan(triton.cdiv(m, groups), n, a, copies=groups)
    most_tiles = (m // plan.rows + groups) * triton.cdiv(n, plan.cols)
    with device_of(a):
        _grouped_kernel[plan.persistent_grid(most_tiles, a)](
            *operand(a[None], plan.rows, plan.depth, any_row=True),
            *operand(b, plan.depth, plan.cols),
            out,
            offsets.contiguous(),
            groups,
            m,
            n,
            k,
            triton.next_power_of_2(groups),
            **plan.options(a),
        )
    return out
