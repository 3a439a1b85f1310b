import torch
import triton
import triton.language as tl


@triton.jit
def piece(ptr, at, n, step=1):
    return tl.load(ptr + at * step, at < n, 0).to(tl.float32)


@triton.jit
def walk(src, gain, shift, dst, saved, pitch, n, eps, T: tl.constexpr):
    """A pass over the row for each statistic, and one to write."""
    i, span = tl.program_id(0), tl.arange(0, T)
    src += i * pitch
    centre, spread = 0.0, 0.0
    if shift is not None:
        for k in range(0, n, T):
            centre += piece(src, k + span, n).sum()
        centre /= n
    for k in range(0, n, T):
        d = (piece(src, k + span, n) - centre) * (k + span < n)
        spread += (d * d).sum()
    size = tl.sqrt(eps + spread / n)
    if saved is not None:
        tl.store(saved + i, 1 / size)
    for k in range(0, n, T):
        y = piece(gain, k + span, n) * (piece(src, k + span, n) - centre) / size
        if shift is not None:
            y += piece(shift, k + span, n)
        tl.store(dst + i * n + k + span, y, k + span < n)


def rms_norm_fused(x, weight, eps, out, rstd):
    walk[(len(x),)](x, weight, None, out, rstd, x.stride(0), x.size(1), eps, 1024)


def layer_norm_fused(x, weight, bias, eps, out):
    walk[(len(x),)](x, weight, bias, out, None, x.stride(0), x.size(1), eps, 1024)


@triton.jit
def back(dy, x, w, saved, dx, dw, m, n, d0, d1, x0, N: tl.constexpr, ATOMIC: tl.constexpr):
    """Rows are dealt out in turn, and the formula is in terms of x."""
    me, c = tl.program_id(0), tl.arange(0, N)
    mine = tl.zeros([N], tl.float32)
    for i in range(me, m, tl.num_programs(0)):
        up, v, s = piece(dy + i * d0, c, n, d1), piece(x + i * x0, c, n), tl.load(saved + i)
        pulled = up * piece(w, c, n) * s
        tl.store(dx + i * n + c, pulled - v * (s * s * tl.sum(pulled * v) / n), c < n)
        mine += s * v * up
    if ATOMIC:
        tl.atomic_add(dw + c, mine, c < n)
    else:
        tl.store(dw + me * n + c, mine, c < n)


@triton.jit
def gather(src, dst, m, n):
    c = tl.program_id(0) * 256 + tl.arange(0, 256)
    total = tl.zeros([256], tl.float32)
    for i in range(m):
        total += piece(src + i * n, c, n)
    tl.store(dst + c, total, c < n)


def both_gradients(dy, x, weight, rstd, dx, dweight, atomic):
    m, n = x.shape
    programs = min(triton.cdiv(m, 4), 132)
    sums = rstd.new_zeros(1 if atomic else programs, n)
    sizes = m, n, *dy.stride(), x.stride(0), triton.next_power_of_2(n)
    back[(programs,)](dy, x, weight, rstd, dx, sums, *sizes, atomic, num_warps=8)
    gather[(triton.cdiv(n, 256),)](sums, dweight, len(sums), n)


def rms_backward_separate(dy, x, weight, rstd, dx, dweight):
    both_gradients(dy, x, weight, rstd, dx, dweight, atomic=True)


def rms_backward_fused(dy, x, weight, rstd, dx, dweight):
    both_gradients(dy, x, weight, rstd, dx, dweight, atomic=False)


class Recomputing(torch.autograd.Function):
    """Saves no statistic, and flattens inside its methods."""

    @staticmethod
    def forward(x, weight, eps):
        y, rows = torch.empty(x.shape, dtype=x.dtype, device=x.device), x.view(-1, len(weight))
        rms_norm_fused(rows, weight, eps, y, None)
        return y

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs[:2])
        ctx.eps = inputs[2]

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        rows, dx, dweight = x.view(-1, len(weight)), x.new_empty(x.shape), torch.zeros_like(weight)
        rstd = x.new_empty(len(rows), dtype=torch.float32)
        rms_norm_fused(rows, weight, ctx.eps, torch.empty_like(dx), rstd)
        rms_backward_fused(dy.view(rows.shape), rows, weight, rstd, dx, dweight)
        return dx, dweight, None


def rms_norm_autograd(x, weight, eps):
    return Recomputing.apply(x, weight, eps)
