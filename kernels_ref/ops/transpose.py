import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked

LARGE = 2**23  # elements: from here on, tiles of 128 by 128 still give each SM several


@triton.jit
def _kernel(
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    strides: tl.tuple,
    ROWS: tl.constexpr,
    COLS: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    program, down, across = tl.program_id(0), (height - 1) // ROWS + 1, (width - 1) // COLS + 1
    matrix = (program // down // across).to(INDEX)
    rows = (program % down).to(INDEX) * ROWS + tl.arange(0, ROWS)[:, None]
    cols = (program // down % across).to(INDEX) * COLS + tl.arange(0, COLS)[None, :]
    mask = (rows < height) & (cols < width)
    tile = tl.load(x_ptr + matrix * strides[0] + rows * strides[1] + cols * strides[2], mask)
    # The compiler lines threads up along each side's runs, and turns the tile in shared memory.
    tl.store(out_ptr + (matrix * width + cols) * height + rows, tile, mask)


def _tile(height: int, width: int, side: int) -> tuple[int, int]:
    """A square, unless the matrix is too thin to fill one."""
    tallest, widest = triton.next_power_of_2(height), triton.next_power_of_2(width)
    rows = min(tallest, side * side // min(widest, side))
    return rows, min(widest, side * side // rows)


def transpose(x: Tensor) -> Tensor:
    """A contiguous copy of a CUDA tensor with its last two dimensions swapped. No backward."""
    x = checked("transpose", x)
    if x.ndim < 2:
        raise ValueError(f"transpose needs at least 2 dimensions, and x has shape {tuple(x.shape)}")
    *batch, height, width = x.shape
    out = x.new_empty((*batch, width, height))
    if x.numel():
        stack = x.reshape(-1, height, width)
        rows, cols = _tile(height, width, 128 if x.itemsize == 2 and x.numel() >= LARGE else 64)
        warps = 8 if rows * cols > 64 * 64 else 4
        last = sum((n - 1) * step for n, step in zip(stack.shape, stack.stride(), strict=True))
        index = tl.int32 if max(last, x.numel()) < 2**31 - rows * cols else tl.int64
        programs = len(stack) * triton.cdiv(height, rows) * triton.cdiv(width, cols)
        with torch.cuda.device_of(x):
            _kernel[(programs,)](
                stack, out, height, width, stack.stride(), rows, cols, index, num_warps=warps
            )
    return out
