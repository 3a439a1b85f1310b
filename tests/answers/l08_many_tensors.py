from answers import Wrong

NO_ZERO = {"tl.where(x < 0, -1.0, 0.0)": "-1.0"}
UPDATE_M = "        blend(beta2, m, 1 - beta2, g, out=m)\n"
FIRST = "        blend(beta1, m,"
RECTANGLE = """
@triton.jit
def rectangle_kernel(table_ptr, lr, beta1, beta2, decay, BLOCK: tl.constexpr):
    p_ptr, g_ptr, m_ptr, n = read_row(table_ptr, tl.program_id(1))
    start = tl.program_id(0) * BLOCK
    if start < n:
        lion_tile(p_ptr, g_ptr, m_ptr, start + tl.arange(0, BLOCK), n, lr, beta1, beta2, decay)

def lion_balanced(params, grads, moments, *settings):
    grid = (triton.cdiv(max(p.numel() for p in params), TILE), len(params))
    rectangle_kernel[grid](lion_table(params, grads, moments), *settings, BLOCK=TILE)
"""
LAUNCH_EACH = """
def total_grad_norm(grads, out):
    ends = tile_ends(grads, 8192)
    partials = torch.empty(ends[-1], device=out.device)
    for g, first, end in zip(grads, [0, *ends], ends):
        table, own = upload([g.data_ptr(), g.numel()], g.device), upload([end - first], g.device)
        squares_kernel[(end - first,)](table, own, partials[first:], 1, DTYPES[g.dtype], 8192, 1)
    root_of_sum_kernel[(1,)](partials, out, ends[-1], BLOCK=1024)
"""

WRONG = [
    Wrong("lion_op_by_op", "sign(0) is -1", "sign_of_zero", NO_ZERO),
    Wrong("lion_op_by_op", "moment first", "new_moment", {UPDATE_M: "", FIRST: UPDATE_M + FIRST}),
    Wrong("lion_op_by_op", "moment left as it was", "old_moment", {UPDATE_M: ""}),
    Wrong("lion_op_by_op", "no decay", "no_decay", {"1 - lr * decay": "1.0"}),
    Wrong("lion_op_by_op", "sign of the gradient", "input_changed", {"sign(c)": "sign(g)"}),
    Wrong("lion_fused", "the rung below", "budget_bytes", start="lion_op_by_op"),
    Wrong("lion_fused", "sign(0) is -1", "sign_of_zero", NO_ZERO),
    Wrong(
        "lion_fused", "one beta", "one_beta", {"beta2 * m + (1 - beta2)": "beta1 * m + (1 - beta1)"}
    ),
    Wrong("lion_fused", "no store mask", "out_of_bounds", {"direction, mask=mask": "direction"}),
    Wrong("lion_pointer_table", "the rung below", "budget_launches", start="lion_fused"),
    Wrong("lion_pointer_table", "rows of three", "out_of_bounds", {"4 * tensor": "3 * tensor"}),
    Wrong("lion_pointer_table", "always row 0", "race", {"4 * tensor": "0"}),
    Wrong(
        "lion_pointer_table",
        "gradient and moment swapped",
        "input_changed",
        {"return p_ptr, g_ptr, m_ptr": "return p_ptr, m_ptr, g_ptr"},
    ),
    Wrong("lion_balanced", "the rung below", "budget_parallelism", start="lion_pointer_table"),
    Wrong(
        "lion_balanced",
        "a grid of tensors by tiles",
        "budget_programs",
        start="lion_pointer_table",
        source=RECTANGLE,
    ),
    Wrong("lion_balanced", "ends < program", "several_tensors", {"ends <= ": "ends < "}),
    Wrong("lion_balanced", "counts the padding", "out_of_bounds", {"(slots < count) & ": ""}),
    Wrong(
        "lion_balanced",
        "tile not counted from its tensor",
        "several_tensors",
        {"program - tl.max(tl.where(behind, ends, 0), axis=0)": "program"},
    ),
    Wrong("total_grad_norm", "a launch for each", "budget_launches", source=LAUNCH_EACH),
    Wrong("total_grad_norm", "no root", "no_root", {"tl.sqrt(": "("}),
    Wrong("total_grad_norm", "squares in 16 bits", "narrow_squares", {".to(tl.float32)": ""}),
    Wrong(
        "total_grad_norm",
        "adds up norms",
        "sum_of_norms",
        {"tl.sqrt(": "(", "tl.sum(grad * grad, axis=0)": "tl.sqrt(tl.sum(grad * grad, axis=0))"},
    ),
    Wrong("total_grad_norm", "a slot for each tensor", "race", {"+ tl.program_id(0)": "+ tensor"}),
]
