"""Tiles that the copy engine moves between a matrix and shared memory."""

from typing import Any, NamedTuple

from cutlass import Int32, Int64, cute
from cutlass.cute.nvgpu import cpasync, warpgroup
from cutlass.memory import SmemAllocator

LOAD, STORE = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
SWIZZLE_BYTES = 1024  # the pattern is taken from the address, and repeats after this many


class Route(NamedTuple):
    """The two ends of a copy. In `main` and `shared`, a first index of None is a whole tile."""

    atom: cute.CopyAtom
    main: cute.Tensor  # (tile, down, across)
    shared: cute.Tensor  # (tile, stage)
    buffers: cute.Tensor  # the same memory as `shared`: (row, column, stage)


def describe(direction: Any, matrix: cute.Tensor, tile: tuple[int, int]) -> cpasync.TmaInfo:
    """On the host: a descriptor for tiles of `matrix`, swizzled in 128-byte rows."""
    if matrix.shape[1] * matrix.element_type.width % 128:
        raise ValueError("The copy engine needs rows whose length is a multiple of 16 bytes.")
    kind = warpgroup.SmemLayoutAtomKind.K_SW128
    pattern = warpgroup.make_smem_layout_atom(kind, matrix.element_type)
    # Run-time sizes, so that a matrix of less than one tile is no special case to the compiler.
    shape = tuple(Int32(side) for side in matrix.shape)
    whole = cute.make_tensor(
        matrix.iterator, cute.make_layout(shape, stride=(Int64(matrix.shape[1]), 1))
    )
    layout = cute.tile_to_shape(pattern, tile, order=(0, 1))
    return cpasync.make_tiled_tma_atom(direction, whole, layout, tile)


def tile_of(descriptor: cpasync.TmaInfo) -> tuple[int, int]:
    return cute.product_each(descriptor.smem_layout.outer.shape)


def shared_tiles(descriptor: cpasync.TmaInfo, stages: int) -> cute.Tensor:
    """Room in shared memory for `stages` tiles, laid out as the descriptor says."""
    layout = cute.tile_to_shape(descriptor.smem_layout, (*tile_of(descriptor), stages), (0, 1, 2))
    dtype = descriptor.atom.value_type
    return SmemAllocator().allocate_tensor(dtype, layout.outer, SWIZZLE_BYTES, layout.inner)


def route(descriptor: cpasync.TmaInfo, buffers: cute.Tensor) -> Route:
    tiles = cute.local_tile(descriptor.tma_tensor, tile_of(descriptor), (None, None))
    alone = cute.make_layout(1)  # no other block shares the copy
    shared, main = cpasync.tma_partition(
        descriptor.atom, 0, alone, cute.group_modes(buffers, 0, 2), cute.group_modes(tiles, 0, 2)
    )
    return Route(descriptor.atom, main, shared, buffers)


@cute.jit
def mbarriers(count: int, arrivals: int) -> cute.Pointer:
    """New mbarriers, side by side. The block must meet before anybody uses them."""
    first = SmemAllocator().allocate_array(Int64, count, byte_alignment=8)
    thread = cute.arch.thread_idx()[0]
    if thread < count:
        cute.arch.mbarrier_init(first + thread, arrivals)
    cute.arch.mbarrier_init_fence()
    return first
