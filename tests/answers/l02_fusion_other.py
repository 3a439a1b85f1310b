import torch
import triton
import triton.language as tl


@triton.jit
def flat_bias(src, bias, dst, total, n):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(dst + at, tl.load(src + at, at < total) + tl.load(bias + at % n), at < total)


def bias_add(x, bias, out):
    flat_bias[(triton.cdiv(x.numel(), 512),)](x, bias, out, x.numel(), len(bias))


@triton.jit
def patch(codes, zeros, steps, dst, m, n):
    r = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
    c = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
    inside = (r < m) & (c < n)
    whole = tl.load(codes + r * n + c, inside).to(tl.int32) - tl.load(zeros + r, r < m).to(tl.int32)
    tl.store(dst + r * n + c, whole * tl.load(steps + r, r < m), inside)


def dequantise_rows(q, zero, scale, out):
    m, n = q.shape
    patch[(triton.cdiv(m, 32), triton.cdiv(n, 64))](q, zero, scale, out, m, n)


@triton.jit
def logistic(v):
    small = tl.exp(-tl.abs(v))
    return tl.where(v >= 0, 1.0, small) / (1 + small)


@triton.jit
def step(first, second, dst, n, SILU: tl.constexpr, TIMES: tl.constexpr):
    at = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    v = tl.load(first + at, at < n, 0).to(tl.float32)
    if SILU:
        v *= logistic(v)
    if TIMES:
        v *= tl.load(second + at, at < n, 0)
    tl.store(dst + at, v.to(dst.dtype.element_ty), at < n)


def swiglu_pieces(a, b, out):
    grid, gate = (triton.cdiv(a.numel(), 2048),), torch.empty_like(a, dtype=torch.float32)
    step[grid](a, a, gate, a.numel(), True, False)
    step[grid](gate, b, out, a.numel(), False, True)


def swiglu_fused(a, b, out):
    step[(triton.cdiv(a.numel(), 2048),)](a, b, out, a.numel(), True, True)


@triton.jit
def both_gradients(dy, gate, up, d_gate, d_up, n):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    g, v = tl.load(dy + at, at < n), tl.load(gate + at, at < n).to(tl.float32)
    s = logistic(v)
    silu = v * s
    tl.store(d_up + at, silu * g, at < n)
    tl.store(d_gate + at, (silu + s * (1 - silu)) * g * tl.load(up + at, at < n), at < n)


def swiglu_backward(grad, a, b, grad_a, grad_b):
    both_gradients[(triton.cdiv(a.numel(), 256),)](grad, a, b, grad_a, grad_b, a.numel())
