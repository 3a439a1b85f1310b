import math

import cutlass
from cutlass import cute
from cutlass.memory import SmemAllocator


@cute.kernel
def two_each(x, out):
    for half in cutlass.range_constexpr(2):
        col = cute.arch.block_idx()[1] * 128 + half * 64 + cute.arch.thread_idx()[0]
        if x.shape[1] > col:
            out[cute.arch.block_idx()[0], col] = x[cute.arch.block_idx()[0], col]


@cute.jit
def copy_scalar(x, out):
    two_each(x, out).launch(grid=[x.shape[0], (x.shape[1] + 127) // 128], block=[64])


def tv_vectors(height, width, vector):
    threads = cute.make_ordered_layout((height, width // vector), order=(1, 0))
    return cute.make_layout_tv(threads, cute.make_layout((1, vector)))[1]


def tv_accumulator(width):
    threads = cute.make_layout((2, 2, 8), stride=(32, 64, 1))
    values = cute.make_layout(((2, 2), width // 8), stride=((16, 8), 16 * 8))
    return cute.make_layout((threads.shape, values.shape), stride=(threads.stride, values.stride))


@cute.jit
def my_vector(tensor, vector: cutlass.Constexpr):
    """Of a block's 4 rows of 16 vectors."""
    across, down, _ = cute.arch.block_idx()
    tile = cute.local_tile(tensor, (4, 16 * vector), (down, across))
    deal = cute.make_layout(((16, 4), vector), stride=((4 * vector, 1), 4))
    return cute.composition(tile, deal)[cute.arch.thread_idx()[0], None]


@cute.kernel
def by_composition(x, out, vector: cutlass.Constexpr):
    my_vector(out, vector).store(my_vector(x, vector).load())


@cute.jit
def copy_tiled(x, out):
    vector = 128 // x.element_type.width
    grid = [x.shape[1] // (16 * vector), x.shape[0] // 4]
    by_composition(x, out, vector).launch(grid=grid, block=[64])


@cute.kernel
def by_arithmetic(x, out, vector: cutlass.Constexpr):
    across, down, _ = cute.arch.block_idx()
    thread = cute.arch.thread_idx()[0]
    if 4 * down + thread // 16 < out.shape[0]:  # noqa: SIM102
        if (16 * across + thread % 16 + 1) * vector <= out.shape[1]:
            my_vector(out, vector).store(my_vector(x, vector).load())


@cute.jit
def copy_predicated(x, out):
    vector = math.gcd(x.shape[1], 128 // x.element_type.width)
    grid = [cute.ceil_div(x.shape[1], 16 * vector), cute.ceil_div(x.shape[0], 4)]
    by_arithmetic(x, out, vector).launch(grid=grid, block=[64])


def turn_on_the_way_in(me, x, out, words, word):
    across = x.shape[1] // 32
    top, left = me.block // across * 32, me.block % across * 32
    flat = me.shared("flat", words)
    mine = range(8 * me.warp, 8 * me.warp + 8)
    for n in mine:
        flat[word(me.lane, n)] = x[top + n, left + me.lane]
    me.barrier()
    for n in mine:
        out[left + n, top + me.lane] = flat[word(n, me.lane)]


def model_transpose(me, x, out):
    turn_on_the_way_in(me, x, out, 1024, lambda a, b: 32 * a + b)


def model_transpose_padded(me, x, out):
    turn_on_the_way_in(me, x, out, 1055, lambda a, b: 33 * a + b)


def model_transpose_swizzled(me, x, out):
    turn_on_the_way_in(me, x, out, 1024, lambda a, b: 32 * a + (a + b) % 32)


def swizzle_offset(offset, bits, base, shift):
    for bit in range(base, base + bits):
        if offset >> (bit + shift) & 1:
            offset ^= 2**bit
    return offset


def swizzle_for_vectors(side, vector):
    return [round(math.log2(n)) for n in (side / vector, vector, side)]


@cute.kernel
def by_index(x, out, swizzled: cutlass.Constexpr):
    lane, warp, _ = cute.arch.thread_idx()
    top, left = cute.arch.block_idx()[0] * 32, cute.arch.block_idx()[1] * 32
    tile = SmemAllocator().allocate_tensor(x.element_type, cute.make_layout((32, 32)))
    for row in range(warp, 32, 8):
        tile[lane ^ row * swizzled, row] = x[top + row, left + lane]
    cute.arch.barrier()
    for col in range(warp, 32, 8):
        out[left + col, top + lane] = tile[col ^ lane * swizzled, lane]


@cute.jit
def transpose_shared(x, out):
    by_index(x, out, 0).launch(grid=[x.shape[0] // 32, x.shape[1] // 32], block=[32, 8], smem=4096)


@cute.jit
def transpose_swizzled(x, out):
    by_index(x, out, 1).launch(grid=[x.shape[0] // 32, x.shape[1] // 32], block=[32, 8], smem=4096)


@cute.kernel
def a_vector_each(x, out, n: cutlass.Constexpr):
    part, line, _ = cute.arch.thread_idx()
    j, i, _ = cute.arch.block_idx()
    memory = cute.arch.alloc_smem(x.element_type, 64 * n * n, 16)
    tile = cute.make_tensor(memory, cute.make_layout((n, 8, 8 * n)))
    source = cute.zipped_divide(x, (1, n))[(0, None), (8 * n * i + line, 8 * j + part)]
    tile[None, part ^ line // n, line].store(source.load())
    cute.arch.sync_threads()
    held = cute.make_rmem_tensor(n, x.element_type)
    for value in cutlass.range_constexpr(n):
        held[value] = tile[line % n, line // n ^ part, n * part + value]
    cute.zipped_divide(out, (1, n))[(0, None), (8 * n * j + line, 8 * i + part)].store(held.load())


@cute.jit
def transpose_vectorised(x, out):
    n = 128 // x.element_type.width
    grid = [x.shape[1] // (8 * n), x.shape[0] // (8 * n)]
    a_vector_each(x, out, n).launch(grid=grid, block=[8, 8 * n])
