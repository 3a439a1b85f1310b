import torch
import triton
import triton.language as tl


@triton.jit
def next_below(x, values, indices, pitch, n, k, N: tl.constexpr):
    """Strikes nothing out: each round looks below the last winner, and ties go to the right."""
    r, c = tl.program_id(0), tl.arange(0, N)
    v = tl.load(x + r * pitch + c, c < n).to(tl.float32)
    top, at = float("inf"), N
    for j in range(k):
        left = (c < n) & ((v < top) | ((v == top) & (c < at)))
        top = tl.max(tl.where(left, v, float("-inf")))
        at = tl.max(tl.where(left & (v == top), c, -1))
        tl.store(values + r * k + j, top)
        tl.store(indices + r * k + j, at)


def topk_argmax(x, k, values, indices):
    m, n = x.shape
    next_below[(m,)](x, values, indices, x.stride(0), n, k, triton.next_power_of_2(n))


@triton.jit
def keyed(x, c, n):
    """Sign and magnitude to an offset from the middle. Both zeros land on it."""
    b = tl.load(x + c, c < n).to(tl.float32).to(tl.int32, bitcast=True)
    size = (b & 0x7FFFFFFF).to(tl.int64)
    return tl.where(c < n, (tl.where(b < 0, -size, size) + 0x7FFFFFFF) * 0x800000 + c, 0)


@triton.jit
def all_keys(x, keys, n):
    c = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    tl.store(keys + c, keyed(x, c, n), c < n)


def topk_keys(x, keys):
    all_keys[(triton.cdiv(x.numel(), 4096),)](x, keys, x.numel())


@triton.jit
def emit(keys, x, values, indices, k):
    j, c = tl.arange(0, keys.shape[0]), keys % 0x800000
    tl.store(indices + tl.program_id(0) * k + j, c, j < k)
    tl.store(values + tl.program_id(0) * k + j, tl.load(x + c, j < k), j < k)


@triton.jit
def built_in(x, values, indices, pitch, n, k, N: tl.constexpr, K: tl.constexpr):
    x += tl.program_id(0) * pitch
    emit(tl.topk(keyed(x, tl.arange(0, N), n), K), x, values, indices, k)


def topk_bitonic(x, k, values, indices):
    m, n = x.shape
    sizes = (triton.next_power_of_2(max(size, 2)) for size in (n, k))
    built_in[(m,)](x, values, indices, x.stride(0), n, k, *sizes)


@triton.jit
def from_the_back(keys, bar, kept, count, n, room):
    end = room + tl.zeros([], tl.int32)
    for tile in range(tl.cdiv(n, 512) - 1, -1, -1):
        c = tile * 512 + tl.arange(0, 512)
        v = tl.load(keys + c, c < n)
        ones = tl.where((c < n) & (v >= bar), 1, 0)
        tl.store(kept + end - tl.cumsum(ones, 0, reverse=True), v, ones == 1)
        end -= tl.sum(ones)
    tl.store(count, room - end)


def compact_keys(keys, bar, kept, count):
    from_the_back[(1,)](keys, bar, kept, count, keys.numel(), kept.numel())


@triton.jit
def exactly_k(x, best, pitch, n, k):
    """A byte at a time, all the way to the k-th key."""
    x += tl.program_id(0) * pitch
    kth, wanted, bins = tl.zeros([], tl.int64), k + tl.zeros([], tl.int32), tl.arange(0, 256)
    for low in range(48, -1, -8):
        seen = tl.zeros([256], tl.int32)
        for base in range(0, n, 4096):
            c = base + tl.arange(0, 4096)
            byte = (keyed(x, c, n) - kth) >> low
            seen += tl.histogram(byte.to(tl.int32) & 255, 256, (c < n) & (byte >= 0) & (byte < 256))
        higher = tl.sum(seen) - tl.cumsum(seen, 0)
        pick = tl.sum((higher >= wanted).to(tl.int32))
        wanted -= tl.sum(tl.where(bins == pick, higher, 0))
        kth += pick.to(tl.int64) << low
    best += tl.program_id(0) * k
    for base in range(0, n, 4096):
        keys = keyed(x, base + tl.arange(0, 4096), n)
        ones = (keys >= kth).to(tl.int32)
        tl.store(best + tl.cumsum(ones, 0) - ones, keys, keys >= kth)
        best += tl.sum(ones)


@triton.jit
def in_order(x, best, values, indices, pitch, k, K: tl.constexpr):
    j = tl.arange(0, K)
    keys = tl.sort(tl.load(best + tl.program_id(0) * k + j, j < k, 0), descending=True)
    emit(keys, x + tl.program_id(0) * pitch, values, indices, k)


def topk_radix(x, k, values, indices):
    m, n = x.shape
    best = torch.empty_like(indices)
    exactly_k[(m,)](x, best, x.stride(0), n, k)
    in_order[(m,)](x, best, values, indices, x.stride(0), k, triton.next_power_of_2(k + 1))
