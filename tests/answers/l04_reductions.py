from answers import Wrong

NARROW_TOTAL = {
    "dtype=tl.float32)": "dtype=x_ptr.dtype.element_ty)",
    ".to(tl.float32)": "",
}
NO_COLUMN_STRIDE = {" * col_stride": ""}
ONE_STEP = {"(chunk + 1) * CHUNK": "chunk * CHUNK + ROWS"}
PAST_THE_END = {"tl.minimum((chunk + 1) * CHUNK, height)": "(chunk + 1) * CHUNK"}

A_PROGRAM_PER_COLUMN = """
def sum_columns(x, out):
    sum_rows(x.T, out)
"""
AN_ATOMIC_PER_ELEMENT = """
@triton.jit
def scatter(x_ptr, out_ptr, n, width, row_stride, col_stride):
    at = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    x = tl.load(x_ptr + at // width * row_stride + at % width * col_stride, at < n)
    tl.atomic_add(out_ptr + at % width, x.to(tl.float32), at < n)

def sum_columns_atomic(x, out):
    out.zero_()
    scatter[(triton.cdiv(x.numel(), 4096),)](x, out, x.numel(), x.shape[1], *x.stride())
"""
THE_PRODUCT_IN_MEMORY = """
@triton.jit
def multiply(a, b, product, n, width, a0, a1, b0, b1):
    at = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    r, c = at // width, at % width
    left = tl.load(a + r * a0 + c * a1, at < n).to(tl.float32)
    tl.store(product + at, left * tl.load(b + r * b0 + c * b1, at < n), at < n)

def mul_sum_strided(a, b, dim, out):
    product, n = torch.empty(a.shape, device=a.device), a.numel()
    multiply[(triton.cdiv(n, 4096),)](a, b, product, n, a.shape[1], *a.stride(), *b.stride())
    sum_columns_two_stage(product.T if dim else product, out)
"""

WRONG = [
    Wrong("sum_rows", "keeps the last tile", "steps_lost", {"total +=": "total ="}),
    Wrong("sum_rows", "no column stride", "strides", NO_COLUMN_STRIDE),
    Wrong("sum_rows", "a 16-bit accumulator", "low_precision", NARROW_TOTAL),
    Wrong("sum_rows", "no mask", "out_of_bounds", {", mask=cols < width, other=0.0": ""}),
    Wrong(
        "sum_rows", "one tile", "budget_tile", {"BLOCK=2048": "BLOCK=triton.next_power_of_2(width)"}
    ),
    Wrong(
        "sum_columns", "by rows", "budget_sectors", start="sum_rows", source=A_PROGRAM_PER_COLUMN
    ),
    Wrong("sum_columns", "keeps the last tile", "steps_lost", {"total +=": "total ="}),
    Wrong("sum_columns", "masks only rows", "out_of_bounds", {" & (cols[None, :] < width)": ""}),
    Wrong("sum_columns", "no column stride", "strides", NO_COLUMN_STRIDE),
    Wrong("sum_columns", "a 16-bit accumulator", "low_precision", NARROW_TOTAL),
    Wrong("sum_columns_atomic", "the rung below", "budget_parallelism", start="sum_columns"),
    Wrong("sum_columns_atomic", "not zeroed", "stale_read", {"out.zero_()": "pass"}),
    Wrong(
        "sum_columns_atomic",
        "load, add and store",
        "race",
        {
            "tl.atomic_add(out_ptr + cols, ": (
                "tl.store(out_ptr + cols, tl.load(out_ptr + cols, cols < width) + "
            ),
            ', sem="relaxed"': "",
        },
    ),
    Wrong("sum_columns_atomic", "one tile of each chunk", "steps_lost", ONE_STEP),
    Wrong("sum_columns_atomic", "a full last chunk", "out_of_bounds", PAST_THE_END),
    Wrong("sum_columns_atomic", "one per element", "budget_atomics", source=AN_ATOMIC_PER_ELEMENT),
    Wrong("sum_columns_two_stage", "the rung below", "budget_atomics", start="sum_columns_atomic"),
    Wrong("sum_columns_two_stage", "one stage", "budget_parallelism", start="sum_columns"),
    Wrong("sum_columns_two_stage", "chunks share a row", "race", {" + chunk * width": ""}),
    Wrong(
        "sum_columns_two_stage",
        "16-bit scratch",
        "low_precision",
        {"dtype=torch.float32": "dtype=x.dtype"},
    ),
    Wrong(
        "sum_columns_two_stage",
        "PyTorch's second stage",
        "host_work",
        {"sum_columns(partials, out)": "torch.sum(partials, 0, out=out)"},
    ),
    Wrong("mul_sum_strided", "a's strides for b", "strides", {"*b.stride()": "*a.stride()"}),
    Wrong(
        "mul_sum_strided",
        "multiplies in 16 bits",
        "low_precision",
        {"a.to(tl.float32) * b.to(tl.float32)": "(a * b).to(tl.float32)"},
    ),
    Wrong("mul_sum_strided", "ignores dim", "wrong_dim", {"dim == 1": "False"}),
    Wrong("mul_sum_strided", "copies", "host_work", {"a.T, b.T": "a.T.contiguous(), b.T"}),
    Wrong(
        "mul_sum_strided",
        "multiplies, then sums",
        "budget_bytes",
        start="sum_columns_two_stage",
        source=THE_PRODUCT_IN_MEMORY,
    ),
]
