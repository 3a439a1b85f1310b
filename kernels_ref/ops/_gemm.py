"""What the matrix products share: a plan, operands that load by whole tiles, and the main loop.

Tiles move through tensor descriptors. Hopper's copy engine (TMA) then does the addressing and
pads the edges with zeros. On older GPUs Triton turns descriptors back into masked loads, which
are right but not pipelined.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels_ref.checks import checked

ALIGNMENT = 16  # bytes, of a descriptor's base and strides
BAND = tl.constexpr(8)  # rows of tiles that are walked together, so that a wave shares its loads


class Plan(NamedTuple):
    rows: int
    cols: int  # as many as rows, or twice as many
    depth: int
    warps: int
    stages: int
    resident: int  # programs that fit on one SM

    def options(self, x: Tensor) -> dict[str, Any]:
        """For a launch. float32 is exact unless PyTorch has been told to allow TF32."""
        exact = x.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision != "tf32"
        return {
            "ROWS": self.rows,
            "COLS": self.cols,
            "DEPTH": self.depth,
            "PRECISION": "ieee" if exact else "tf32",
            "num_warps": self.warps,
            "num_stages": self.stages,
        }

    def persistent_grid(self, tiles: int, x: Tensor) -> tuple[int]:
        sms = torch.cuda.get_device_properties(x.device).multi_processor_count
        return (min(tiles, self.resident * sms),)


LARGE = Plan(128, 256, 64, warps=8, stages=4, resident=1)
MEDIUM = Plan(128, 128, 64, warps=4, stages=4, resident=1)
SMALL = Plan(64, 64, 128, warps=4, stages=3, resident=2)
FEW = Plan(64, 64, 128, warps=4, stages=6, resident=1)  # small tiles, and at most one for each SM
FLOAT32 = Plan(64, 64, 16, warps=4, stages=3, resident=2)
PORTABLE = Plan(128, 128, 32, warps=4, stages=3, resident=2)  # not Hopper: 99 KB of shared memory


def choose_plan(m: int, n: int, x: Tensor, copies: float = 1) -> Plan:
    """The largest tile that keeps most SMs busy on `copies` outputs of m x n."""
    gpu = torch.cuda.get_device_properties(x.device)
    if x.dtype == torch.float32:
        return FLOAT32
    if gpu.major != 9:
        return PORTABLE
    for plan in (LARGE, MEDIUM):
        tiles = copies * triton.cdiv(m, plan.rows) * triton.cdiv(n, plan.cols)
        if 2 * m > plan.rows and 2 * n > plan.cols and tiles >= 0.7 * gpu.multi_processor_count:
            return plan
    tiles = copies * triton.cdiv(m, FEW.rows) * triton.cdiv(n, FEW.cols)
    return FEW if tiles <= gpu.multi_processor_count else SMALL


def checked_pair(
    op: str, a: Tensor, b: Tensor, differentiable: bool = False
) -> tuple[Tensor, Tensor]:
    a, b = checked(op, a, "a", differentiable), checked(op, b, "b", differentiable)
    if a.dtype != b.dtype:
        raise TypeError(f"{op} needs one dtype, but a is {a.dtype} and b is {b.dtype}")
    if a.device != b.device:
        raise ValueError(f"{op} needs one device, but a is on {a.device} and b is on {b.device}")
    return a, b


@contextmanager
def device_of(x: Tensor) -> Iterator[None]:
    """Encoding a descriptor needs a CUDA context. A new thread, such as autograd's, has none until
    `set_device` is called."""
    with torch.cuda.device_of(x):
        torch.cuda.set_device(x.get_device())
        yield


def describe(x: Tensor, rows: int, cols: int) -> TensorDescriptor | None:
    """Tiles of a stack of matrices, if their rows are contiguous and aligned."""
    batch, height, width = x.shape
    if max(x.shape) >= 2**31:
        raise ValueError(f"a matrix product takes dimensions below 2**31, not {tuple(x.shape)}")
    unit = ALIGNMENT // x.itemsize
    # The stride of a dimension of size 1 is arbitrary.
    pitch = x.stride(1) if height > 1 else triton.cdiv(width, unit) * unit
    step = x.stride(0) if batch > 1 else pitch * height
    contiguous = (x.stride(2) == 1 or width == 1) and pitch >= width and step > 0
    if not contiguous or (pitch | step) % unit or x.data_ptr() % ALIGNMENT:
        return None
    return TensorDescriptor(x, [batch, height, width], [step, pitch, 1], [1, rows, cols])


def operand(
    x: Tensor, rows: int, cols: int, any_row: bool = False
) -> tuple[TensorDescriptor, bool]:
    """A descriptor of a stack of matrices, and whether it describes their transposes.

    A layout that neither fits is copied into padded rows: a product reads each element many
    times, and unaligned loads cannot be pipelined. A tile must start on an aligned address too,
    so transposes will not do if tiles may start at `any_row`.
    """
    flipped = x.stride(1) < x.stride(2) and not any_row
    if flipped:
        x, rows, cols = x.mT, cols, rows
    tiles = describe(x, rows, cols)
    if tiles is None:
        width = x.shape[2]
        padded = x.new_empty(*x.shape[:2], triton.cdiv(width, 64) * 64)
        tiles = describe(padded[..., :width].copy_(x), rows, cols)
    return tiles, flipped


def destination(out: Tensor, plan: Plan) -> tuple[TensorDescriptor | Tensor, bool]:
    """What `store` takes for a contiguous stack of matrices, and whether that is a descriptor."""
    tiles = describe(out, plan.rows, plan.rows)
    return (out, False) if tiles is None else (tiles, True)


@triton.jit
def _load(tiles: tl.tensor, matrix: tl.tensor, row: tl.tensor, col: tl.tensor,
          FLIPPED: tl.constexpr) -> tl.tensor:  # fmt: skip
    tile = tiles.load([matrix, col, row] if FLIPPED else [matrix, row, col])
    tile = tile.reshape(tile.shape[1], tile.shape[2])
    return tile.T if FLIPPED else tile


@triton.jit
def product(
    a: tl.tensor, a_matrix: tl.tensor, row: tl.tensor, A_FLIPPED: tl.constexpr,
    b: tl.tensor, b_matrix: tl.tensor, col: tl.tensor, B_FLIPPED: tl.constexpr,
    K: tl.tensor, ROWS: tl.constexpr, COLS: tl.constexpr, DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The main loop: the float32 tile of a[a_matrix] @ b[b_matrix] that starts at (row, col)."""
    total = tl.zeros((ROWS, COLS), tl.float32)
    for step in range(tl.cdiv(K, DEPTH)):
        left = _load(a, a_matrix, row, step * DEPTH, A_FLIPPED)
        right = _load(b, b_matrix, step * DEPTH, col, B_FLIPPED)
        total = tl.dot(left, right, total, input_precision=PRECISION)
    return total


@triton.jit
def square(tile: tl.tensor, PART: tl.constexpr) -> tl.tensor:
    """The left or right half of a tile that is twice as wide as high, or all of a square one.

    A store passes through shared memory. Half a tile at a time leaves room for one more stage.
    """
    side: tl.constexpr = tile.shape[0]
    return (
        tile
        if tile.shape[1] == side
        else tile.reshape(side, 2, side).permute(0, 2, 1).split()[PART]
    )


@triton.jit
def store(
    out: tl.tensor, DESCRIBED: tl.constexpr, matrix: tl.tensor, row: tl.tensor, col: tl.tensor,
    tile: tl.tensor, M: tl.tensor, N: tl.tensor,
) -> None:  # fmt: skip
    """Writes the part of `tile` that lies inside the M x N matrix out[matrix]."""
    if DESCRIBED:
        out.store([matrix, row, col], tile.to(out.dtype).reshape(1, tile.shape[0], tile.shape[1]))
    else:
        rows = row + tl.arange(0, tile.shape[0])[:, None]
        cols = col + tl.arange(0, tile.shape[1])[None, :]
        offsets = (tl.cast(matrix, tl.int64) * M + rows) * N + cols
        tl.store(out + offsets, tile, mask=(rows < M) & (cols < N))
