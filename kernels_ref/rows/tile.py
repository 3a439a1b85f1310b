"""The one way to load and store a row: aligned 16-byte vectors, and the edges one by one.

    | head | tile 0          | tile 1          | tile 2    | tail |
           ^ aligned          thread t takes vectors t, t + threads_per_row, ... of a tile

Head and tail travel with tile 0. In registers a thread's edges come first, then its vectors:
the compiler may hold back a load whose value is used last.
"""

from typing import Any, NamedTuple

import cutlass
from cutlass import Constexpr, Float32, Int32, Int64, cute

from kernels_ref.rows.plan import VECTOR_BYTES, Plan, ceil_div

WORDS = VECTOR_BYTES // 4


class Row(NamedTuple):
    """Where a row lies. It also fits any other tensor whose rows are aligned alike."""

    index: Int64
    head: Int32  # elements before the first vector
    vectors: Int64
    edges: Int32  # head and tail together


def extents(matrix: cute.Tensor) -> tuple[Int64, Int64]:
    """Rows and width. `matrix.shape` would cut both to 32 bits."""
    return cute.size(matrix, mode=[0]), cute.size(matrix, mode=[1])


def lane_in_row(plan: Plan) -> Int32:
    return cute.arch.thread_idx()[0] & (plan.threads_per_row - 1)


def launch_rows(kernel: Any, matrix: cute.Tensor, stream: object, plan: Plan) -> None:
    """Launch a cluster, or a lone block, for each group of `rows_per_block` rows."""
    groups = Int32(ceil_div(extents(matrix)[0], plan.rows_per_block))
    cluster = [plan.cluster, 1, 1] if plan.cluster > 1 else None
    kernel.launch(
        grid=[groups * plan.cluster], block=[plan.threads], cluster=cluster, stream=stream
    )


def place_in_grid(plan: Plan) -> tuple[Int64, Int32]:
    """Under `launch_rows`: this thread's row, and its block's rank among those that share it."""
    block = cute.arch.block_idx()[0]
    index = Int64(block // plan.cluster) * plan.rows_per_block
    if plan.rows_per_block > 1:
        index += cute.arch.thread_idx()[0] // plan.threads_per_row
    return index, block & (plan.cluster - 1)


def row_start(matrix: cute.Tensor, index: Int64) -> cute.Pointer:
    return matrix.iterator + index * matrix.stride[0]


def find_row(matrix: cute.Tensor, index: Int64, plan: Plan) -> Row:
    """A row past the last is empty. Its threads stay, because shuffles need the whole warp."""
    rows, width = extents(matrix)
    width = cutlass.select_(index < rows, width, Int64(0))
    head = Int64(0)
    if plan.peel_bytes:
        to_boundary = -row_start(matrix, index).toint() & (plan.peel_bytes - 1)
        head = cutlass.min(Int64(to_boundary) // plan.element_bytes, width)
    vectors = (width - head) // plan.vector_elements
    return Row(index, Int32(head), vectors, Int32(width - vectors * plan.vector_elements))


def count_tiles(matrix: cute.Tensor, plan: Plan) -> Int32:
    return Int32(ceil_div(extents(matrix)[1], plan.tile_elements))


def thread_vectors(
    matrix: cute.Tensor, row: Row, tile: Int32, plan: Plan
) -> tuple[cute.Tensor, Int32]:
    """This thread's vectors as (word, vector), and how many the tile has from its first on."""
    first, lane = Int64(tile) * plan.tile_vectors, lane_in_row(plan)
    address = (row_start(matrix, row.index) + row.head).toint() + (first + lane) * VECTOR_BYTES
    pointer = cute.make_ptr(Int32, address, cutlass.AddressSpace.gmem, assumed_align=VECTOR_BYTES)
    layout = cute.make_layout(
        (WORDS, plan.vectors_per_thread), stride=(1, WORDS * plan.threads_per_row)
    )
    in_tile = cutlass.min(row.vectors - first, Int64(plan.tile_vectors))
    return cute.make_tensor(pointer, layout), Int32(in_tile) - lane


def thread_edge(row: Row, tile: Int32, slot: int, plan: Plan) -> tuple[Int64, cutlass.Boolean]:
    """The column of one of this thread's edges, and whether the row has that edge."""
    edge = lane_in_row(plan) + slot * plan.threads_per_row
    body = cutlass.select_(edge < row.head, Int64(0), row.vectors * plan.vector_elements)
    return Int64(body) + edge, (tile == 0) & (edge < row.edges)


def padding_word(padding: float, dtype: type[cutlass.Numeric]) -> Int32:
    """Four bytes of `padding`."""
    if dtype.width == 32:
        return dtype(padding).bitcast(Int32)
    half = Int32(dtype(padding).bitcast(cutlass.Uint16))
    return half << 16 | half


def move(count: int, source: cute.TensorSSA, start: int, target: cute.Tensor, at: int) -> None:
    """Between registers, rounding to the target's type. The loop runs while compiling."""
    for i in range(count):
        target[at + i] = source[start + i].to(target.element_type)


@cute.jit
def load_words(source: cute.Tensor, left: Int32, padding: Int32, plan: Constexpr) -> cute.TensorSSA:
    """Pad and load whole words. With 16-bit elements the compiler would unpack inside each `if`,
    and so wait for one load before it issued the next.
    """
    words = cute.make_rmem_tensor(source.shape, Int32)
    words.fill(padding)
    for vector in cutlass.range_constexpr(plan.vectors_per_thread):
        if vector * plan.threads_per_row < left:
            cute.autovec_copy(source[None, vector], words[None, vector])
    return words.load()


@cute.jit
def load_tile(
    matrix: cute.Tensor, row: Row, tile: Int32, padding: Constexpr, plan: Constexpr
) -> cute.TensorSSA:
    """This thread's elements of a tile as Float32, with `padding` wherever the row has none."""
    dtype, body = matrix.element_type, plan.vectors_per_thread * plan.vector_elements
    values = cute.make_rmem_tensor(body + plan.edges_per_thread, dtype)
    values.fill(padding)
    for slot in cutlass.range_constexpr(plan.edges_per_thread):
        column, present = thread_edge(row, tile, slot, plan)
        if present:
            values[slot] = matrix[row.index, column]
    source, left = thread_vectors(matrix, row, tile, plan)
    elements = load_words(source, left, padding_word(padding, dtype), plan).bitcast(dtype)
    move(body, elements, 0, values, plan.edges_per_thread)
    return values.load().to(Float32)


@cute.jit
def store_tile(
    matrix: cute.Tensor, row: Row, tile: Int32, values: cute.TensorSSA, plan: Constexpr
) -> None:
    """Round `values` and put them where `load_tile` would find them. Padding is dropped."""
    target, left = thread_vectors(matrix, row, tile, plan)
    words = cute.make_rmem_tensor(target.shape, Int32)
    elements = cute.recast_tensor(words, matrix.element_type)
    move(cute.size(elements), values, plan.edges_per_thread, elements, 0)
    for vector in cutlass.range_constexpr(plan.vectors_per_thread):
        if vector * plan.threads_per_row < left:
            cute.autovec_copy(words[None, vector], target[None, vector])
    for slot in cutlass.range_constexpr(plan.edges_per_thread):
        column, present = thread_edge(row, tile, slot, plan)
        if present:
            matrix[row.index, column] = values[slot].to(matrix.element_type)
