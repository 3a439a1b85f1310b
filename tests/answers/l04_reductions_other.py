import triton
import triton.language as tl


@triton.jit
def four_rows(src, dst, m, n, down, across):
    r = tl.program_id(0) * 4 + tl.arange(0, 4)
    sums = tl.zeros([4], tl.float32)
    for step in range(tl.cdiv(n, 512)):
        c = step * 512 + tl.arange(0, 512)[None, :]
        tile = tl.load(src + r[:, None] * down + c * across, (r[:, None] < m) & (c < n), 0)
        sums += tile.to(tl.float32).sum(1)
    tl.store(dst + r, sums, r < m)


def sum_rows(x, out):
    four_rows[(triton.cdiv(len(x), 4),)](x, out, *x.shape, *x.stride())


@triton.jit
def dealt(a, b, dst, m, n, a0, a1, b0, b1, ATOMIC: tl.constexpr):
    """Tiles of 256 rows are dealt out in turn. The tile is indexed [column, row]."""
    hand, c = tl.program_id(0), tl.program_id(1) * 16 + tl.arange(0, 16)
    sums = tl.zeros([16], tl.float32)
    top = hand * 256
    while top < m:
        r = top + tl.arange(0, 256)[None, :]
        ok = (r < m) & (c[:, None] < n)
        tile = tl.load(a + r * a0 + c[:, None] * a1, ok, 0).to(tl.float32)
        if b is not None:
            tile *= tl.load(b + r * b0 + c[:, None] * b1, ok, 0)
        sums += tl.sum(tile, 1)
        top += 256 * tl.num_programs(0)
    if ATOMIC:
        tl.atomic_add(dst + c, sums, c < n)
    else:
        tl.store(dst + hand * n + c, sums, c < n)


def deal(a, b, dst, hands, atomic=False):
    strides = *a.stride(), *(a if b is None else b).stride()
    dealt[(hands, triton.cdiv(a.shape[1], 16))](a, b, dst, *a.shape, *strides, atomic)


def hands_for(x):
    return min(triton.cdiv(len(x), 256), 64)


def sum_columns(x, out):
    deal(x, None, out, 1)


def sum_columns_atomic(x, out):
    deal(x, None, out.fill_(0), hands_for(x), atomic=True)


def staged(a, b, out):
    pieces = out.new_zeros(hands_for(a), len(out))
    deal(a, b, pieces, len(pieces))
    sum_rows(pieces.T, out)


def sum_columns_two_stage(x, out):
    staged(x, None, out)


def mul_sum_strided(a, b, dim, out):
    staged(a.movedim(dim, 0), b.movedim(dim, 0), out)
