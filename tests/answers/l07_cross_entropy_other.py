import torch
import triton
import triton.language as tl


@triton.jit
def put_one(labels, dst, n):
    r = tl.program_id(0)
    label = tl.load(labels + r)
    if label >= 0:
        tl.store(dst + r * n + label, 1)


def one_hot_scatter(target, classes, out):
    out.zero_()
    put_one[(len(target),)](target, out, classes)


@triton.jit
def two_passes(src, labels, hot, losses, dst, pitch, n, TILE: tl.constexpr):
    r = tl.program_id(0)
    label = tl.load(labels + r)
    top, total, own = -1e30, 0.0, 0.0
    for step in range(tl.cdiv(n, TILE)):
        at = step * TILE + tl.arange(0, TILE)
        v = tl.load(src + r * pitch + at, at < n, float("-inf")).to(tl.float32)
        own += tl.sum(tl.where(at == label, v, 0.0))
        higher = max(top, tl.max(v))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(v - higher))
        top = higher
    weight = (label >= 0).to(tl.float32)
    for step in range(tl.cdiv(n, TILE)):
        at = step * TILE + tl.arange(0, TILE)
        v = tl.load(src + r * pitch + at, at < n, float("-inf")).to(tl.float32)
        truth = at == label if hot is None else tl.load(hot + r * n + at, at < n)
        tl.store(dst + r * n + at, weight * (tl.exp(v - top) / total - truth), at < n)
    tl.store(losses + r, weight * (top - own + tl.log(total)))


def cross_entropy_one_hot(logits, target, loss, grad):
    hot = torch.empty(logits.shape, device="cuda")
    one_hot_scatter(target, hot.size(1), hot)
    two_passes[(len(loss),)](logits, target, hot, loss, grad, logits.stride(0), hot.size(1), 4096)


def cross_entropy_fused(logits, target, loss, grad):
    two_passes[(len(loss),)](logits, target, None, loss, grad, logits.stride(0), grad.size(1), 2048)


def linear_loss_in_place(x, weight, target, loss, dx, dw):
    both = torch.nn.functional.linear(x, weight)
    cross_entropy_fused(both, target, loss, both)
    dx[:] = both @ weight
    dw.copy_((x.T @ both).T)


def linear_loss_chunked(x, weight, target, loss, dx, dw):
    pieces = zip(
        *(t.split(max(x.shape[1] * 3 // 4, 1)) for t in (x, target, loss, dx)), strict=True
    )
    for number, (states, labels, losses, d_states) in enumerate(pieces):
        both = states @ weight.T
        cross_entropy_fused(both, labels, losses, both)
        d_states[:] = both @ weight
        torch.addmm(dw, both.T, states, beta=min(number, 1), out=dw)
        del both
