import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

LOWEST = tl.constexpr(-1e30)
LOG2E = tl.constexpr(1.4426950408889634)


@triton.jit
def one_pass(src, dst, stats, pitch, n, PASS: tl.constexpr, TILE: tl.constexpr):
    r = tl.program_id(0)
    lanes = tl.full([TILE], LOWEST if PASS == 0 else 0.0, tl.float32)
    for step in range(tl.cdiv(n, TILE)):
        at = step * TILE + tl.arange(0, TILE)
        v = tl.where(at < n, tl.load(src + r * pitch + at, at < n).to(tl.float32), LOWEST)
        if PASS == 0:
            lanes = max(lanes, v)
        elif PASS == 1:
            lanes += libdevice.exp(v - tl.load(stats + 2 * r))
        else:
            top, total = tl.load(stats + 2 * r), tl.load(stats + 2 * r + 1)
            tl.store(dst + r * n + at, libdevice.exp(v - top) / total, at < n)
    if PASS < 2:
        tl.store(stats + 2 * r + PASS, lanes.max() if PASS == 0 else lanes.sum())


def softmax_three_pass(x, out):
    stats = torch.zeros((len(x), 2), device="cuda")
    for number in range(3):
        one_pass[(len(x),)](x, out, stats, x.stride(0), x.size(1), number, 1024)


@triton.autotune([triton.Config({"ROWS": 1}), triton.Config({"ROWS": 2}, num_warps=8)], key=["N"])
@triton.jit
def several_rows(src, dst, m, n, pitch, N: tl.constexpr, ROWS: tl.constexpr):
    r = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    c = tl.arange(0, N)[None, :]
    inside = (r < m) & (c < n)
    v = tl.load(src + r * pitch + c, inside, float("-inf")).to(tl.float32)
    v = tl.exp2((v - tl.max(v, 1, keep_dims=True)) * LOG2E)
    tl.store(dst + r * n + c, (v * (1 / tl.sum(v, 1)[:, None])).to(dst.dtype.element_ty), inside)


def softmax_fused(x, out):
    m, n = x.shape
    several_rows[lambda meta: (triton.cdiv(m, meta["ROWS"]),)](
        x, out, m, n, x.stride(0), N=triton.next_power_of_2(n)
    )


@triton.jit
def merge(top_a, total_a, top_b, total_b):
    top = tl.maximum(top_a, top_b)
    return top, total_a * tl.exp(top_a - top) + total_b * tl.exp(top_b - top)


@triton.jit
def pair_per_lane(src, begin, end, TILE: tl.constexpr):
    tops, totals = tl.full([TILE], LOWEST, tl.float32), tl.zeros([TILE], tl.float32)
    done = 0
    while begin + done < end:
        at = begin + done + tl.arange(0, TILE)
        v = tl.load(src + at, at < end, float("-inf")).to(tl.float32)
        tops, totals = merge(tops, totals, v, 1.0)
        done += TILE
    return tl.reduce((tops, totals), 0, merge)


@triton.jit
def finish(src, dst, begin, end, top, total, TILE: tl.constexpr):
    for base in tl.range(begin, end, TILE):
        at = base + tl.arange(0, TILE)
        tl.store(dst + at, tl.exp(tl.load(src + at, at < end) - top) / total, at < end)


@triton.jit
def whole_row(src, dst, pitch, n, LOG: tl.constexpr):
    r = tl.program_id(0).to(tl.int64)
    top, total = pair_per_lane(src + r * pitch, 0, n, 512)
    if LOG:
        tl.store(dst + r, tl.log(total) + top)
    else:
        finish(src + r * pitch, dst + r * n, 0, n, top, total, 2048)


def softmax_online(x, out):
    whole_row[(x.shape[0],)](x, out, x.stride(0), x.shape[1], False)


def logsumexp(x, out):
    whole_row[(x.shape[0],)](x, out, x.stride(0), x.shape[1], True)


@triton.jit
def part(src, dst, pairs, pitch, n, span, STEP: tl.constexpr, PARTS: tl.constexpr):
    r, p = tl.program_id(0), tl.program_id(1)
    begin, end = p * span, min(p * span + span, n)
    if STEP == 0:
        top, total = pair_per_lane(src + r * pitch, begin, end, 4096)
        tl.store(pairs + (r * PARTS + p) * 2, top)
        tl.store(pairs + (r * PARTS + p) * 2 + 1, total)
    else:
        slots = pairs + (r * PARTS + tl.arange(0, PARTS)) * 2
        top, total = tl.reduce((tl.load(slots), tl.load(slots + 1)), 0, merge)
        finish(src + r * pitch, dst + r * n, begin, end, top, total, 4096)


def softmax_split(x, out):
    m, n = x.shape
    sms = torch.cuda.get_device_properties(x.device).multi_processor_count
    parts = triton.next_power_of_2(max(1, min(sms // (2 * m), n // 4096)))
    pairs = x.new_empty((m, parts, 2), dtype=torch.float32)
    for step in (0, 1):
        part[(m, parts)](x, out, pairs, x.stride(0), n, triton.cdiv(n, parts), step, parts)
