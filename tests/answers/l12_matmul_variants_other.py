import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

T = tl.constexpr(64)


@triton.jit
def multiply(A, ai, ap, B, bp, bj, i, j, m, n, k):
    acc = tl.zeros([i.shape[0], j.shape[0]], tl.float32)
    for step in range(tl.cdiv(k, 32)):
        p = step * 32 + tl.arange(0, 32)
        left = tl.load(A + i[:, None] * ai + p * ap, (i < m)[:, None] & (p < k), 0)
        acc += tl.dot(left, tl.load(B + p[:, None] * bp + j * bj, (p < k)[:, None] & (j < n), 0))
    return acc


@triton.jit
def layer(A, ai, ap, B, bp, bj, extra, Z, C, m, n, k, MODE: tl.constexpr, BACK: tl.constexpr):
    i, j = tl.program_id(0) * T + tl.arange(0, T), tl.program_id(1) * T + tl.arange(0, T)
    at, ok = i[:, None] * n + j, (i < m)[:, None] & (j < n)
    acc = multiply(A, ai, ap, B, bp, bj, i, j, m, n, k)
    if BACK:
        z = tl.load(Z + at, ok, 0).to(tl.float32)
    else:
        z = acc if extra is None else acc + tl.load(extra + j, j < n)
        if Z is not None:
            tl.store(Z + at, z, ok)
    if MODE == "gelu":
        t = libdevice.tanh(0.7978845608 * z * (1 + 0.044715 * z * z))
        value = 0.5 * z * (1 + t)
        rate = 0.5 * (1 + t) + 0.5 * z * (1 - t * t) * (0.7978845608 + 0.1070322243 * z * z)
    else:
        rate = tl.where(z <= 0, 0.01 if MODE == "leaky_relu" else 1.0, 1.0)
        value = z * rate
    result = (acc * rate if BACK else value).to(C.dtype.element_ty)
    tl.store(C + at, result, ok)
    if BACK:
        tl.atomic_add(extra + j, result.to(tl.float32).sum(0), j < n)


def launch(a, b, out=None, extra=None, z=None, mode=None, back=False):
    out = a.new_empty(len(a), b.shape[1]) if out is None else out
    m, n = out.shape
    layer[(triton.cdiv(m, 64), triton.cdiv(n, 64))](
        a, *a.stride(), b, *b.stride(), extra, z, out, m, n, len(b), mode, back
    )
    return out


def matmul_epilogue(a, b, bias, out, activation):
    launch(a, b, out, bias, mode=activation)


def matmul_epilogue_backward(a, b, z, dz, dbias, activation):
    launch(a, b, dz, dbias.fill_(0), z, activation, back=True)


class TwoLayers(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, up, bias, down):
        before = x.new_empty(len(x), len(down), dtype=torch.float32)
        after = launch(x, up, None, bias, before, "gelu")
        ctx.save_for_backward(x, up, bias, down, before, after)
        return launch(after, down)

    @staticmethod
    def backward(ctx, grad):
        x, up, bias, down, before, after = ctx.saved_tensors
        of_bias = torch.zeros_like(bias)
        inner = launch(grad, down.t(), None, of_bias, before, "gelu", back=True)
        return launch(inner, up.t()), launch(inner.t(), x).t(), of_bias, launch(after.t(), grad)


def fused_mlp(x, w1, bias, w2):
    return TwoLayers.apply(x, w1, bias, w2)


@triton.jit
def wrapped_diagonals(A, ai, ap, C, m, k):
    side = tl.cdiv(m, T)
    first, distance = tl.program_id(0) % side, tl.program_id(0) // side
    i, j = first * T + tl.arange(0, T), (first + distance) % side * T + tl.arange(0, T)
    acc = multiply(A, ai, ap, A, ap, ai, i, j, m, m, k)
    tl.store(C + i[:, None] * m + j, acc, (i < m)[:, None] & (j < m))
    tl.store(C + j[:, None] * m + i, tl.trans(acc), (j < m)[:, None] & (i < m))


def gram_symmetric(a, out):
    side = triton.cdiv(len(a), 64)
    wrapped_diagonals[(side * (side + 1) // 2,)](a, *a.stride(), out, *a.shape)


@triton.jit
def every_group_in_turn(A, ai, ap, B, bg, bp, bj, ends, C, groups, n, k):
    j = tl.program_id(1) * T + tl.arange(0, T)
    start = 0
    for group in range(groups):
        end = tl.load(ends + group)
        for first in range(start + tl.program_id(0) * T, end, tl.num_programs(0) * T):
            i = first + tl.arange(0, T)
            acc = multiply(A, ai, ap, B + group * bg, bp, bj, i, j, end, n, k)
            tl.store(C + i[:, None] * n + j, acc, (i < end)[:, None] & (j < n))
        start = end


def grouped_matmul(a, w, offsets, out):
    b = w.mT
    groups, k, n = b.shape
    grid = (min(triton.cdiv(len(a), 64), 16), triton.cdiv(n, 64))
    every_group_in_turn[grid](a, *a.stride(), b, *b.stride(), offsets, out, groups, n, k)
