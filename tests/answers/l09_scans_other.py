import torch
import triton
import triton.language as tl


def scan_in_rounds(items, combine):
    """Up a tree and down again: fewer calls, in twice the rounds."""
    if len(items) == 1:
        return items
    pairs = [combine(a, b) for a, b in zip(items[::2], items[1::2], strict=False)]
    odd = scan_in_rounds(pairs, combine)
    return [
        odd[i // 2] if i % 2 else combine(odd[i // 2 - 1], item) if i else item
        for i, item in enumerate(items)
    ]


@triton.jit
def flat_walk(x, g, out, total, n, d, TILE: tl.constexpr):
    which = tl.program_id(0) * TILE + tl.arange(0, TILE)
    at, ok = which // d * n * d + which % d, which < total
    h = tl.zeros([TILE], tl.float32)
    for _ in range(n):
        h = tl.fma(h, tl.exp(tl.load(g + at, ok).to(tl.float32)), tl.load(x + at, ok).to(h.dtype))
        tl.store(out + at, h, ok)
        at += d


def hgrn_recurrent(x, g, out):
    b, n, d = x.shape
    flat_walk[(triton.cdiv(b * d, 128),)](x, g, out, b * d, n, d, 128)


@triton.jit
def in_logs(value_a, gate_a, value_b, gate_b):
    return value_b + tl.exp(gate_b) * value_a, gate_a + gate_b


@triton.jit
def sideways(x, g, out, parts, n, d, span, MODE: tl.constexpr, T: tl.constexpr):
    """Time is the tile's second axis. Mode 0 summarises, 1 resumes, and 2 starts from nothing."""
    part, b = tl.program_id(0), tl.program_id(2)
    c = tl.program_id(1) * 16 + tl.arange(0, 16)[:, None]
    mine = parts + ((b * d + c) * tl.num_programs(0)) * 2
    h, gate = tl.zeros([16, 1], tl.float32), tl.zeros([16, 1], tl.float32)
    if MODE == 1:
        for p in range(part):
            h = h * tl.exp(tl.load(mine + 2 * p + 1, c < d)) + tl.load(mine + 2 * p, c < d)
    for base in range(part * span, min(n, part * span + span), T):
        t = base + tl.arange(0, T)[None, :]
        at, ok = (b * n + t) * d + c, (t < n) & (c < d)
        v, w = tl.load(x + at, ok, 0).to(tl.float32), tl.load(g + at, ok, 0).to(tl.float32)
        gate += tl.sum(w, 1, keep_dims=True)
        v, _w = tl.associative_scan((tl.where(t == base, v + h * tl.exp(w), v), w), 1, in_logs)
        h = tl.sum(tl.where(t == base + T - 1, v, 0), 1, keep_dims=True)
        if MODE != 0:
            tl.store(out + at, v, ok)
    if MODE == 0:
        tl.store(mine + 2 * part, h, c < d)
        tl.store(mine + 2 * part + 1, gate, c < d)


def hgrn_scan(x, g, out):
    b, n, d = x.shape
    sideways[(1, triton.cdiv(d, 16), b)](x, g, out, out, n, d, n, 2, 16)


def hgrn_chunked(x, g, out):
    b, n, d = x.shape
    span = 64 * triton.cdiv(n, 64 * 16)
    parts = x.new_empty((b, d, triton.cdiv(n, span), 2), dtype=torch.float32)
    for mode in (0, 1):
        sideways[(parts.shape[2], triton.cdiv(d, 16), b)](x, g, out, parts, n, d, span, mode, 64)


@triton.jit
def in_reverse(g, h, dh, dx, dg, n, d, T: tl.constexpr):
    b, c = tl.program_id(0), tl.program_id(1) * 16 + tl.arange(0, 16)[None, :]
    carry = tl.zeros([1, 16], tl.float32)
    for tile in range(tl.cdiv(n, T) - 1, -1, -1):
        t = tile * T + tl.arange(0, T)[:, None]
        at, ok = (b * n + t) * d + c, (t < n) & (c < d)
        v = tl.load(dh + at, ok, 0).to(tl.float32)
        w = tl.load(g + at + d, ok & (t + 1 < n), 0).to(tl.float32)
        v, w = tl.associative_scan((v, w), 0, in_logs, reverse=True)
        v += tl.exp(w) * carry
        carry = tl.sum(tl.where(t == tile * T, v, 0), 0, keep_dims=True)
        kept = tl.exp(tl.load(g + at, ok).to(tl.float32)) * tl.load(h + at - d, ok & (t > 0), 0)
        tl.store(dx + at, v, ok)
        tl.store(dg + at, v * kept, ok)


def hgrn_backward(g, h, dh, dx, dg):
    b, n, d = g.shape
    in_reverse[(b, triton.cdiv(d, 16))](g, h, dh, dx, dg, n, d, 64)
