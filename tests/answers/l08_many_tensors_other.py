import torch
import triton
import triton.language as tl


@triton.jit
def update(param, grad, moment, at, n, lr, b1, b2, wd, PARAM: tl.constexpr, MOMENT: tl.constexpr):
    g, m = tl.load(grad + at, at < n), tl.load(moment + at, at < n)
    if PARAM:
        c = g + b1 * (m - g)
        p = tl.load(param + at, at < n)
        way = (c > 0).to(tl.float32) - (c < 0).to(tl.float32)
        tl.store(param + at, p - lr * (way + wd * p), at < n)
    if MOMENT:
        tl.store(moment + at, g + b2 * (m - g), at < n)


@triton.jit
def one_tensor(param, grad, moment, n, lr, b1, b2, wd, PARAM: tl.constexpr, MOMENT: tl.constexpr):
    at = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    update(param, grad, moment, at, n, lr, b1, b2, wd, PARAM, MOMENT)


def each_tensor(params, grads, moments, *rest):
    for triple in zip(params, grads, moments, strict=True):
        if n := triple[0].numel():
            one_tensor[(triton.cdiv(n, 4096),)](*triple, n, *rest)


def lion_op_by_op(*arguments):
    each_tensor(*arguments, True, False)
    each_tensor(*arguments, False, True)


def lion_fused(*arguments):
    each_tensor(*arguments, True, True)


def pieces(lists, size):
    """A row for each program: where its piece starts in each list, and how much is left."""
    rows = [
        [t.data_ptr() + start * t.element_size() for t in group] + [group[0].numel() - start]
        for group in zip(*lists, strict=True)
        for start in range(0, group[0].numel(), size)
    ]
    return torch.tensor(rows, device="cuda")


@triton.jit
def one_piece(table, lr, b1, b2, wd, SIZE: tl.constexpr):
    row = table + 4 * tl.program_id(0)
    kind: tl.constexpr = tl.pointer_type(tl.float32)
    p, g, m = tl.load(row).to(kind), tl.load(row + 1).to(kind), tl.load(row + 2).to(kind)
    update(p, g, m, tl.arange(0, SIZE), tl.load(row + 3), lr, b1, b2, wd, True, True)


def lion_balanced(params, grads, moments, *settings):
    table = pieces([params, grads, moments], 4096)
    one_piece[(len(table),)](table, *settings, 4096)


def lion_pointer_table(*arguments):
    lion_balanced(*arguments)


@triton.jit
def add_squares(table, like, total):
    row, at = table + 2 * tl.program_id(0), tl.arange(0, 16384)
    v = tl.load(tl.load(row).to(like.dtype) + at, at < tl.load(row + 1), 0).to(tl.float32)
    tl.atomic_add(total, tl.sum(v * v))


@triton.jit
def root(total, out):
    tl.store(out, tl.sqrt(tl.load(total)))


def total_grad_norm(grads, out):
    table, total = pieces([grads], 16384), torch.zeros_like(out)
    add_squares[(len(table),)](table, grads[0], total)
    root[(1,)](total, out)
