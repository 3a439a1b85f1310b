"""The host's side of a row op: find the launch that was prepared for such tensors, and call it."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from kernels_ref.gpu import properties
from kernels_ref.rows import portable
from kernels_ref.rows.job import Job
from kernels_ref.rows.op import RowOp
from kernels_ref.rows.plan import Gpu
from kernels_ref.rows.precise import FOR_FLOAT32
from kernels_ref.rows.recipes import Layout, layout_of


def fresh(x: Tensor, *_: Any) -> Tensor:
    """A contiguous tensor like the first argument, not yet filled."""
    return torch.empty_like(x, memory_format=torch.contiguous_format)


def as_rows(x: Tensor) -> Tensor:
    """`x` as a matrix. A view, unless its leading dimensions have no common stride or it is
    transposed: a warp would then fetch a sector for every element."""
    if (dimensions := x.dim()) != 2:
        x = x.flatten(0, -2) if dimensions > 2 else x.unsqueeze(0) if dimensions else x.view(1, 1)
    return x if x.is_contiguous() or not 0 < x.stride(0) < x.stride(1) else x.contiguous()


@cache
def describe_gpu(device: int) -> Gpu | None:
    """None where there are no clusters."""
    if device < 0 or (gpu := properties(device)).major < 9:
        return None
    sms = gpu.multi_processor_count
    # Every GPU with clusters allows 8 blocks. 16 need the large SM groups of a data-centre chip.
    return Gpu(sms, max_cluster=16 if gpu.major <= 10 and sms >= 128 else 8)


@lru_cache(maxsize=4096)
def prepared(
    op: type[RowOp],
    shape: torch.Size,
    device: int,
    inputs: int,
    more: int,
    writes: bool,
    in_place: bool,
    *layouts: Layout,
) -> Callable[..., None]:
    """A function of the leader, the arguments and `more` tensors, which have these layouts."""
    if 0 in shape and not op.ALONG_BATCH:
        return lambda *_: None
    if (gpu := describe_gpu(device)) is None:
        return partial(portable.run, op, inputs, more, writes)
    leader = (layouts[0][0], (shape[1], 1), 0) if writes and not in_place else layouts[0]
    arguments, others = layouts[: len(layouts) - more], layouts[len(layouts) - more :]
    if leader[0] == torch.float32:
        op = FOR_FLOAT32.get(op, op)
    job = Job(op, shape, device, gpu, inputs, writes, leader, *arguments)
    if not op.NOTHING:
        return job.mapping(*others)
    return job.summing(*others) if others else job.reducing()


def launcher(
    op: type[RowOp],
    out: Tensor | None,
    inputs: tuple[Tensor, ...],
    *extras: Any,
    more: tuple[Tensor, ...] = (),
) -> Callable[..., None]:
    """What `run` would call."""
    x = inputs[0]
    job: tuple[Any, ...] = (
        op,
        x.shape,
        x.get_device(),
        len(inputs),
        len(more),
        out is not None,
        out is x,
    )
    return prepared(*job, *map(layout_of, inputs + extras + more))


def run(
    op: type[RowOp],
    out: Tensor | None,
    inputs: tuple[Tensor, ...],
    *extras: Any,
    more: tuple[Tensor, ...] = (),
) -> None:
    """Run `op` on each row of `inputs`: matrices, then any weights that all rows share.

    `out` takes the op's formula. It is `fresh`, or else the first input itself. For an op with
    column sums, `more` takes those. For one with no summary, it may hold a number: if that is 1,
    nothing is done.
    """
    launch = launcher(op, out, inputs, *extras, more=more)
    launch(inputs[0] if out is None else out, *inputs, *extras, *more)
