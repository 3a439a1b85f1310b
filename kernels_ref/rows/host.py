"""The host's side of a row kernel: check the input, choose a plan, compile once, launch."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import cutlass
import torch
from cutlass import cute
from cutlass.cute.runtime import make_fake_stream, make_fake_tensor
from torch import Tensor

from kernels_ref.rows.plan import VECTOR_BYTES, Gpu, Plan

DTYPES = {
    torch.float32: cutlass.Float32,
    torch.float16: cutlass.Float16,
    torch.bfloat16: cutlass.BFloat16,
}
Launch = Callable[..., None]
Planner = Callable[[int, int, int, bool, Gpu], Plan]


def as_rows(x: Tensor) -> Tensor:
    """A non-empty `x` as a matrix with each row in one piece: a view, where that is possible."""
    if x.dim() != 2:
        x = x.reshape(-1, x.shape[-1] if x.dim() else 1)
    return x if x.stride(1) == 1 else x.clone(memory_format=torch.contiguous_format)


@cache
def describe_gpu(device: int) -> Gpu:
    properties = torch.cuda.get_device_properties(device)
    sms = properties.multi_processor_count
    if properties.major < 9:
        return Gpu(sms, max_cluster=1)
    # Every GPU with clusters allows 8 blocks. 16 need the large SM groups of a data-centre chip.
    return Gpu(sms, max_cluster=16 if properties.major <= 10 and sms >= 128 else 8)


@cache
def compile_plan(launch: Launch, dtype: torch.dtype, plan: Plan, options: str = "") -> Any:
    """Compile `launch(x, out, partials)`. Sizes and row strides stay 64-bit run-time values."""
    size = cute.sym_int64
    x, out = (make_fake_tensor(DTYPES[dtype], (size(), size()), (size(), 1)) for _ in range(2))
    partials = make_fake_tensor(cutlass.Float32, (size(), size(), 2), (size(), 2, 1))
    stream = make_fake_stream(use_tvm_ffi_env_stream=True)  # PyTorch's current stream
    arguments = x, out, partials if plan.splits else None, stream, plan
    return cute.compile(launch, *arguments, options=f"--enable-tvm-ffi {options}")


def bind(launch: Launch, dtype: torch.dtype, plan: Plan) -> Callable[[Tensor, Tensor], None]:
    """`launch` under `plan`, as a function of two matrices. Any number of splits shares code."""
    compiled = compile_plan(launch, dtype, replace(plan, splits=min(plan.splits, 1)))

    def call(x: Tensor, out: Tensor) -> None:
        partials = None
        if plan.splits:
            partials = x.new_empty((x.shape[0], plan.splits, 2), dtype=torch.float32)
        compiled(x, out, partials)

    return call


@lru_cache(maxsize=4096)
def choose(
    launch: Launch, planner: Planner, shape: torch.Size, dtype: torch.dtype, aligned: bool, gpu: int
) -> Callable[[Tensor, Tensor], None]:
    rows, width = shape
    return bind(launch, dtype, planner(rows, width, dtype.itemsize, aligned, describe_gpu(gpu)))


def run(launch: Launch, planner: Planner, x: Tensor, out: Tensor) -> None:
    shape = x.shape
    aligned = (x.data_ptr() | (x.stride(0) | shape[1]) * x.itemsize) % VECTOR_BYTES == 0
    choose(launch, planner, shape, x.dtype, aligned, x.get_device())(x, out)
