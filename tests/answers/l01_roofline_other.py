import numpy as np
import triton
import triton.language as tl


def matmul_cost(m, k, n, itemsize):
    sizes = np.array([m * k, k * n, m * n])
    return [float(m * n * (k + k)), sizes.sum() * itemsize]


def time_floor(flops, nbytes, peak, bandwidth):
    return flops / min(peak, bandwidth * flops / nbytes)


@triton.jit
def one(a, b, c):
    at = tl.num_programs(0) - 1 - tl.program_id(axis=0)
    left = tl.load(a + at).to(tl.float32)
    tl.store(c + at, left + tl.load(b + at))


def add_scalar(a, b, c):
    assert a.is_cuda
    one[lambda meta: (len(a),)](a, b, c)


@triton.autotune([triton.Config({"TILE": 2**p}) for p in (7, 9, 11)], key=[])
@triton.jit
def strided_loop(a, b, c, size, TILE: tl.constexpr):
    for tile in tl.range(tl.program_id(0), tl.cdiv(size, TILE), tl.num_programs(0)):
        at = tile.to(tl.int64) * TILE + tl.arange(0, TILE)
        tl.store(c + at, tl.load(a + at, at < size) + tl.load(b + at, at < size), at < size)


def add(x, y, out):
    strided_loop[lambda meta: (min(triton.cdiv(len(x), meta["TILE"]), 5),)](x, y, out, len(x))


def time_kernel(gpu, kernel, repeats):
    for _ in range(3):
        kernel()
    gpu.synchronize()
    pairs = [(gpu.event(), gpu.event()) for _ in range(repeats)]
    for before, after in pairs:
        gpu.flush_l2()
        gpu.hold()
        before.record()
        kernel()
        after.record()
    gpu.synchronize()
    return 1e3 * np.median([before.elapsed_time(after) for before, after in pairs])
