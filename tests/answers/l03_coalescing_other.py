import triton
import triton.language as tl


@triton.jit
def flat_copy(src, dst, total, n, down, across):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(dst + at, tl.load(src + at // n * down + at % n * across, at < total), at < total)


def copy_view(x, out):
    flat_copy[(triton.cdiv(x.numel(), 256),)](x, out, x.numel(), x.shape[1], *x.stride())


def transpose_naive(x, out):
    copy_view(x.T, out)


@triton.jit
def swap_strides(src, dst, m, n, M: tl.constexpr, N: tl.constexpr):
    across = tl.cdiv(n, N)
    r = tl.program_id(0) // across * M + tl.arange(0, M)[:, None]
    c = tl.program_id(0) % across * N + tl.arange(0, N)[None, :]
    inside = (r < m) & (c < n)
    tl.store(dst + c * m + r, tl.load(src + r * n + c, inside), inside)


def transpose_tiled(x, out):
    m, n = x.shape
    swap_strides[(triton.cdiv(m, 16) * triton.cdiv(n, 32),)](x, out, m, n, 16, 32)


@triton.jit
def taps(index, size):
    """The two source pixels around an output's centre, and the weight of the second."""
    centre = tl.maximum((index + 0.5) / 2 - 0.5, 0.0)
    first = centre.to(tl.int32)
    return first, tl.minimum(first + 1, size - 1), centre - first


@triton.jit
def by_coordinates(src, dst, total, h, w):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    live = at < total
    y0, y1, fy = taps(at // (2 * w) % (2 * h), h)
    x0, x1, fx = taps(at % (2 * w), w)
    src += at // (4 * h * w) * h * w
    top = tl.load(src + y0 * w + x0, live) * (1 - fx) + tl.load(src + y0 * w + x1, live) * fx
    low = tl.load(src + y1 * w + x0, live) * (1 - fx) + tl.load(src + y1 * w + x1, live) * fx
    tl.store(dst + at, top + (low - top) * fy, live)


def resize2x_gather(x, out):
    by_coordinates[(triton.cdiv(out.numel(), 1024),)](x, out, out.numel(), *x.shape[2:])


@triton.jit
def column_halves(pixel, up, down, live):
    middle = 3 * tl.load(pixel, live).to(tl.float32)
    return middle + tl.load(pixel - up, live), middle + tl.load(pixel + down, live)


@triton.jit
def columns_first(src, dst, total, h, w, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    live, y, x = at < total, at // w % h, at % w
    up, down = tl.where(y > 0, w, 0), tl.where(y < h - 1, w, 0)
    west = column_halves(src + at - tl.where(x > 0, 1, 0), up, down, live)
    own = column_halves(src + at, up, down, live)
    east = column_halves(src + at + tl.where(x < w - 1, 1, 0), up, down, live)
    pairs = (at // w * 4 * w + 2 * x)[:, None] + tl.arange(0, 2)[None, :]
    for half in tl.static_range(2):
        both = tl.join(3 * own[half] + west[half], 3 * own[half] + east[half])
        tl.store(dst + pairs + half * 2 * w, both / 16, live[:, None])


def resize2x_interleaved(x, out):
    columns_first[(triton.cdiv(x.numel(), 256),)](x, out, x.numel(), *x.shape[2:], 256)
