"""Small Triton kernels that each press on one limit of the GPU."""

import torch
import triton
import triton.language as tl

TILE, STEPS = 2048, 4096
FLOPS_PER_PROGRAM = 2 * TILE * STEPS


@triton.jit
def _copy(source: tl.tensor, target: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> None:
    for start in range(0, n, TILE):
        offsets = start + tl.arange(0, TILE)
        tl.store(target + offsets, tl.load(source + offsets, offsets < n), offsets < n)


@triton.jit
def _multiply_add(values: tl.tensor, TILE: tl.constexpr, STEPS: tl.constexpr) -> None:
    pointers = values + tl.program_id(0) * TILE + tl.arange(0, TILE)
    x = tl.load(pointers)
    for _ in range(STEPS // 32):
        for _ in tl.static_range(32):
            x = x * 0.999 + 0.001
    tl.store(pointers, x)


@triton.jit
def _nothing() -> None:
    pass


def copy_in_one_program(source: torch.Tensor, target: torch.Tensor) -> None:
    _copy[(1,)](source, target, source.numel(), 4096)


def multiply_add(values: torch.Tensor, programs: int) -> None:
    _multiply_add[(programs,)](values, TILE, STEPS)


def nothing(programs: int = 1) -> None:
    _nothing[(programs,)]()
