"""Descriptors for the copy engine, and their tiles in shared memory.

A tensor here is (row, column, ...). Tiles lie in its first two dimensions, and are named by the
coordinates of their corner. Whatever hangs over an edge is read as zeros, and is not written.
"""

import math
from typing import Any

from cutlass import Int32, cute
from cutlass.cute.nvgpu import cpasync, warpgroup
from cutlass.memory import SmemAllocator

LOAD, STORE = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
ADD = cpasync.CopyReduceBulkTensorTileS2GOp()
SHARE = cpasync.CopyBulkTensorTileG2SMulticastOp()  # two blocks each load half a tile, for both
Corner = tuple[Int32 | int, ...]


def reordered(x: cute.Tensor, *modes: int) -> cute.Tensor:
    return cute.make_tensor(x.iterator, cute.select(x.layout, list(modes)))


def contiguous_mode(tensor: cute.Tensor) -> int:
    """0 if a tensor's columns are contiguous, and 1 if its rows are."""
    first = cute.flatten((tensor.stride[0],))[0]
    return 0 if isinstance(first, int) and first == 1 else 1


def swizzled(
    dtype: Any, tile: tuple[int, int], mode: int = 1, parts: int = 1
) -> cute.ComposedLayout:
    """A tile's layout in shared memory, contiguous along `mode`, with the widest swizzle
    that lets a product take one of `parts` along it."""
    span = math.gcd(tile[mode] // parts * dtype.width // 8, 128)
    kind = warpgroup.SmemLayoutAtomKind[f"{'K' if mode else 'MN'}_SW{span}"]
    return cute.tile_to_shape(warpgroup.make_smem_layout_atom(kind, dtype), tile, (1 - mode, mode))


def describe(
    direction: Any, tensor: cute.Tensor, tile: tuple[int, int], parts: int = 1
) -> cpasync.TmaInfo:
    layout = swizzled(tensor.element_type, tile, contiguous_mode(tensor), parts)
    return cpasync.make_tiled_tma_atom(direction, tensor, layout, tile, 1 + (direction is SHARE))


def describe_plain(
    tensor: cute.Tensor, tile: tuple[int, int], direction: Any = LOAD
) -> cpasync.TmaInfo:
    """For copies with no swizzle, of numbers that the threads read or write."""
    rows = cute.make_layout(tile, stride=(tile[1], 1))
    layout = cute.make_composed_layout(cute.make_swizzle(0, 4, 3), 0, rows)
    return cpasync.make_tiled_tma_atom(direction, tensor, layout, tile)


def tile_of(layout: cute.ComposedLayout) -> tuple[int, int]:
    return cute.product_each(layout.outer.shape)


def tiled(layout: cute.ComposedLayout, *counts: int) -> cute.ComposedLayout:
    """Tiles one after another: (row, column, *counts)."""
    return cute.tile_to_shape(layout, (*tile_of(layout), *counts), tuple(range(2 + len(counts))))


def shared_tiles(dtype: Any, layout: cute.ComposedLayout, *counts: int) -> cute.Tensor:
    whole = tiled(layout, *counts)
    return SmemAllocator().allocate_tensor(dtype, whole.outer, 1024, whole.inner)


@cute.jit
def buffers_for(descriptor: cpasync.TmaInfo, counts: tuple[int, ...]) -> cute.Tensor:
    """Also starts to fetch the descriptor itself, for which the first copy would have to wait."""
    if cute.arch.warp_idx() == 1:
        cpasync.prefetch_descriptor(descriptor.atom)
    return shared_tiles(descriptor.atom.value_type, descriptor.smem_layout, *counts)


def is_shared(descriptor: cpasync.TmaInfo) -> bool:
    return isinstance(descriptor.atom.op, type(SHARE))


def my_rank() -> Int32:
    """In a cluster of two blocks."""
    return cute.arch.block_idx()[0] & 1


def ends(descriptor: cpasync.TmaInfo, buffer: cute.Tensor, corner: Corner) -> tuple[Any, Any]:
    """The two ends of a copy, in shared memory and in main memory."""
    matrix = cute.domain_offset(corner[:2], descriptor.tma_tensor[None, None, *corner[2:]])
    tile = cute.local_tile(matrix, tile_of(descriptor.smem_layout), (0, 0))
    sides = cute.group_modes(buffer, 0, 2), cute.group_modes(tile, 0, 2)
    part, parts = (my_rank(), 2) if is_shared(descriptor) else (0, 1)
    return cpasync.tma_partition(descriptor.atom, part, cute.make_layout(parts), *sides)
