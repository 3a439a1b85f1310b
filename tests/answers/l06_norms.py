from answers import Wrong

OVER_THE_TILE = {"/ width + eps": "/ BLOCK + eps"}
NO_STRIDE = {"row * stride": "row * width"}
EPS_OUTSIDE = {"tl.rsqrt(": "1 / (tl.sqrt(", "/ width + eps)": "/ width) + eps)"}
NO_PROJECTION = {" - normed * (tl.sum(g * normed, axis=0) / width)": ""}
CONTIGUOUS_DY = {"*dy.stride()": "width, 1"}

STATISTICS_FIRST = """
@triton.jit
def rstd_kernel(x_ptr, rstd_ptr, stride, width, eps, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * stride + cols, cols < width, 0.0).to(tl.float32)
    tl.store(rstd_ptr + row, tl.rsqrt(tl.sum(x * x) / width + eps))

def rms_norm_fused(x, weight, eps, out, rstd):
    grid, sizes = (len(x),), (x.stride(0), x.shape[1], eps)
    rstd_kernel[grid](x, rstd, *sizes, **whole_row(x.shape[1]))
    rms_norm_kernel[grid](x, weight, out, rstd, *sizes, **whole_row(x.shape[1]))
"""
MEAN_FIRST = """
@triton.jit
def mean_kernel(x_ptr, mean_ptr, stride, width, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * stride + cols, cols < width, 0.0).to(tl.float32)
    tl.store(mean_ptr + row, tl.sum(x) / width)

def layer_norm_fused(x, weight, bias, eps, out):
    grid, sizes, options = (len(x),), (x.stride(0), x.shape[1]), whole_row(x.shape[1])
    mean = x.new_empty(len(x))
    mean_kernel[grid](x, mean, *sizes, **options)
    layer_norm_kernel[grid](x, mean, weight, bias, out, *sizes, eps, **options)
"""
CHUNK = "max(triton.cdiv(height, 256), 16)"

WRONG = [
    Wrong("rms_norm_fused", "divides by the tile", "tile_as_width", OVER_THE_TILE),
    Wrong("rms_norm_fused", "eps outside the root", "epsilon", EPS_OUTSIDE),
    Wrong("rms_norm_fused", "squares in 16 bits", "narrow_squares", {".to(tl.float32)": ""}),
    Wrong("rms_norm_fused", "ignores the stride", "strides", NO_STRIDE),
    Wrong("rms_norm_fused", "saves nothing", "unwritten", {"tl.store(rstd_ptr + row, rstd)": ""}),
    Wrong(
        "rms_norm_fused",
        "two kernels",
        "budget_bytes",
        {
            "tl.rsqrt(tl.sum(x * x, axis=0) / width + eps)": "tl.load(rstd_ptr + row)",
            "tl.store(rstd_ptr + row, rstd)": "",
        },
        source=STATISTICS_FIRST,
    ),
    Wrong("layer_norm_fused", "squares the padding", "padding", {"where(inside,": "where(True,"}),
    Wrong(
        "layer_norm_fused",
        "the shortcut",
        "cancellation",
        {
            "tl.sum(centred * centred, axis=0) / width": (
                "tl.sum(x * x) / width - (tl.sum(x) / width) * (tl.sum(x) / width)"
            )
        },
    ),
    Wrong("layer_norm_fused", "n - 1", "unbiased", {"/ width + eps": "/ (width - 1) + eps"}),
    Wrong("layer_norm_fused", "divides by the tile", "tile_as_width", {"/ width": "/ BLOCK"}),
    Wrong("layer_norm_fused", "eps outside the root", "epsilon", EPS_OUTSIDE),
    Wrong(
        "layer_norm_fused",
        "two kernels",
        "budget_bytes",
        {
            "kernel(\n    x_ptr, ": "kernel(\n    x_ptr, mean_ptr, ",
            "tl.sum(x, axis=0) / width": "tl.load(mean_ptr + row)",
        },
        source=MEAN_FIRST,
    ),
    Wrong("rms_backward_separate", "rstd as a constant", "constant_rstd", NO_PROJECTION),
    Wrong("rms_backward_separate", "a sum for the mean", "sum_for_mean", {"0) / width)": "0))"}),
    Wrong(
        "rms_backward_separate",
        "x for normed",
        "not_normalised",
        {" * load_padded(rstd_ptr + rows, rows < last)[:, None]": ""},
    ),
    Wrong("rms_backward_separate", "keeps the last tile", "shares", {"total +=": "total ="}),
    Wrong("rms_backward_separate", "dy's strides", "dy_strides", CONTIGUOUS_DY),
    Wrong("rms_backward_fused", "the rung below", "budget_bytes", start="rms_backward_separate"),
    Wrong("rms_backward_fused", "scratch for every row", "budget_bytes", {CHUNK: "1"}),
    Wrong("rms_backward_fused", "one program", "budget_parallelism", {CHUNK: "height"}),
    Wrong("rms_backward_fused", "keeps the last row", "shares", {"shares +=": "shares ="}),
    Wrong("rms_backward_fused", "x for normed", "not_normalised", {"dy * x * rstd": "dy * x"}),
    Wrong(
        "rms_backward_fused",
        "one row of scratch",
        "race",
        {"part * width + cols, shares": "cols, shares"},
    ),
    Wrong(
        "rms_backward_fused",
        "atomics",
        "budget_atomics",
        {
            "tl.store(partial_ptr + part * width": "tl.atomic_add(partial_ptr",
            "partials = torch.empty": "partials = torch.zeros",
        },
    ),
    Wrong(
        "rms_norm_autograd",
        "dx laid out like dy",
        "like_dy",
        {"dweight = x.new_empty(x.shape)": "dweight = torch.empty_like(dy)"},
    ),
    Wrong("rms_norm_autograd", "nothing for eps", "exception", {"dweight, None": "dweight"}),
    Wrong("rms_norm_autograd", "no weight gradient", "exception", {"dweight, None": "None, None"}),
    Wrong(
        "rms_norm_autograd",
        "saves on the class",
        "shared_state",
        {
            "ctx.save_for_backward(x, weight, rstd)": "RMSNorm.saved = x, weight, rstd",
            "ctx.saved_tensors": "RMSNorm.saved",
        },
    ),
    Wrong(
        "rms_norm_autograd",
        "16-bit rstd",
        "narrow_rstd",
        {"len(x), dtype=torch.float32": "len(x), dtype=x.dtype"},
    ),
    Wrong(
        "rms_norm_autograd",
        "PyTorch's own",
        "host_work",
        source="def rms_norm_autograd(x, w, eps):\n    return torch.rms_norm(x, w.shape, w, eps)\n",
    ),
]
