"""The host's side of the products on Hopper."""

import torch
from cutlass import Int32
from torch import Tensor

from kernels_ref.compiling import Recipe, compiled, current_stream
from kernels_ref.gpu import sm_count
from kernels_ref.hopper import gemm
from kernels_ref.hopper.gemm_menu import choose as choose
from kernels_ref.hopper.gemm_menu import menu as menu
from kernels_ref.hopper.gemm_plan import Choice
from kernels_ref.hopper.host import stand_in

Kind = tuple[torch.dtype, int, int] | None  # a dtype, a rank, and which dimension is contiguous


def recipe(variant: gemm.Variant, *kinds: Kind) -> Recipe:
    tensors = (kind and stand_in(*kind) for kind in kinds)
    return gemm.launch, *tensors, *[Int32(0)] * 5, current_stream(), variant


def kind_of(x: Tensor | None) -> Kind:
    return None if x is None else (x.dtype, x.ndim, -1 if x.stride(-1) == 1 else -2)


def multiply(
    a: Tensor, b: Tensor, bias: Tensor | None, offsets: Tensor | None, out: Tensor,
    z: Tensor | None, activation: str | None, add: bool, choice: Choice,
) -> None:  # fmt: skip
    """Every tensor starts on a multiple of 16 bytes, and so do the rows or columns of operands."""
    tensors, (plan, splits, mirrored, team) = (a, b, bias, offsets, out, z), choice
    down, across = plan.tiles(*out.shape[1:])
    tiles = out.shape[0] * (down + (0 if offsets is None else offsets.shape[0])) * across
    blocks = min(tiles, sm_count(a) // plan.blocks) * plan.blocks * team
    variant = gemm.Variant(plan, activation, mirrored, team > 1)
    run = compiled(recipe, a.get_device(), variant, *map(kind_of, tensors))
    if blocks:
        run(
            *tensors, -(-a.shape[2] // (splits * team * plan.depth)), splits, int(add), team, blocks
        )
