"""The Triton kernel of the products: for float32, and for GPUs other than Hopper.

Tiles are loaded through tensor descriptors, which pad the edges with zeros. Before Hopper, Triton
turns descriptors back into masked loads, which are right but not pipelined.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels_ref import hopper
from kernels_ref.hopper.gemm_plan import Product
from kernels_ref.ops._activation import finish

BAND = tl.constexpr(8)  # rows of tiles that are walked together, so that a wave shares its loads
OFFSETS = tl.constexpr(128)  # that are searched at once


class Plan(NamedTuple):
    side: int
    depth: int
    warps: int
    stages: int


LARGE, SMALL = Plan(128, 32, 8, 3), Plan(64, 32, 4, 3)
Choice = tuple[Plan, int, bool]  # also how many ways to split K, and whether to mirror


def _splits(product: Product, plan: Plan) -> int:
    tiles = product.batch * triton.cdiv(product.m, plan.side) * triton.cdiv(product.n, plan.side)
    return 1 if product.kind == "grouped" else max(min(product.sms // tiles, product.k // 128), 1)


def _choice(product: Product, plan: Plan, splits: int) -> Choice:
    return plan, splits, product.kind == "symmetric" and splits == 1


def choose(product: Product) -> Choice:
    _, batch, m, n, k, *_ = product
    plan = LARGE if min(m, n) > SMALL.side and batch * m * n * k >= 2**29 else SMALL
    return _choice(product, plan, _splits(product, plan))


@lru_cache(maxsize=4096)
def menu(product: Product) -> tuple[Choice, ...]:
    """A choice for each kernel that another row count can call for."""
    largest = product.with_rows(2**31)
    deepest = product.family.with_rows(1)._replace(k=largest.k)
    return tuple(
        _choice(product, plan, splits)
        for plan in {SMALL, choose(largest)[0]}
        for splits in {1, min(_splits(deepest, plan), 2)}
    )


@triton.jit
def _load(
    tiles: tl.tensor_descriptor, matrix: tl.tensor, row: tl.tensor, column: tl.tensor,
    FLIPPED: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    tile = tiles.load([matrix, column, row] if FLIPPED else [matrix, row, column])
    tile = tile.reshape(tile.shape[1], tile.shape[2])
    return tile.T if FLIPPED else tile


@triton.jit
def _find_group(
    offsets_ptr: tl.tensor, groups: tl.tensor, i: tl.tensor, M: tl.tensor, SIDE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The group, the first row and the group's end, for row `i` of tiles. Past the last, zeros."""
    group, row, end = 0, 0, 0
    for first in range(0, groups, OFFSETS):
        slots = first + tl.arange(0, OFFSETS)
        starts = tl.load(offsets_ptr + slots - 1, mask=(slots > 0) & (slots < groups), other=0)
        ends = tl.load(offsets_ptr + slots, mask=slots < groups, other=0)
        # Clamped, so that no offsets can lead outside the output.
        starts = tl.minimum(tl.maximum(starts, 0), M).to(tl.int32)
        ends = tl.minimum(tl.maximum(ends, starts), M).to(tl.int32)
        heights = tl.cdiv(ends - starts, SIDE)
        within = i - (tl.cumsum(heights, 0) - heights)
        here = (within >= 0) & (within < heights)
        group += tl.sum(tl.where(here, slots, 0))
        row += tl.sum(tl.where(here, starts + within * SIDE, 0))
        end += tl.sum(tl.where(here, ends, 0))
        i -= tl.sum(heights)
    return group, row, end


@triton.jit(do_not_specialize=["groups", "down", "M", "N", "steps", "splits"])
def _product_kernel(
    a: tl.tensor_descriptor, A_FLIPPED: tl.constexpr, b: tl.tensor_descriptor,
    B_FLIPPED: tl.constexpr, bias_ptr: tl.tensor, offsets_ptr: tl.tensor, out_ptr: tl.tensor,
    z_ptr: tl.tensor, groups: tl.tensor, down: tl.tensor, M: tl.tensor, N: tl.tensor,
    steps: tl.tensor, splits: tl.tensor, add: tl.tensor, ACTIVATION: tl.constexpr,
    MIRRORED: tl.constexpr, SIDE: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    across = tl.cdiv(N, SIDE)
    matrix, number = tl.program_id(0) // (down * across), tl.program_id(0) % (down * across)
    first, within = number // (BAND * across) * BAND, number % (BAND * across)
    height = tl.minimum(BAND, down - first)
    i, column = first + within % height, within // height * SIDE
    a_matrix, b_matrix, row, end = matrix // splits, matrix // splits, i * SIDE, M
    if offsets_ptr is not None:
        b_matrix, row, end = _find_group(offsets_ptr, groups, i, M, SIDE)
    if row >= end or MIRRORED and column > row:
        return
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for step in range(steps):
        k = (matrix % splits * steps + step) * DEPTH
        left, right = (
            _load(a, a_matrix, row, k, A_FLIPPED),
            _load(b, b_matrix, k, column, B_FLIPPED),
        )
        total = tl.dot(left, right, total, input_precision=PRECISION)
    rows, columns = row + tl.arange(0, SIDE)[:, None], column + tl.arange(0, SIDE)[None, :]
    top, inside = matrix.to(tl.int64) * M, (rows < end) & (columns < N)
    if MIRRORED:
        inside &= columns <= rows
        tl.store(out_ptr + (top + columns) * N + rows, total, mask=inside)
    places = (top + rows) * N + columns
    finish(total, bias_ptr, columns, N, out_ptr, z_ptr, places, inside, add, ACTIVATION)


def _described(x: Tensor, rows: int, columns: int) -> tuple[TensorDescriptor, bool]:
    """A descriptor of a stack of matrices, and whether it describes their transposes."""
    if x.stride(2) == 1:
        return TensorDescriptor.from_tensor(x, [1, rows, columns]), False
    return TensorDescriptor.from_tensor(x.mT, [1, columns, rows]), True


def _precision(x: Tensor) -> str:
    """Of float32, unless PyTorch has been told to allow TF32. Three bfloat16s hold all its bits,
    and Hopper does the six products that matter sooner than one outside the tensor cores."""
    if x.dtype != torch.float32 or torch.backends.cuda.matmul.fp32_precision == "tf32":
        return "tf32"
    return "bf16x6" if hopper.holds(x) else "ieee"


def multiply(
    a: Tensor, b: Tensor, bias: Tensor | None, offsets: Tensor | None, out: Tensor,
    z: Tensor | None, activation: str | None, add: bool, choice: Choice,
) -> None:  # fmt: skip
    (matrices, m, n), (plan, splits, mirrored) = out.shape, choice
    groups = 0 if offsets is None else len(offsets)
    down = triton.cdiv(m, plan.side) + groups
    torch.cuda.set_device(a.get_device())  # gives a new thread, such as autograd's, its context
    _product_kernel[(matrices * down * triton.cdiv(n, plan.side),)](
        *_described(a, plan.side, plan.depth), *_described(b, plan.depth, plan.side),
        bias, offsets, out, z, groups, down, m, n, triton.cdiv(a.shape[2], splits * plan.depth),
        splits, add, activation, mirrored, plan.side, plan.depth, _precision(a),
        num_warps=plan.warps, num_stages=plan.stages,
    )  # fmt: skip
