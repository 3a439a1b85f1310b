import itertools
import math

import numpy as np
from cutlass import cute


def offset_at(modes, index):
    sizes, strides = zip(*modes, strict=True)
    return np.dot(np.unravel_index(index, sizes, order="F"), strides)


def split_heads(heads, tokens, dim):
    packed = cute.make_ordered_layout((heads, tokens, dim, 3), order=(1, 3, 0, 2))
    return cute.select(packed, [0, 1, 2])


@cute.jit
def shared_heads(group, kv_heads, tokens, dim):
    stored = cute.make_layout((dim, kv_heads, tokens))
    shape = (group, 1, kv_heads), (tokens,), dim
    return cute.make_layout(shape, stride=((0, 7, stored.stride[1]), (dim * kv_heads,), 1))


def every_offset(modes):
    steps = [[n * stride for n in range(size)] for size, stride in reversed(modes)]
    return [sum(parts) for parts in itertools.product(*steps)]


def fit_layout(offsets):
    if len(offsets) == 1:
        return ()
    for size in range(len(offsets), 1, -1):
        if len(offsets) % size == 0 and (rest := fit_layout(offsets[::size])) is not None:
            modes = ([size, offsets[1]], *rest)
            if every_offset(modes) == offsets:
                return modes
    return None


def merge_modes(modes):
    return fit_layout(every_offset(modes)) or [(1, 0)]


def widest_load(modes, itemsize):
    first, *rest = merge_modes(modes)
    return math.gcd(16 // itemsize, first[0], *(m[1] for m in rest)) if first[1] == 1 else 1


@cute.jit
def deal_row(row, threads, width):
    turns = cute.size(row) // threads // width
    return cute.composition(
        row, cute.make_ordered_layout((threads, (width, turns)), order=(1, (0, 2)))
    )


def fill_gaps(modes, total):
    modes = sorted(modes, key=lambda mode: mode[::-1])
    ends, starts = [1, *map(math.prod, modes)], [*(stride for _, stride in modes), total]
    return [(start // end, end) for start, end in zip(starts, ends, strict=True) if start > end]


@cute.jit
def rotary_pairs(row, dim):
    shape = 2, (dim // 2, cute.size(row) // dim)
    return cute.composition(row, cute.make_layout(shape, stride=(dim // 2, (1, dim))))


def banded_corners(matrix, tile, band):
    down, across = cute.ceil_div(matrix.shape, tile)
    row, column = tile[0] * matrix.stride[0], tile[1] * matrix.stride[1]
    return cute.make_layout(((band, across), down // band), stride=((row, column), band * row))


@cute.jit
def blocked_buffer(block, rows, columns, stages):
    return cute.tile_to_shape(block, (rows, columns, stages), order=(1, 0, 2))
