"""The host's side of attention on Hopper. Tensors are (batch, heads, length, d), rows aligned."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from cutlass import Float32, Int32
from torch import Tensor

from kernels_ref.compiling import Recipe, compiled, current_stream, fake_tensor
from kernels_ref.gpu import sm_count
from kernels_ref.hopper import attention, attention_backward
from kernels_ref.hopper.accumulator import ROWS
from kernels_ref.hopper.attention import KEY_GROUP as KEY_GROUP
from kernels_ref.hopper.host import stand_in
from kernels_ref.hopper.merge_parts import MAX_PARTS, compile_merging, merge_parts


def settings() -> tuple[Any, ...]:
    counter = fake_tensor(torch.int32, (1,), (1,))
    return counter, *[Int32(0)] * 5, Float32(0), current_stream()


def forward_recipe(dtype: torch.dtype, k_dtype: torch.dtype, plan: attention.Plan) -> Recipe:
    heads = (stand_in(kind, 4) for kind in (dtype, k_dtype, dtype, dtype))
    key_steps = stand_in(torch.float32, 3) if k_dtype == torch.int8 else None
    return (
        attention.launch,
        *heads,
        stand_in(torch.float32, 3),
        key_steps,
        Int32(0),
        Int32(0),
        *settings(),
        plan,
    )


def backward_recipe(dtype: torch.dtype, plan: attention_backward.Plan) -> Recipe:
    kinds = *[dtype] * 4, torch.float32, torch.float32, dtype, dtype
    return attention_backward.launch, *(stand_in(kind, 4) for kind in kinds), *settings(), plan


def schedule(x: Tensor, tiles: int, causal: bool, together: int) -> tuple[Tensor | int, ...]:
    """A kernel's settings, if each head of `x` makes `tiles` jobs."""
    jobs = x.shape[0] * x.shape[1] * tiles
    blocks = min(jobs, sm_count(x))
    counted = causal and jobs > blocks
    counter = (x.new_zeros if counted else x.new_empty)(1, dtype=torch.int32)
    return counter, int(counted), tiles, together, blocks, int(causal)


def forward_plan(d: int, quantised: bool, few: bool) -> attention.Plan:
    width = next(width for width in (64, 96, 128, 192, 256) if width >= d)
    stages = 3 if width < 256 and (width != 128 or few or quantised) else 2  # as many as fit
    narrow = width <= 128
    return attention.Plan(
        width, 1 if few else 2, 128 if narrow else 64, stages, narrow or quantised
    )


@cache
def forward_kernels(
    device: int, dtype: torch.dtype, k_dtype: torch.dtype, d: int
) -> dict[bool, tuple[attention.Plan, Callable[..., None]]]:
    """For many queries and for few. Both are compiled at once, so that no new length compiles."""
    plans = {few: forward_plan(d, k_dtype == torch.int8, few) for few in (False, True)}
    return {
        few: (plan, compiled(forward_recipe, device, dtype, k_dtype, plan))
        for few, plan in plans.items()
    }


def split_keys(q: Tensor, keys: int, causal: bool) -> tuple[int, int]:
    """Into how many parts, of how many keys. Only a few queries, of a few heads, need that."""
    batch, heads, queries, _ = q.shape
    if causal or queries > ROWS or keys < 8 * KEY_GROUP:
        return 1, keys
    parts = max(min(sm_count(q) // (batch * heads), MAX_PARTS), 1)
    each = -(-keys // (parts * KEY_GROUP)) * KEY_GROUP
    return -(-keys // each), each


def forward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, log_sums: Tensor, key_steps: Tensor | None,
    together: int, causal: bool, scale: float,
) -> None:  # fmt: skip
    (batch, heads, queries, d), (parts, each) = q.shape, split_keys(q, k.shape[2], causal)
    few = queries <= ROWS or batch * heads * -(-queries // ROWS) <= sm_count(q)
    plan, run = forward_kernels(q.get_device(), q.dtype, k.dtype, d)[few]
    if not causal:
        compile_merging(q.get_device(), q.dtype, out.stride(2))
    results = [out, log_sums]
    if parts > 1:
        results = [x.new_empty_strided((len(x) * parts, *x.shape[1:]), x.stride()) for x in results]
    settings = schedule(q, -(-queries // (ROWS * plan.groups)) * parts, causal, together)
    run(q, k, v, *results, key_steps, parts, each, *settings, scale)
    if parts > 1:
        merge_parts(results[0], results[1], out, log_sums)


def backward(tensors: tuple[Tensor, ...], together: int, causal: bool, scale: float) -> None:
    """`tensors` are as `attention_backward.launch` takes them."""
    k = tensors[1]
    plan = next(plan for plan in attention_backward.PLANS if plan.width >= k.shape[3])
    run = compiled(backward_recipe, k.get_device(), k.dtype, plan)
    run(*tensors, *schedule(k, -(-k.shape[2] // plan.keys), causal, together), scale)
