"""In a plane, each thread loads a group of four neighbouring pixels at once, and one more on
either side. From three such rows it makes two runs of eight.

The groups of all rows and images are numbered through. In a tile of rows by columns, the compiler
would line the threads of each clamped load up down the rows, where they do not coalesce.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.gpu import properties
from kernels_ref.library import opaque
from kernels_ref.ops._prefetch import fetch_in_turns
from kernels_ref.ops._strided import index_type, merged, multiple, offset, vector
from kernels_ref.rows.plan import power_of_two_from

THREADS = 128
TINY = 2**16  # elements
TURN_OF_L2 = 0.15  # with much more, results push the input out before it is used


@triton.jit
def _blend(near: tl.tensor, far: tl.tensor) -> tl.tensor:
    return 0.75 * near + 0.25 * far


@triton.jit
def _halves(pixel_ptr: tl.tensor, sides: tl.tuple, mask: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A pixel as two, side by side."""
    pixel = tl.load(pixel_ptr, mask).to(tl.float32)
    left, right = tl.load(pixel_ptr + sides[0], mask), tl.load(pixel_ptr + sides[1], mask)
    return _blend(pixel, left.to(tl.float32)), _blend(pixel, right.to(tl.float32))


@triton.jit
def _widened(
    row_ptr: tl.tensor, first: tl.tensor, width: tl.tensor, step: tl.tensor, WHOLE: tl.constexpr
) -> tl.tensor:
    """Columns first..first+3 as eight."""
    before = tl.load(row_ptr + tl.maximum(first - 1, 0) * step).to(tl.float32)
    after = tl.load(row_ptr + tl.minimum(first + 4, width - 1) * step).to(tl.float32)
    if WHOLE:
        four = tl.load((row_ptr + first)[:, None] + tl.arange(0, 4)).to(tl.float32)
        evens, odds = tl.split(tl.reshape(four, (four.shape[0], 2, 2)))
        p0, p2 = tl.split(evens)
        p1, p3 = tl.split(odds)
    else:
        p0 = tl.load(row_ptr + first * step).to(tl.float32)
        p1 = tl.load(row_ptr + tl.minimum(first + 1, width - 1) * step).to(tl.float32)
        p2 = tl.load(row_ptr + tl.minimum(first + 2, width - 1) * step).to(tl.float32)
        p3 = tl.load(row_ptr + tl.minimum(first + 3, width - 1) * step).to(tl.float32)
        four = tl.interleave(tl.join(p0, p2), tl.join(p1, p3))
    lefts = tl.interleave(tl.join(before, p1), tl.join(p0, p2))
    rights = tl.interleave(tl.join(p1, p3), tl.join(p2, after))
    return tl.interleave(_blend(four, lefts), _blend(four, rights))


@triton.jit(do_not_specialize=["groups"])
def _planes_kernel(
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    groups: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    planes: tl.tuple,
    plane_strides: tl.tuple,
    down: tl.tensor,
    step: tl.tensor,
    GROUPS: tl.constexpr,
    WHOLE: tl.constexpr,
    TURN: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """WHOLE says that a row is a whole number of aligned groups. TURN is 0 for no turns."""
    ALIGN: tl.constexpr = 4 if WHOLE else 1
    POLICY: tl.constexpr = "evict_first" if TURN else ""
    program = tl.program_id(0).to(INDEX)
    if TURN:
        fetch_in_turns(x_ptr, 4 * groups.to(INDEX), program, 4 * GROUPS, TURN)
    across, width, down = (width + 3) // 4, multiple(width, ALIGN), multiple(down, ALIGN)
    group = program * GROUPS + tl.arange(0, GROUPS)
    read = tl.minimum(group, groups - 1)
    line, first = read // across, read % across * 4
    row = line % height
    row_ptr = x_ptr + (offset(line // height, planes, plane_strides, ALIGN).to(INDEX) + row * down)
    above = _widened(row_ptr - tl.where(row > 0, down, 0), first, width, step, WHOLE)
    here = _widened(row_ptr, first, width, step, WHOLE)
    below = _widened(row_ptr + tl.where(row < height - 1, down, 0), first, width, step, WHOLE)
    cols = 2 * first[:, None] + tl.arange(0, 8)
    upper_ptr = out_ptr + (4 * line * width)[:, None] + cols
    mask = (group < groups)[:, None] & (cols < 2 * width)
    tl.store(upper_ptr, _blend(here, above), mask, eviction_policy=POLICY)
    tl.store(upper_ptr + 2 * width, _blend(here, below), mask, eviction_policy=POLICY)


@triton.jit(do_not_specialize=["pixels"])
def _channels_last_kernel(
    x_ptr: tl.tensor,
    out_ptr: tl.tensor,
    pixels: tl.tensor,
    sizes: tl.tuple,
    strides: tl.tuple,
    PIXELS: tl.constexpr,
    CHANNELS: tl.constexpr,
    VECTOR: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """Here neighbours in memory are channels. Each pixel makes the four that cover it."""
    channels, height, width = multiple(sizes[0], VECTOR), sizes[1], sizes[2]
    down, step = multiple(strides[2], VECTOR), multiple(strides[3], VECTOR)
    program, blocks = tl.program_id(0).to(INDEX), (channels - 1) // CHANNELS + 1
    pixel = program // blocks * PIXELS + tl.arange(0, PIXELS)[:, None]
    channel = program % blocks * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    line, col, mask = pixel // width, pixel % width, (pixel < pixels) & (channel < channels)
    row = line % height
    x_ptr += line // height * multiple(strides[0], VECTOR) + col * step + channel * strides[1]
    out_ptr += (4 * line * width + 2 * col) * channels + channel
    sides = tl.where(col > 0, -step, 0), tl.where(col < width - 1, step, 0)
    above = _halves(x_ptr + tl.maximum(row - 1, 0) * down, sides, mask)
    here = _halves(x_ptr + row * down, sides, mask)
    below = _halves(x_ptr + tl.minimum(row + 1, height - 1) * down, sides, mask)
    for side in tl.static_range(2):
        upper_ptr = out_ptr + side * channels
        tl.store(upper_ptr, _blend(here[side], above[side]), mask)
        tl.store(
            upper_ptr + 2 * tl.cast(width, INDEX) * channels, _blend(here[side], below[side]), mask
        )


def _is_channels_last(x: Tensor) -> bool:
    return x.shape[1] > 1 and x.shape[3] > 1 and 0 < x.stride(1) < x.stride(3)


def _result(x: Tensor) -> Tensor:
    batch, channels, height, width = x.shape
    order = torch.channels_last if _is_channels_last(x) else torch.contiguous_format
    shape = batch, channels, 2 * height, 2 * width
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=order)


@opaque(_result)
def _resize2x(x: Tensor) -> Tensor:
    out, (batch, channels, height, width), strides = _result(x), x.shape, x.stride()
    if x.numel() == 0:
        return out
    index = index_type(x, out)
    # As images of one channel, a thread has one pixel. That is quicker where groups gain little.
    groups_pay = x.numel() >= TINY and (width % 4 == 0 or x.itemsize == 2)
    if pixelwise := x.is_contiguous() and not groups_pay:
        batch, channels, strides = batch * channels, 1, (height * width, 1, width, 1)
    if pixelwise or _is_channels_last(x):
        pixels, wide = batch * height * width, vector(channels, strides[0], *strides[2:])
        block = min(power_of_two_from(channels), 8 * wide)
        tile = THREADS * wide // block
        _channels_last_kernel[(-(-pixels // tile) * -(-channels // block),)](
            x, out, pixels, (channels, height, width), strides, tile, block, wide, index
        )
        return out
    planes, (plane_strides,) = merged(x.shape[:2], strides[:2])
    whole = strides[3] == 1 and vector(width, strides[2], *plane_strides) >= 4
    groups = batch * channels * height * -(-width // 4)
    source = planes[:-1], plane_strides, *strides[2:]
    turn = int(properties(x.get_device()).L2_cache_size * TURN_OF_L2) // (4 * THREADS * x.itemsize)
    programs = -(-groups // THREADS)
    in_turns = whole and programs > turn and x.is_contiguous()
    _planes_kernel[(programs,)](
        x, out, groups, height, width, *source, THREADS, whole, turn if in_turns else 0, index
    )
    return out


def resize2x(x: Tensor) -> Tensor:
    """(N, C, H, W) to (N, C, 2H, 2W), bilinear, computed in float32. No backward.

    The result is channels-last if `x` is, and otherwise contiguous.
    """
    x = checked("resize2x", x)
    if x.ndim != 4:
        raise ValueError(f"resize2x takes (N, C, H, W), and x has shape {tuple(x.shape)}")
    if x.shape[3] >= 2**29:
        raise ValueError(f"resize2x takes rows of fewer than 2**29 pixels, not {x.shape[3]:,}")
    return _resize2x(x)
