import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def product(a, b, c, m, n, inner, b_inner, b_col, factor, T: tl.constexpr):
    h = tl.program_id(2)
    i = tl.program_id(0) * T + tl.arange(0, T)[:, None]
    j = tl.program_id(1) * T + tl.arange(0, T)[None, :]
    total = tl.zeros([T, T], tl.float32)
    for at in range(0, inner, T):
        x = at + tl.arange(0, T)
        left = tl.load(a + (h * m + i) * inner + x[None, :], (i < m) & (x[None, :] < inner), 0.0)
        where = b + h * n * inner + x[:, None] * b_inner + j * b_col
        right = tl.load(where, (j < n) & (x[:, None] < inner), 0.0)
        total += tl.dot(left.to(right.dtype), right)
    tl.store(c + (h * m + i) * n + j, total * factor, (i < m) & (j < n))


@triton.jit
def softmax_in_place(s, n, causal, N: tl.constexpr):
    i = tl.program_id(0) * 8 + tl.arange(0, 8)[:, None]
    j = tl.arange(0, N)[None, :]
    at, inside = s + (tl.program_id(1) * n + i) * n + j, (i < n) & (j < n)
    x = tl.load(at, inside & ((j <= i) | (causal == 0)), -1e30)
    x = tl.exp(x - x.max(1, keep_dims=True))
    tl.store(at, x / x.sum(1, keep_dims=True), inside)


def attention_materialised(q, k, v, causal, out):
    h, n, d = q.shape
    s = q.new_empty((h, n, n), dtype=torch.float32)
    tiles = triton.cdiv(n, 64)
    product[(tiles, tiles, h)](q, k, s, n, n, d, 1, d, d**-0.5, 64)
    softmax_in_place[(triton.cdiv(n, 8), h)](s, n, 2 * causal, triton.next_power_of_2(n))
    product[(tiles, d // 64, h)](s, v, out, n, d, n, d, 1, 1.0, 64)


@triton.jit
def flash(q, k, v, out, k_steps, n, causal, D: tl.constexpr, M: tl.constexpr, SKIP: tl.constexpr):
    """Keeps the output normalised and one log-sum-exp, in place of a maximum and a sum."""
    h, first = tl.program_id(1), tl.program_id(0) * M
    i, c = first + tl.arange(0, M)[:, None], tl.arange(0, D)
    mine = tl.load(q + (h * n + i) * D + c[None, :], i < n, 0.0)
    factor = D**-0.5
    if k_steps is not None:
        step = (tl.max(tl.abs(mine.to(tl.float32))) + 1e-9) / 127
        mine, factor = libdevice.rint(mine / step).to(tl.int8), factor * step
    lse, result = tl.full([M, 1], -1e30, tl.float32), tl.zeros([M, D], tl.float32)
    for at in range(0, min(n, first + M + n * (causal == 0)) if SKIP else n, 64):
        j = at + tl.arange(0, 64)
        s = tl.dot(mine, tl.load(k + (h * n + j[None, :]) * D + c[:, None], j[None, :] < n, 0))
        s = s * factor
        if k_steps is not None:
            s *= tl.load(k_steps + h * tl.cdiv(n, 128) + at // 128)
        s += tl.where((j[None, :] < n) & ((j[None, :] <= i) | (causal == 0)), 0.0, -1e30)
        top = tl.maximum(lse, s.max(1, keep_dims=True))
        p, old = tl.exp(s - top), tl.exp(lse - top)
        total = old + p.sum(1, keep_dims=True)
        values = tl.load(v + (h * n + j[:, None]) * D + c[None, :], j[:, None] < n, 0.0)
        result = (result * old + tl.dot(p.to(values.dtype), values)) / total
        lse = top + tl.log(total)
    tl.store(out + (h * n + i) * D + c[None, :], result, i < n)


def launch(q, k, v, causal, out, skip, k_steps=None):
    h, n, d = q.shape
    flash[(triton.cdiv(n, 64), h)](q, k, v, out, k_steps, n, 16 * causal, d, 64, skip, num_stages=2)


def attention_online(q, k, v, causal, out):
    launch(q, k, v, causal, out, skip=False)


def attention_causal(q, k, v, causal, out):
    launch(q, k, v, causal, out, skip=True)


@triton.jit
def find_centres(k, centres, n, D: tl.constexpr):
    h, j, c = tl.program_id(0), tl.arange(0, 128)[:, None], tl.arange(0, D)
    tile = tl.load(k + (h * n + j) * D + c[None, :], j < n, 0.0).to(tl.float32)
    tl.store(centres + h * D + c, tile.sum(0) / tl.sum((j < n).to(tl.float32)))


@triton.jit
def round_groups(k, centres, codes, steps, n, D: tl.constexpr):
    h, group, c = tl.program_id(0), tl.program_id(1), tl.arange(0, D)[None, :]
    j = group * 128 + tl.arange(0, 128)[:, None]
    x = (tl.load(k + (h * n + j) * D + c, j < n, 0.0) - tl.load(centres + h * D + c)) * (j < n)
    peak = max(x.max(), -x.min(), 1e-12)
    x = x / peak * 127
    tl.store(codes + (h * n + j) * D + c, (x + tl.where(x < 0, -0.5, 0.5)).to(tl.int8), j < n)
    tl.store(steps + h * tl.num_programs(1) + group, peak / 127)


def quantise_keys(k, codes, steps):
    h, n, d = k.shape
    centres = k.new_empty((h, d), dtype=torch.float32)
    find_centres[(h,)](k, centres, n, d)
    round_groups[tuple(steps.shape)](k, centres, codes, steps, n, d, num_warps=8)


def attention_int8(q, k, v, causal, out):
    codes = k.new_empty(k.shape, dtype=torch.int8)
    steps = k.new_empty((len(k), triton.cdiv(k.shape[1], 128)), dtype=torch.float32)
    quantise_keys(k, codes, steps)
    launch(q, codes, v, causal, out, skip=True, k_steps=steps)
