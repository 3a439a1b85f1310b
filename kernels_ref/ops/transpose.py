import math

import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.library import opaque
from kernels_ref.ops._strided import index_type, merged, multiple, offset, vector
from kernels_ref.ops._transpose_skewed import launch_skewed
from kernels_ref.rows.plan import power_of_two_from

LARGE = 2**23  # bytes: from here on, the largest tiles still give each SM several
SHORT, TALLEST = 32, 256  # rows


@triton.jit(do_not_specialize=["matrices", "height", "width"])
def _kernel(
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    sizes: tl.tuple,
    batch_strides: tl.tuple,
    matrices: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    strides: tl.tuple,
    TILE: tl.constexpr,
    STACKED: tl.constexpr,
    VECTOR: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """TILE is (rows, columns, matrices). Loads are VECTOR elements long."""
    strip = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)).to(INDEX)
    matrix = tl.arange(0, TILE[2]).to(INDEX)[None, None, :]
    if STACKED:
        across = tl.cdiv(width, TILE[1])
        matrix, strip = matrix + strip // across * TILE[2], strip % across
    rows = tl.program_id(0).to(INDEX) * TILE[0] + tl.arange(0, TILE[0])[:, None, None]
    cols = strip * TILE[1] + tl.arange(0, TILE[1])[None, :, None]
    exists = (matrix < matrices) & (cols < multiple(width, VECTOR))
    first = offset(matrix, sizes, batch_strides, VECTOR).to(INDEX)
    source = x_ptr + (first + cols * strides[1]) + rows * multiple(strides[0], VECTOR)
    tile = tl.load(source, exists & (rows < height))
    # The compiler lines threads up along each side's runs, and turns the tile in shared memory.
    if tile.numel > 1024 and height % 8 == 0:
        _store(out_ptr, tile, matrix * width + cols, rows, multiple(height, 8), exists)
    else:
        _store(out_ptr, tile, matrix * width + cols, rows, height, exists)


@triton.jit
def _store(
    out_ptr: tl.tensor,
    tile: tl.tensor,
    runs: tl.tensor,
    rows: tl.tensor,
    height: tl.tensor,
    exists: tl.tensor,
) -> None:
    tl.store(out_ptr + runs * height + rows, tile, exists & (rows < height))


def _tile(matrices: int, height: int, width: int, rows: int, cols: int) -> tuple[int, int, int]:
    """`rows` by `cols`, or as much area if the matrix is too thin. Tiny matrices share a tile."""
    area, tallest, widest = rows * cols, power_of_two_from(height), power_of_two_from(width)
    rows = min(tallest, area // min(widest, cols))
    cols = min(widest, area // rows)
    return rows, cols, area // (rows * cols) if matrices > 1 else 1


def _preferred(x: Tensor, ragged: bool) -> tuple[int, int, int]:
    """Rows, columns and warps. A small matrix needs many programs, and a large one long runs."""
    height, large = x.shape[-2], x.nbytes >= LARGE
    if large and not ragged:
        return 256 // x.itemsize, 256 // x.itemsize, 32 // x.itemsize
    if x.numel() < 2**19:
        return (16, 16, 4) if x.numel() < 2**15 else (32, 32, 4)
    # A tile of the whole height writes one run, and shares no sector with the tile below.
    if large and height > SHORT:
        rows = TALLEST
    else:
        rows = max(power_of_two_from(height), 64) if height <= TALLEST else 64
    return rows, 32, max(rows // 32, 4)


def _result(x: Tensor) -> Tensor:
    return x.new_empty((*x.shape[:-2], x.shape[-1], x.shape[-2]))


@opaque(_result)
def _transpose(x: Tensor) -> Tensor:
    out, (*batch, height, width), (*batch_strides, down, step) = _result(x), x.shape, x.stride()
    if x.numel() == 0:
        return out
    sizes, (steps,) = merged(batch, batch_strides)
    matrices, operands = math.prod(sizes), (x, out, sizes[:-1], steps)
    wide = vector(width, down, *steps) if step == 1 else 1
    ragged = math.gcd(height, width, down, *steps) * x.itemsize % 64 != 0  # DRAM moves 64 bytes
    roomy = x.nbytes >= LARGE and height > TALLEST and width >= 32
    if ragged and roomy and step == 1 and x.data_ptr() % 16 == 0:
        launch_skewed(operands, matrices, height, width, down)
        return out
    rows, cols, warps = _preferred(x, ragged and step == 1)
    rows, cols, stacked = tile = _tile(matrices, height, width, rows, cols)
    strips = -(-width // cols) * -(-matrices // stacked)
    layers = -(-strips // 65535)  # the most that a grid's second size may be
    constants = tile, matrices > 1, wide, index_type(x, out)
    _kernel[(-(-height // rows), -(-strips // layers), layers)](
        *operands,
        matrices,
        height,
        width,
        (down, step),
        *constants,
        num_warps=warps,
        maxnreg=64,
    )
    return out


def transpose(x: Tensor) -> Tensor:
    """A contiguous copy of a CUDA tensor with its last two dimensions swapped. No backward."""
    x = checked("transpose", x)
    if x.ndim < 2:
        raise ValueError(f"transpose needs at least 2 dimensions, and x has shape {tuple(x.shape)}")
    return _transpose(x)
