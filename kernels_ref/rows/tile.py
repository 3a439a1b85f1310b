"""The one way to load and store a row: aligned 16-byte vectors, and the edges one by one.

    | head | tile 0          | tile 1          | tile 2    | tail |
           ^ aligned          thread t takes vectors t, t + threads_per_row, ... of a tile

Head and tail travel with tile 0. One matrix, the leader, decides the cut, and all the others are
read at the same columns.
"""

from itertools import pairwise
from typing import NamedTuple

import cutlass
from cutlass import AddressSpace, Boolean, Float32, Int32, Int64, cute

from kernels_ref.rows.access import Packed, instruction, load_if, store_if, unpack
from kernels_ref.rows.plan import WARP, Plan, ceil_div


class Piece(NamedTuple):
    """One of a thread's vectors or edges. A piece that the row does not have reads as zeros."""

    column: Int64
    size: int
    present: Boolean
    loaded: tuple[Packed, ...] = ()  # from each of the op's inputs

    def floats(self, which: int = 0) -> cute.TensorSSA:
        return unpack(self.loaded[which])


def afresh(pieces: list[Piece], after: Float32) -> list[Piece]:
    """The same pieces, to be unpacked again once `after` is known.

    The compiler would keep the floats of the first unpacking, in twice the registers. So each word
    is combined with a zero that it cannot foresee: no arithmetic makes a float of all ones.
    """
    zero = -Int32(after.bitcast(Int32) == -1)

    def renew(packed: Packed) -> Packed:
        words = [word ^ zero for word in packed.words]
        return packed._replace(words=words) if packed.dtype.width == 16 else packed

    return [piece._replace(loaded=tuple(map(renew, piece.loaded))) for piece in pieces]


def extents(matrix: cute.Tensor) -> tuple[Int64, Int64]:
    """Rows and width. `matrix.shape` would cut both to 32 bits."""
    return cute.size(matrix, mode=[0]), cute.size(matrix, mode=[1])


def lane_in_row(plan: Plan) -> Int32:
    return cute.arch.thread_idx()[0] & (plan.threads_per_row - 1)


def count_tiles(leader: cute.Tensor, plan: Plan) -> Int32 | int:
    if plan.threads_per_row <= WARP:
        return 1
    vectors = extents(leader)[1] // plan.vector_elements
    return cutlass.max(Int32(ceil_div(vectors, plan.tile_vectors)), Int32(1))


def address(matrix: cute.Tensor, index: Int64, column: Int64 | int) -> Int64:
    """A 1-D tensor stands for a matrix with that row over and over."""
    start = index * matrix.stride[0] if cute.rank(matrix) == 2 else 0
    offset = start + column * matrix.stride[-1]
    return matrix.iterator.toint() + offset * (matrix.element_type.width // 8)


def cut(leader: cute.Tensor, index: Int64, tile: Int32, plan: Plan) -> list[Piece]:
    """This thread's pieces of a tile. Edges come first: the compiler may hold back a load whose
    value is used last."""
    width, lane, size = extents(leader)[1], lane_in_row(plan), plan.vector_elements
    head = Int32(0)
    if plan.peel_bytes:
        head = (-Int32(address(leader, index, 0)) & (plan.peel_bytes - 1)) // plan.element_bytes
        head = Int32(cutlass.min(Int64(head), width))
    body = (width - head) & -size
    pieces = []
    for slot in range(plan.edges_per_thread):
        edge = lane + slot * plan.threads_per_row
        column = Int64(cutlass.select_(edge < head, Int64(0), body)) + edge
        pieces.append(Piece(column, 1, (tile == 0) & (edge < Int32(width - body))))
    start, step = Int64(tile) * (plan.tile_vectors * size), plan.threads_per_row * size
    left = Int32(cutlass.min(body - start, Int64(plan.tile_vectors * size))) - lane * size
    first = start + (head + lane * size)
    for turn in range(plan.vectors_per_thread):
        pieces.append(Piece(first + turn * step, size, turn * step < left))
    return pieces


def within(pieces: list[Piece], live: Boolean) -> list[Piece]:
    """A row past the last has no pieces. Its threads stay: shuffles need the whole warp."""
    return [piece._replace(present=piece.present & live) for piece in pieces]


def load(
    matrix: cute.Tensor, index: Int64, piece: Piece, alike: bool, policy: Int64 | None = None
) -> Packed:
    """`alike`: the leader's vectors are aligned in `matrix` too. If not, narrower loads gather
    each one, and L1 makes up for most of that."""
    dtype = matrix.element_type
    itemsize, start = dtype.width // 8, address(matrix, index, piece.column)
    if alike or piece.size == 1:
        return Packed(
            load_if(piece.present, start, piece.size * itemsize, policy), dtype, piece.size
        )
    if itemsize == 2 and isinstance(matrix.stride[-1], int):  # neighbours, so load them in pairs
        odd, first, count = Int32(start) & 2, start & -4, piece.size // 2
        words = [load_if(piece.present, first + 4 * i, 4)[0] for i in range(count)]
        words += load_if(piece.present & (odd != 0), first + 4 * count, 2)
        shifted = [instruction("shf.r.wrap.b32", *pair, 8 * odd) for pair in pairwise(words)]
        return Packed(shifted, dtype, piece.size)
    step = matrix.stride[-1] * itemsize
    words = [
        word
        for i in range(piece.size)
        for word in load_if(piece.present, start + i * step, itemsize)
    ]
    if itemsize == 2:
        words = [low | high << 16 for low, high in zip(words[::2], words[1::2], strict=True)]
    return Packed(words, dtype, piece.size)


def store(matrix: cute.Tensor, index: Int64, piece: Piece, values: cute.TensorSSA) -> None:
    """`matrix` must be aligned like the leader."""
    space = "shared" if matrix.memspace == AddressSpace.smem else "global"
    start = address(matrix, index, piece.column)
    store_if(piece.present, start, values.to(matrix.element_type), space)
