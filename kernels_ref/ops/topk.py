"""Exact top-k, on integer keys that order as the floats do.

Cut a row into groups. The k groups with the largest maxima hold a top k of the whole row, so one
pass for the maxima leaves two small selections: among the maxima, and within the chosen groups.
"""

import math
import operator

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked

MAX_K = 4096
MAX_WIDTH = 1 << 30
MAX_TILE = 16_384  # keys that one selection holds in registers
FEW, SHORT = 16, 1024  # up to this k and this width, k maxima in turn are fastest
PER_THREAD = 16


@triton.jit
def _load_keys(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Every NaN is the largest key, as in PyTorch. Padding is 0, which is below -inf."""
    x = tl.load(pointers, mask)
    if x.dtype != tl.uint32:
        x = x.to(tl.float32)
        bits = x.to(tl.int32, bitcast=True)
        x = tl.where(x != x, -1, bits ^ ((bits >> 31) | -(1 << 31))).to(tl.uint32, bitcast=True)
    return tl.where(mask, x, 0)


@triton.jit
def _in_turn_kernel(
    x_ptr: tl.tensor,
    values_ptr: tl.tensor,
    indices_ptr: tl.tensor,
    stride: int,
    width: int,
    k: int,
    BLOCK: tl.constexpr,
    K: tl.constexpr,
) -> None:
    row, cols, ranks = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK), tl.arange(0, K)
    keys = _load_keys(x_ptr + row * stride + cols, cols < width)
    winners = tl.zeros((K,), tl.int32)
    for rank in range(k):
        winner = tl.min(tl.where(keys == tl.max(keys, 0), cols, BLOCK), 0)
        keys = tl.where(cols == winner, 0, keys)
        winners = tl.where(ranks == rank, winner, winners)
    values = tl.load(x_ptr + row * stride + winners, ranks < k)
    tl.store(values_ptr + row * k + ranks, values, ranks < k)
    tl.store(indices_ptr + row * k + ranks, winners, ranks < k)


@triton.jit
def _maxima_kernel(
    x_ptr: tl.tensor,
    maxima_ptr: tl.tensor,
    stride: int,
    width: int,
    GROUP: tl.constexpr,
    GROUPS: tl.constexpr,
) -> None:
    tiles = tl.cdiv(width, GROUP * GROUPS)
    row, count = (tl.program_id(0) // tiles).to(tl.int64), tl.cdiv(width, GROUP)
    groups = tl.program_id(0) % tiles * GROUPS + tl.arange(0, GROUPS)
    cols = groups[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    keys = _load_keys(x_ptr + row * stride + cols, cols < width)
    tl.store(maxima_ptr + row * count + groups, tl.max(keys, 1), groups < count)


@triton.jit
def _select_kernel(
    x_ptr: tl.tensor,
    groups_ptr: tl.tensor,
    chosen_ptr: tl.tensor,
    stride: int,
    width: int,
    k: int,
    GROUP: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The columns of a row's k largest, in no order. With `groups_ptr`, looks only in those."""
    row = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    if groups_ptr is not None:
        ranks = tl.arange(0, BLOCK // GROUP)
        groups = tl.load(groups_ptr + row * k + ranks, ranks < k, tl.cdiv(width, GROUP))
        cols = groups[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    keys = _load_keys(x_ptr + row * stride + cols, cols < width)
    keys, cols = tl.reshape(keys, (BLOCK,)), tl.reshape(cols, (BLOCK,))

    # The highest bar that k keys reach, found bit by bit.
    bar, bit, reaching = tl.full((), 0, tl.uint32), tl.full((), 1 << 31, tl.uint32), 0
    while (bit != 0) & (reaching != k):
        reaching = tl.sum((keys >= (bar | bit)).to(tl.int32), 0)
        bar = tl.where(reaching >= k, bar | bit, bar)
        bit >>= 1

    # Keys above the bar fill the slots from the front, and keys on it from the back.
    above, tied = keys > bar, keys == bar
    counts = tl.cumsum(above.to(tl.int32) + (tied.to(tl.int32) << 16), 0)
    slots = tl.where(above, (counts & 0xFFFF) - 1, k - (counts >> 16))
    fits = above | (tied & (slots >= tl.sum(above.to(tl.int32), 0)))
    tl.store(chosen_ptr + row * k + slots, cols, fits)


@triton.jit
def _sort_kernel(
    x_ptr: tl.tensor,
    chosen_ptr: tl.tensor,
    values_ptr: tl.tensor,
    indices_ptr: tl.tensor,
    stride: int,
    k: int,
    K: tl.constexpr,
) -> None:
    row, ranks = tl.program_id(0).to(tl.int64), tl.arange(0, K)
    cols = tl.load(chosen_ptr + row * k + ranks, ranks < k, 0)
    keys = _load_keys(x_ptr + row * stride + cols, ranks < k)
    cols = tl.sort((keys.to(tl.int64) << 31) | cols, descending=True) & 0x7FFFFFFF
    values = tl.load(x_ptr + row * stride + cols, ranks < k)
    tl.store(values_ptr + row * k + ranks, values, ranks < k)
    tl.store(indices_ptr + row * k + ranks, cols, ranks < k)


def _warps(block: int, per_thread: int) -> int:
    return min(max(block // (32 * per_thread), 1), 16)


def _choose(x: Tensor, k: int) -> Tensor:
    """The columns of each row's k largest, in no order."""
    (rows, width), padded_k = x.shape, triton.next_power_of_2(k)
    block, group, groups = triton.next_power_of_2(width), 1, None
    if block > min(max(8 * padded_k, SHORT), MAX_TILE):
        # About as many maxima as there are keys in the chosen groups.
        group = min(triton.next_power_of_2(math.isqrt(width // padded_k)), MAX_TILE // padded_k)
        maxima = x.new_empty((rows, triton.cdiv(width, group)), dtype=torch.uint32)
        per_tile = max(min(block, 2048) // group, 1)
        grid = (rows * triton.cdiv(width, group * per_tile),)
        _maxima_kernel[grid](x, maxima, x.stride(0), width, group, per_tile)
        groups, block = _choose(maxima, k), padded_k * group
    chosen = x.new_empty((rows, k), dtype=torch.int32)
    _select_kernel[(rows,)](
        x, groups, chosen, x.stride(0), width, k, group, block, num_warps=_warps(block, PER_THREAD)
    )
    return chosen


def topk(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest of the last dimension, largest first, and their indices. No backward.

    Ties go any way, and NaN counts as largest. k is at most 4,096, and a row at most 2**30 long.
    """
    x, k = checked("topk", x), operator.index(k)
    if x.ndim == 0 or x.shape[-1] > MAX_WIDTH:
        raise ValueError(f"topk takes rows of at most 2**30 elements, not shape {tuple(x.shape)}")
    width = x.shape[-1]
    if not 0 <= k <= min(width, MAX_K):
        raise ValueError(
            f"topk takes k from 0 to the row's width ({width:,}) and at most {MAX_K:,}, not {k:,}"
        )
    values = x.new_empty((*x.shape[:-1], k))
    indices = torch.empty_like(values, dtype=torch.int64)
    if values.numel():
        x = x.reshape(-1, width)
        x = x if x.stride(1) == 1 else x.contiguous()
        grid, padded_k = (len(x),), triton.next_power_of_2(k)
        with torch.cuda.device_of(x):
            if k <= FEW and width <= SHORT:
                block = triton.next_power_of_2(width)
                _in_turn_kernel[grid](
                    x, values, indices, x.stride(0), width, k, block, padded_k, num_warps=1
                )
            else:
                chosen, warps = _choose(x, k), _warps(padded_k, 2)
                _sort_kernel[grid](
                    x, chosen, values, indices, x.stride(0), k, padded_k, num_warps=warps
                )
    return torch.return_types.topk((values, indices))
