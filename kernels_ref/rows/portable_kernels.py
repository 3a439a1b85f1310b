"""The row ops in Triton. A program reads its row two or three times.

A kernel takes its op's output, inputs and extras. Every tensor among them arrives as a view:
(pointer, row stride, column stride), where a vector is a matrix with a row stride of 0.
"""

import triton
import triton.language as tl

from kernels_ref.rows import softmax

LOWEST = tl.constexpr(softmax.LOWEST)


@triton.jit
def at(view: tl.tuple, row: tl.tensor, columns: tl.tensor) -> tl.tensor:
    return view[0] + tl.cast(row, tl.int64) * view[1] + tl.cast(columns, tl.int64) * view[2]


@triton.jit
def load(
    view: tl.tuple, columns: tl.tensor, width: tl.tensor, padding: tl.constexpr = 0.0
) -> tl.tensor:
    return tl.load(at(view, tl.program_id(0), columns), columns < width, padding).to(tl.float32)


@triton.jit
def store(view: tl.tuple, columns: tl.tensor, width: tl.tensor, values: tl.tensor) -> None:
    tl.store(at(view, tl.program_id(0), columns), values, columns < width)


@triton.jit
def own(vector: tl.tuple) -> tl.tensor:
    """The address of this row's element."""
    return at(vector, 0, tl.program_id(0))


@triton.jit
def exponential_kernel(
    out: tl.tuple, x: tl.tuple, width: tl.tensor, BLOCK: tl.constexpr,
    logs: tl.tuple = None, pairs: tl.tuple = None, upstream: tl.tuple = None,
    target: tl.tuple = None, ignore_index: tl.tensor = 0, divisor: tl.tuple = None,
    losses: tl.tuple = None,
) -> None:  # fmt: skip
    """Softmax, logsumexp and cross-entropy. With `upstream`, the pair is read and not written."""
    row, factor, label = tl.program_id(0), 1.0, -1
    if upstream is None:
        peak, total = LOWEST * 1.0, 0.0
        for start in range(0, width, BLOCK):
            tile = load(x, start + tl.arange(0, BLOCK), width, -float("inf"))
            higher = tl.maximum(peak, tl.max(tile))
            total = total * tl.exp(peak - higher) + tl.sum(tl.exp(tile - higher))
            peak = higher
        if pairs is not None:
            tl.store(at(pairs, row, 0), peak)
            tl.store(at(pairs, row, 1), total)
    else:
        peak, total = tl.load(at(pairs, row, 0)), tl.load(at(pairs, row, 1))
        factor = tl.load(own(upstream)).to(tl.float32)
    if logs is not None:  # with +inf the total is NaN, so only a NaN in the row may decide
        nans = 0
        for start in range(0, tl.where(peak == float("inf"), width, 0), BLOCK):
            tile = load(x, start + tl.arange(0, BLOCK), width)
            nans += tl.max((tile != tile).to(tl.int32))
        tl.store(
            own(logs), tl.where((peak == float("inf")) & (nans == 0), peak, peak + tl.log(total))
        )
    if divisor is not None:
        factor /= tl.load(divisor[0])
    scale = factor / total
    if target is not None:
        label = tl.load(own(target))
        counts = (label != ignore_index) & (label >= 0) & (label < width)
        factor, scale = tl.where(counts, factor, 0.0), tl.where(counts, scale, 0.0)
    if losses is not None:
        picked = tl.load(at(x, row, label), counts).to(tl.float32)
        tl.store(own(losses), tl.where(counts, peak - picked + tl.log(total), 0.0))
        tl.debug_barrier()  # `out` may be `x`
    if out is not None:
        for start in range(0, width, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            share = tl.exp(load(x, columns, width) - peak) * scale
            store(out, columns, width, tl.where(columns == label, share - factor, share))


@triton.jit
def softmax_gradient_kernel(
    out: tl.tuple, p: tl.tuple, g: tl.tuple, width: tl.tensor, BLOCK: tl.constexpr
) -> None:
    along = 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        along += tl.sum(load(p, columns, width) * load(g, columns, width))
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        store(out, columns, width, load(p, columns, width) * (load(g, columns, width) - along))


@triton.jit
def norm_kernel(
    out: tl.tuple, x: tl.tuple, weight: tl.tuple, bias: tl.tuple = None, width: tl.tensor = 0,
    BLOCK: tl.constexpr = 0, eps: tl.tensor = 0.0, rstds: tl.tuple = None, means: tl.tuple = None,
) -> None:  # fmt: skip
    mean, spread = 0.0, 0.0
    if bias is not None:
        for start in range(0, width, BLOCK):
            mean += tl.sum(load(x, start + tl.arange(0, BLOCK), width))
        mean /= width
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        centred = tl.where(columns < width, load(x, columns, width) - mean, 0.0)
        spread += tl.sum(centred * centred)
    rstd = tl.rsqrt(spread / width + eps)
    if rstds is not None:
        tl.store(own(rstds), rstd)
    if means is not None:
        tl.store(own(means), mean)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        y = (load(x, columns, width) - mean) * rstd * load(weight, columns, width)
        store(out, columns, width, y if bias is None else y + load(bias, columns, width))


@triton.jit
def norm_gradient_kernel(
    out: tl.tuple, x: tl.tuple, dy: tl.tuple, weight: tl.tuple, width: tl.tensor,
    BLOCK: tl.constexpr, rstds: tl.tuple, means: tl.tuple = None,
) -> None:  # fmt: skip
    rstd, mean = tl.load(own(rstds)), 0.0 if means is None else tl.load(own(means))
    along, level = 0.0, 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        g = load(dy, columns, width) * load(weight, columns, width)
        along += tl.sum(g * (load(x, columns, width) - mean)) * rstd / width
        level += 0.0 if means is None else tl.sum(g) / width
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        g = load(dy, columns, width) * load(weight, columns, width)
        normed = (load(x, columns, width) - mean) * rstd
        store(out, columns, width, (g - level - normed * along) * rstd)


@triton.jit(do_not_specialize=["rows"])
def column_sums_kernel(
    sums: tl.tuple, x: tl.tuple, dy: tl.tuple, rows: tl.tensor, width: tl.tensor,
    TALL: tl.constexpr, WIDE: tl.constexpr, rstds: tl.tuple, means: tl.tuple = None,
) -> None:  # fmt: skip
    """A program takes a strip of columns, from top to bottom."""
    columns = tl.program_id(0).to(tl.int64) * WIDE + tl.arange(0, WIDE)
    dweight, dbias = tl.zeros([TALL, WIDE], tl.float32), tl.zeros([TALL, WIDE], tl.float32)
    for start in range(0, rows, TALL):
        row = start + tl.arange(0, TALL)[:, None]
        inside = (row < rows) & (columns[None, :] < width)
        slope = tl.load(at(dy, row, columns[None, :]), inside, 0.0).to(tl.float32)
        centred = tl.load(at(x, row, columns[None, :]), inside, 0.0).to(tl.float32)
        if means is not None:
            centred -= tl.load(at(means, 0, row), row < rows, 0.0)
        dweight += slope * centred * tl.load(at(rstds, 0, row), row < rows, 0.0)
        dbias += slope
    tl.store(at(sums[0], 0, columns), tl.sum(dweight, 0), columns < width)
    if means is not None:
        tl.store(at(sums[1], 0, columns), tl.sum(dbias, 0), columns < width)
