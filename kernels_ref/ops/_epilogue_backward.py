"""The gradients of a product's activation and of its bias, in one pass."""

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.gpu import sm_count
from kernels_ref.library import opaque
from kernels_ref.ops._activation import slope
from kernels_ref.ops._overlap import let_next_start
from kernels_ref.ops._partials import MOST_PARTS, add_partials

TILE = 2048  # elements
PROGRAMS_PER_SM = 8  # few enough that all start at once


@triton.jit(do_not_specialize=["M"])
def _kernel(
    grad_ptr: tl.tensor, z_ptr: tl.tensor, dz_ptr: tl.tensor, partials_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, ACTIVATION: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    let_next_start()
    columns, share = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS), tl.program_id(1)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for tile in range(share, tl.cdiv(M, ROWS), tl.num_programs(1)):
        rows = tl.cast(tile, tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
        places, inside = rows * N + columns[None, :], (rows < M) & (columns < N)[None, :]
        dz = tl.load(grad_ptr + places, mask=inside, other=0).to(tl.float32)
        if z_ptr is not None:
            dz *= slope(tl.load(z_ptr + places, mask=inside, other=0).to(tl.float32), ACTIVATION)
            tl.store(dz_ptr + places, dz, mask=inside)
        total += dz
    if partials_ptr is not None:
        tl.store(partials_ptr + share * N + columns, tl.sum(total, axis=0), mask=columns < N)


@cache
def _compile_adding(device: torch.device, dtype: torch.dtype, n: int, most: int) -> None:
    """`add_partials` has a kernel for each range of parts, and a new row count must not compile."""
    partials = torch.zeros(most, n, dtype=torch.float32, device=device)
    for power in range(4, most.bit_length() + 1):
        add_partials(partials[: 2**power], partials.new_empty(n, dtype=dtype))


def _results(grad: Tensor, z: Tensor | None, bias: Tensor | None, *_: Any) -> tuple[Tensor, Tensor]:
    dz, dbias = (grad.new_empty(0) if x is None else x.new_empty(x.shape) for x in (z, bias))
    return dz, dbias


@opaque(_results)
def epilogue_backward(
    grad: Tensor, z: Tensor | None, bias: Tensor | None, activation: str | None
) -> tuple[Tensor, Tensor]:
    """Those of the contiguous matrix `z` and of `bias`. That of None is empty."""
    (m, n), (dz, dbias) = grad.shape, _results(grad, z, bias)
    if m * n == 0:
        return dz, dbias.zero_()
    columns = min(max(triton.next_power_of_2(n), 16), 256)
    strips, rows = -(-n // columns), TILE // columns
    most = min(max(PROGRAMS_PER_SM * sm_count(grad) // strips, 1), MOST_PARTS)
    shares = min(most, -(-m // rows))
    partials = None if bias is None else grad.new_empty((shares, n), dtype=torch.float32)
    _kernel[strips, shares](grad.contiguous(), z, dz, partials, m, n, activation, rows, columns)
    if partials is not None:
        _compile_adding(dbias.device, dbias.dtype, n, most)
        add_partials(partials, dbias)
    return dz, dbias
