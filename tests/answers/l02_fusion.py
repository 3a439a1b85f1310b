from answers import Wrong

TWO_KERNELS = """
@triton.jit
def one_gradient(grad_ptr, a_ptr, b_ptr, out_ptr, n, OF_A: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    a = tl.load(a_ptr + at, at < n).to(tl.float32)
    s = tl.sigmoid(a)
    slope = tl.load(b_ptr + at, at < n) * (s + a * s * (1 - s)) if OF_A else a * s
    tl.store(out_ptr + at, tl.load(grad_ptr + at, at < n) * slope, at < n)

def swiglu_backward(grad, a, b, grad_a, grad_b):
    grid = (triton.cdiv(a.numel(), 1024),)
    one_gradient[grid](grad, a, b, grad_a, a.numel(), True)
    one_gradient[grid](grad, a, b, grad_b, a.numel(), False)
"""
NOT_WIDENED = {".to(tl.float32)": ""}

WRONG = [
    Wrong("bias_add", "rows a tile apart", "out_of_bounds", {"None] * width": "None] * COLS"}),
    Wrong("bias_add", "no mask on the bias", "out_of_bounds", {", mask=cols < width": ""}),
    Wrong("bias_add", "no mask on the rows", "out_of_bounds", {"(rows[:, None] < height) & ": ""}),
    Wrong(
        "bias_add",
        "bias down the rows",
        "bias_by_row",
        {
            "+ cols, mask=cols < width": "+ rows, mask=rows < width",
            "s[None, :], m": "s[:, None], m",
        },
    ),
    Wrong("dequantise_rows", "subtracts in uint8", "wrapped", NOT_WIDENED),
    Wrong("dequantise_rows", "scale left flat", "exception", {"scale[:, None]": "scale"}),
    Wrong("dequantise_rows", "no mask on the rows", "out_of_bounds", {", mask=rows < height": ""}),
    Wrong(
        "dequantise_rows",
        "converts in Python",
        "host_work",
        {"[grid](q, zero": "[grid](q.float(), zero"},
    ),
    Wrong("swiglu_pieces", "mirrored sigmoid", "sigmoid_sign", {"exp(-x)": "exp(x)"}),
    Wrong("swiglu_pieces", "skips SiLU", "sigmoid_only", {"(silu, b, out": "(sigmoid, b, out"}),
    Wrong("swiglu_pieces", "exp in 16 bits", "exception", NOT_WIDENED),
    Wrong(
        "swiglu_pieces",
        "exp over one plus exp",
        "exp_overflow",
        {"1 / (1 + tl.exp(-x))": "tl.exp(x) / (1 + tl.exp(x))"},
    ),
    Wrong("swiglu_fused", "the rung below", "budget_bytes", start="swiglu_pieces"),
    Wrong("swiglu_fused", "no factor a", "sigmoid_only", {"a * tl.sigmoid": "tl.sigmoid"}),
    Wrong("swiglu_fused", "gates with b", "gate_swapped", {"sigmoid(a)": "sigmoid(b)"}),
    Wrong(
        "swiglu_fused",
        "loads a twice",
        "budget_bytes",
        {"a * tl.sigmoid": "tl.load(a_ptr + offsets, mask=mask) * tl.sigmoid"},
    ),
    Wrong("swiglu_backward", "a kernel for each", "budget_bytes", source=TWO_KERNELS),
    Wrong("swiglu_backward", "no product rule", "product_rule", {" + a * s * (1 - s)": ""}),
    Wrong("swiglu_backward", "forgets grad", "no_chain_rule", {"grad * a * s": "a * s"}),
    Wrong(
        "swiglu_backward",
        "outputs swapped",
        "gradients_swapped",
        {"grad_a, grad_b, n": "grad_b, grad_a, n"},
    ),
    Wrong(
        "swiglu_backward",
        "widens only a",
        "narrow_product",
        {"grad * b *": "grad.to(b_ptr.dtype.element_ty) * b.to(b_ptr.dtype.element_ty) *"},
    ),
    Wrong("swiglu_backward", "slope from exp", "exp_overflow", {"(1 - s)": "s * tl.exp(-a)"}),
]
