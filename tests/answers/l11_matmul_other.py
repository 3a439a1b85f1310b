import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def dot_products(A, B, C, n, k, WIDTH: tl.constexpr):
    i, j = tl.program_id(1), tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    partial = tl.zeros([WIDTH, 16], tl.float32)
    for step in range(tl.cdiv(k, 16)):
        p = step * 16 + tl.arange(0, 16)
        left = tl.load(A + i * k + p, p < k, 0.0)
        right = tl.load(B + j[:, None] + p * n, (j < n)[:, None] & (p < k), 0.0)
        partial += right.to(tl.float32) * left.to(tl.float32)
    tl.store(C + i * n + j, partial.sum(1), j < n)


def matmul_naive(a, b, out):
    m, n = out.shape
    dot_products[(triton.cdiv(n, 64), m)](a, b, out, n, a.shape[1], 64)


@triton.jit
def block(A, B, C, m, n, k, i0, j0, H: tl.constexpr, W: tl.constexpr, D: tl.constexpr):
    """Rows and columns past the edge wrap around, so only K needs a mask."""
    i, j, p = i0 + tl.arange(0, H), j0 + tl.arange(0, W), tl.arange(0, D)
    A += (i % m)[:, None] * k + p
    B += p[:, None] * n + j % n
    acc = tl.zeros([H, W], tl.float32)
    for done in range(0, k, D):
        acc += tl.dot(tl.load(A, (p < k - done)[None], 0), tl.load(B, (p < k - done)[:, None], 0))
        A += D
        B += D * n
    tl.store(C + i[:, None] * n + j, acc.to(C.dtype.element_ty), (i < m)[:, None] & (j < n))


@triton.jit
def plain(A, B, C, m, n, k, H: tl.constexpr, W: tl.constexpr, D: tl.constexpr):
    block(A, B, C, m, n, k, tl.program_id(0) * H, tl.program_id(1) * W, H, W, D)


def matmul_tiled(a, b, out):
    m, n = out.shape
    plain[(triton.cdiv(m, 16), triton.cdiv(n, 16))](a, b, out, m, n, a.shape[1], 16, 16, 16)


@triton.jit
def in_columns_of_four(A, B, C, m, n, k, T: tl.constexpr):
    j0 = (tl.program_id(2) * 4 + tl.program_id(0)) * T
    if j0 < n:
        block(A, B, C, m, n, k, tl.program_id(1) * T, j0, T, T, 32)


def matmul_l2_order(a, b, out, tile=64):
    m, n = out.shape
    grid = (4, triton.cdiv(m, tile), triton.cdiv(n, 4 * tile))
    in_columns_of_four[grid](a, b, out, m, n, a.shape[1], tile)


@triton.autotune(
    [triton.Config({"H": h, "W": w}) for h, w in [(64, 64), (128, 32), (32, 128)]], key=["m", "n"]
)
@triton.jit
def chosen(A, B, C, m, n, k, H: tl.constexpr, W: tl.constexpr):
    block(A, B, C, m, n, k, tl.program_id(0) * H, tl.program_id(1) * W, H, W, 32)


def matmul_autotuned(a, b, out):
    m, n = out.shape
    chosen[lambda c: (triton.cdiv(m, c["H"]), triton.cdiv(n, c["W"]))](a, b, out, m, n, a.shape[1])


@triton.jit
def in_runs(A, B, C, m, n, k, T: tl.constexpr):
    across = tl.cdiv(n, T)
    share = tl.cdiv(tl.cdiv(m, T) * across, tl.num_programs(0))
    at = tl.program_id(0) * share
    end = min(at + share, tl.cdiv(m, T) * across)
    while at < end:
        block(A, B, C, m, n, k, at // across * T, at % across * T, T, T, 32)
        at += 1


def matmul_persistent(a, b, out):
    sms = torch.cuda.get_device_properties("cuda").multi_processor_count
    in_runs[(sms,)](a, b, out, *out.shape, a.shape[1], 64)


@triton.jit
def described(A, B, C, steps):
    i0, j0 = 64 * tl.program_id(0), 64 * tl.program_id(1)
    acc = tl.zeros([64, 64], tl.float32)
    for step in range(steps):
        acc += tl.dot(
            tl.load_tensor_descriptor(A, [i0, 64 * step]),
            tl.load_tensor_descriptor(B, [64 * step, j0]),
        )
    tl.store_tensor_descriptor(C, [i0, j0], acc.to(C.dtype))


def matmul_descriptors(a, b, out):
    tiles = [TensorDescriptor(x, list(x.shape), list(x.stride()), [64, 64]) for x in (a, b, out)]
    described[tuple(triton.cdiv(side, 64) for side in out.shape)](*tiles, triton.cdiv(len(b), 64))
