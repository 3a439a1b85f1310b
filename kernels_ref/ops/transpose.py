import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked

SIDE = 64


@triton.jit
def _kernel(
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    strides: tl.tuple,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
) -> None:
    program, down, across = tl.program_id(0), (height - 1) // ROWS + 1, (width - 1) // COLS + 1
    matrix = (program // down // across).to(tl.int64)
    rows = (program % down).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = (program // down % across).to(tl.int64) * COLS + tl.arange(0, COLS)[None, :]
    mask = (rows < height) & (cols < width)
    tile = tl.load(x_ptr + matrix * strides[0] + rows * strides[1] + cols * strides[2], mask)
    # The compiler lines threads up along each side's runs, and turns the tile in shared memory.
    tl.store(out_ptr + (matrix * width + cols) * height + rows, tile, mask)


def _tile(height: int, width: int) -> tuple[int, int]:
    """A square, unless the matrix is too thin to fill one."""
    tallest, widest = triton.next_power_of_2(height), triton.next_power_of_2(width)
    rows = min(tallest, SIDE * SIDE // min(widest, SIDE))
    return rows, min(widest, SIDE * SIDE // rows)


def transpose(x: Tensor) -> Tensor:
    """A contiguous copy of a CUDA tensor with its last two dimensions swapped. No backward."""
    x = checked("transpose", x)
    if x.ndim < 2:
        raise ValueError(f"transpose needs at least 2 dimensions, and x has shape {tuple(x.shape)}")
    *batch, height, width = x.shape
    out = x.new_empty((*batch, width, height))
    if x.numel():
        stack = x.reshape(-1, height, width)
        rows, cols = _tile(height, width)
        programs = len(stack) * triton.cdiv(height, rows) * triton.cdiv(width, cols)
        with torch.cuda.device_of(x):
            _kernel[(programs,)](stack, out, height, width, stack.stride(), rows, cols)
    return out
