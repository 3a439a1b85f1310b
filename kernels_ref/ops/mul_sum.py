import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.gpu import sm_count
from kernels_ref.library import opaque
from kernels_ref.ops._overlap import let_next_start
from kernels_ref.ops._partials import MOST_PARTS, add_partials, column_sums
from kernels_ref.ops._strided import (
    in_memory_order,
    index_type,
    multiple,
    offset,
    paired,
    vector,
)
from kernels_ref.rows.plan import power_of_two_from

SMALL = 2**22  # elements
WARPS_PER_SM = 32  # few enough that all the programs of a split sum start at once
SHORT_JOB = 96 * 2**20  # bytes of one input
LEAST_STEPS = 2  # a shorter sum is not worth a second launch, even on an idle GPU


@triton.jit
def _tile_pointers(
    view: tl.tuple, item: tl.tensor, sizes: tl.tuple, rows: tl.tensor, cols: tl.tensor, OF: tl.tuple
) -> tl.tensor:
    pointer, row_stride, col_stride, batch_strides = view
    pointer += offset(item, sizes, batch_strides, OF[0] * OF[1])
    return pointer + (rows * multiple(row_stride, OF[1]) + cols * multiple(col_stride, OF[0]))


@triton.jit(do_not_specialize=["depth", "width"])
def _kernel(
    a: tl.tuple,
    b: tl.tuple,
    out: tl.tuple,
    sizes: tl.tuple,
    depth: tl.tensor,
    width: tl.tensor,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    STACKED: tl.constexpr,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
    INDEX: tl.constexpr,
    POLICY: tl.constexpr,
) -> None:
    """Sums down a strip of one (depth, width) matrix. Programs that share it take tiles in turn.

    A tensor comes with its strides: for a row, a column and the batch. A row of `out` is one
    program's share. Loads are up to DOWN elements long along rows, or ACROSS along columns.
    """
    let_next_start()
    strips, share = (width - 1) // COLS + 1, tl.program_id(1).to(INDEX)
    item = tl.program_id(0) // strips if STACKED else tl.zeros([], tl.int32)
    strip = tl.program_id(0) - item * strips
    cols = strip.to(INDEX) * COLS + tl.arange(0, COLS)[None, :]
    exists = cols < multiple(width, ACROSS)
    total = tl.zeros([ROWS, COLS], tl.float32)
    for start in range(share * ROWS, depth, tl.num_programs(1) * ROWS):
        rows = start + tl.arange(0, ROWS)[:, None]
        inside = (rows < multiple(depth, DOWN)) & exists
        a_ptr = _tile_pointers(a, item, sizes, rows, cols, (DOWN, ACROSS))
        b_ptr = _tile_pointers(b, item, sizes, rows, cols, (DOWN, ACROSS))
        a_tile = tl.load(a_ptr, inside, 0.0, eviction_policy=POLICY)
        b_tile = tl.load(b_ptr, inside, 0.0, eviction_policy=POLICY)
        total += a_tile.to(tl.float32) * b_tile.to(tl.float32)
    out_ptr = _tile_pointers(out, item, sizes, share, cols, (1, 1))
    sums = column_sums(total) if ACROSS > 1 else tl.sum(total, 0)
    tl.store(out_ptr, sums[None, :], exists)


def _result(a: Tensor, b: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    return a.new_empty(a.shape[:dim] + a.shape[dim + 1 :], dtype=dtype)


def _tile(
    depth: int, width: int, along_rows: bool, wide: int, elements: int
) -> tuple[int, int, int]:
    """Rows, columns and warps. The long side follows memory, where loads are `wide` elements long.

    A small sum takes as long as its chain of waits, so it gets one load if a tile can hold it.
    """
    small, whole = elements < SMALL, power_of_two_from(depth)
    if along_rows and depth <= 64:  # one warp to a sum
        tallest, tile, per_warp = (32, 512, 256) if small else (32, 1024, 512)
    elif along_rows:
        tallest, tile, per_warp = (2048, 512, 256) if small else (2048, 2048, 512)
    elif small and depth <= 256 and elements >= SMALL // 8:  # two steps, and no second launch
        tallest, tile, per_warp = max(whole // 2, 16), 2048, 512
    elif elements < SMALL // 4:
        tallest, tile, per_warp = 1024 if depth <= 1024 else 128, min(128 * whole, 1024), 256
    else:
        widest = 32 if wide == 1 and width < 512 else 128  # or the last strip may be nearly empty
        tallest, tile, per_warp = 2048 // min(power_of_two_from(width), widest), 2048, 512
    rows = min(whole, tallest)
    cols = min(power_of_two_from(width), max(tile // rows, 1 if along_rows else 8))
    if not along_rows and (wide == 2 or (wide == 1 and rows > 16)):
        per_warp = 256  # or a thread's addresses would not fit in its registers
    return rows, cols, min(max(rows * cols // per_warp, 4), 16)


def _shares(steps: int, room: int) -> int:
    """How many programs share a strip: at most `room`, and no more than will shorten it."""
    if room <= 1 or steps <= (LEAST_STEPS if room >= 4 else 16 * LEAST_STEPS):
        return 1
    return -(-steps // -(-steps // min(room, MOST_PARTS)))


@opaque(_result)
def _mul_sum(a: Tensor, b: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    out = _result(a, b, dim, dtype)
    if a.numel() == 0:
        return out.zero_()
    depth, downs = a.shape[dim], (a.stride(dim), b.stride(dim))
    kept = [x.stride()[:dim] + x.stride()[dim + 1 :] for x in (a, b)]
    (width, *outer), strides = in_memory_order(out.shape, *kept, out.stride())
    acrosses = strides[0][0], strides[1][0]
    along_rows = 1 in downs and 1 not in acrosses
    batch_strides = strides[0][1:] + strides[1][1:]
    down = vector(depth, *acrosses, *batch_strides) if along_rows else 1
    across = 1 if along_rows else vector(width, *downs, *batch_strides)
    batch = math.prod(outer)
    rows, cols, warps = _tile(depth, width, along_rows, down * across, a.numel())
    strips, steps = batch * -(-width // cols), -(-depth // rows)
    waves = 4 if along_rows and down == 1 else 1  # unaligned rows are quicker in short pieces
    shares = _shares(steps, waves * WARPS_PER_SM * sm_count(a) // (warps * strips))
    sums = out if shares == 1 else a.new_empty((shares, out.numel()), dtype=torch.float32)
    views = [
        (x, row_stride, steps[0], steps[1:])
        for x, row_stride, steps in zip(
            (a, b, sums), (*downs, out.numel() * (shares > 1)), strides, strict=True
        )
    ]
    # Sparing what L2 holds pays on a short job, unless the next step needs the same cache lines.
    policy = "evict_first" if a.nbytes < SHORT_JOB and not (along_rows and rows <= 32) else ""
    constants = rows, cols, batch > 1, down, across, index_type(a, b, sums), policy
    _kernel[(strips, shares)](
        *views,
        tuple(outer[:-1]),
        depth,
        width,
        *constants,
        num_warps=warps,
        # Left alone, ptxas saves registers by waiting for one load before it asks for the next.
        maxnreg=128 if warps == 16 else 64,
    )
    if shares > 1:
        add_partials(sums, out)
    return out


def mul_sum(a: Tensor, b: Tensor, dim: int) -> Tensor:
    """`(a * b).sum(dim)` with broadcasting, in float32 and in a fixed order. No backward."""
    a, b, dtype = paired("mul_sum", checked("mul_sum", a, "a"), checked("mul_sum", b, "b"))
    if a.ndim == 0:
        a, b = a[None], b[None]
    if not -a.ndim <= dim < a.ndim:
        raise IndexError(f"mul_sum: dim {dim} is out of range for {a.ndim} dimensions")
    return _mul_sum(a, b, dim % a.ndim, dtype)
