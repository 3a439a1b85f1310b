"""Top-k for a k that shared memory cannot hold: a merge sort of a shortlist."""

import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.ops._topk_shortlist import shortlist

CHUNK = 1024
MAX_WIDTH = 2**30


@triton.jit
def _sort_kernel(runs_ptr: tl.tensor, CHUNK: tl.constexpr) -> None:
    chunk_ptr = runs_ptr + tl.program_id(0).to(tl.int64) * CHUNK + tl.arange(0, CHUNK)
    tl.store(chunk_ptr, tl.sort(tl.load(chunk_ptr), descending=True))


@triton.jit(do_not_specialize=["level", "k"])
def _merge_kernel(
    runs_ptr: tl.tensor,
    merged_ptr: tl.tensor,
    padded: tl.tensor,
    level: tl.tensor,
    k: tl.tensor,
    CHUNK: tl.constexpr,
) -> None:
    """Merge runs of 2**level. An entry moves down by the number that beat it in the other run."""
    first, run = tl.program_id(0).to(tl.int64) * CHUNK, 1 << level
    column = (first % padded).to(tl.int32)
    row, other, rank = first - column, column & -run ^ run, column & (run - 1)
    if rank < k:
        ranks, rivals = rank + tl.arange(0, CHUNK), tl.minimum(tl.minimum(padded - other, run), k)
        entries = tl.load(runs_ptr + first + tl.arange(0, CHUNK), ranks < k)
        beaten, step = tl.zeros((CHUNK,), tl.int32), run
        while step > 0:
            if step <= rivals:
                there = beaten + step <= rivals
                rival = tl.load(runs_ptr + row + other + (beaten + step - 1), there)
                beaten += tl.where(there & (rival > entries), step, 0)
            step >>= 1
        places = ranks + beaten
        tl.store(merged_ptr + row + (column & -2 * run) + places, entries, places < k)


@triton.jit(do_not_specialize=["k"])
def _unpack_kernel(
    x_ptr: tl.tensor,
    runs_ptr: tl.tensor,
    values_ptr: tl.tensor,
    indices_ptr: tl.tensor,
    stride: tl.tensor,
    padded: tl.tensor,
    k: tl.tensor,
    CHUNK: tl.constexpr,
) -> None:
    chunk, chunks = tl.program_id(0).to(tl.int64), tl.cdiv(k.to(tl.int64), CHUNK)
    row, ranks = chunk // chunks, chunk % chunks * CHUNK + tl.arange(0, CHUNK)
    columns = tl.load(runs_ptr + row * padded + ranks, ranks < k) & 0xFFFFFFFF
    values = tl.load(x_ptr + row * stride + columns, ranks < k)
    tl.store(values_ptr + row * k + ranks, values, ranks < k)
    tl.store(indices_ptr + row * k + ranks, columns, ranks < k)


def merge_topk(x: Tensor, values: Tensor, indices: Tensor) -> None:
    (rows, width), k = x.shape, values.shape[1]
    if width > MAX_WIDTH:
        raise ValueError(f"topk with k = {k:,} takes rows of at most 2**30 elements, not {width:,}")
    chunks = triton.cdiv(min(k + k // 16, width), CHUNK)  # spare room ends the counting early
    padded = chunks * CHUNK
    runs = shortlist(x, k, padded)
    merged = runs.new_empty(runs.shape)
    _sort_kernel[(rows * chunks,)](runs, CHUNK)
    for level in range(CHUNK.bit_length() - 1, (padded - 1).bit_length()):
        _merge_kernel[(rows * chunks,)](runs, merged, padded, level, k, CHUNK)
        runs, merged = merged, runs
    grid = (rows * triton.cdiv(k, CHUNK),)
    _unpack_kernel[grid](x, runs, values, indices, x.stride(0), padded, k, CHUNK)
