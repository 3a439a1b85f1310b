"""Joins attention's results for parts of the keys: each counts by its share of the sum."""

from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor

MAX_PARTS = 32


@triton.jit(do_not_specialize=["parts", "rows"])
def _merge_kernel(
    outs_ptr: tl.tensor, logs_ptr: tl.tensor, out_ptr: tl.tensor, log_ptr: tl.tensor,
    parts: tl.tensor, rows: tl.tensor, pitch: tl.tensor, PARTS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """The results are (batch, part, row), where the rows are all the heads' queries."""
    number, part, columns = tl.program_id(0), tl.arange(0, PARTS)[:, None], tl.arange(0, WIDTH)
    sources = (number // rows * parts + part) * rows + number % rows
    logs = tl.load(logs_ptr + sources, mask=part < parts, other=-float("inf"))
    inside = (part < parts) & (columns < pitch)[None, :]
    outs = tl.load(outs_ptr + sources * pitch + columns[None, :], mask=inside, other=0)
    weights = tl.exp2(logs - tl.max(logs))
    merged = tl.sum(weights * outs, axis=0) / tl.sum(weights)
    tl.store(out_ptr + number * pitch + columns, merged, mask=columns < pitch)
    tl.store(log_ptr + number, tl.max(logs) + tl.log2(tl.sum(weights)))


def _launch(tensors: tuple[Tensor, ...], parts: int, rows: int, pitch: int) -> None:
    width = triton.next_power_of_2(pitch)
    _merge_kernel[(tensors[-1].numel(),)](*tensors, parts, rows, pitch, MAX_PARTS, width)


@cache
def compile_merging(device: int, dtype: torch.dtype, pitch: int) -> None:
    """Ahead of the first length that needs it, by a launch on nothing."""
    out, logs = (torch.empty(0, dtype=kind, device=device) for kind in (dtype, torch.float32))
    _launch((out, logs, out, logs), 0, 0, pitch)


def merge_parts(outs: Tensor, logs: Tensor, out: Tensor, log_sums: Tensor) -> None:
    _launch((outs, logs, out, log_sums), len(outs) // len(out), log_sums[0].numel(), out.stride(2))
