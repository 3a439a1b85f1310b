from answers import Wrong

UNFUSED = """
import torch


@triton.jit
def activation_kernel(z_ptr, out_ptr, n, ACTIVATION: tl.constexpr):
    at = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    tl.store(out_ptr + at, activate(tl.load(z_ptr + at, at < n), ACTIVATION), at < n)


fused = matmul_epilogue


def matmul_epilogue(a, b, bias, out, activation):
    z = torch.empty_like(out, dtype=torch.float32)
    fused(a, b, bias, z, None)
    activation_kernel[(triton.cdiv(z.numel(), 4096),)](z, out, z.numel(), activation)
"""
A_LAUNCH_PER_GROUP = """

@triton.jit
def one_group(a, a_strides, b, b_strides, out, M, N, K):
    rows, cols = rows_and_cols(tl.program_id(0), tl.program_id(1), 64)
    total = main_loop(a, a_strides, b, b_strides, rows, cols, M, N, K)
    tl.store(out + rows * N + cols, total, mask=(rows < M) & (cols < N))


def grouped_matmul(a, b, offsets, out):
    ends = offsets.tolist()
    for start, end, weight in zip([0, *ends], ends, b):
        if end > start:
            (K, N), M = weight.shape, end - start
            one_group[(triton.cdiv(M, 64), triton.cdiv(N, 64))](
                a[start:], a.stride(), weight, weight.stride(), out[start:], M, N, K
            )
"""
A_PROGRAM_PER_GROUP = """

@triton.jit
def whole_group(a, a_strides, b, step, b_strides, offsets, out, N, K):
    group = tl.program_id(0)
    end = tl.load(offsets + group)
    for first in range(tl.load(offsets + group - 1, group > 0, 0), end, 128):
        rows, cols = rows_and_cols(0, tl.program_id(1), 128)
        rows += first
        total = main_loop(a, a_strides, b + group * step, b_strides, rows, cols, end, N, K)
        tl.store(out + rows * N + cols, total, mask=(rows < end) & (cols < N))


def grouped_matmul(a, b, offsets, out):
    groups, K, N = b.shape
    whole_group[(groups, triton.cdiv(N, 128))](
        a, a.stride(), b, b.stride(0), b.stride()[1:], offsets, out, N, K
    )
"""
SIGMOID = "tl.sigmoid(1.5957691 * (z + 0.044715 * z * z * z))"
EXP = "tl.exp(1.5957691 * (z + 0.044715 * z * z * z))"
BACKWARD = "matmul_epilogue_backward"

WRONG = [
    Wrong("matmul_epilogue", "two kernels", "budget_stores", source=UNFUSED),
    Wrong(
        "matmul_epilogue",
        "a bias for each row",
        "bias_by_row",
        {"bias_ptr + cols, mask=cols < N": "bias_ptr + rows, mask=rows < M"},
    ),
    Wrong("matmul_epilogue", "plain ReLU", "no_leak", {"0.01 * z": "0.0"}),
    Wrong("matmul_epilogue", "its own sigmoid", "large_z", {SIGMOID: f"{EXP} / (1 + {EXP})"}),
    Wrong("matmul_epilogue", "no mask on the bias", "out_of_bounds", {", mask=cols < N)": ")"}),
    Wrong(BACKWARD, "sums dh", "sums_dh", {"tl.sum(dz,": "tl.sum(dh,"}),
    Wrong(BACKWARD, "stores the sums", "race", {"atomic_add": "store", ', sem="relaxed"': ""}),
    Wrong(BACKWARD, "no product rule", "gate_only", {"gate + z * gate": "gate + 0 * gate"}),
    Wrong(BACKWARD, "its own sigmoid", "large_z", {SIGMOID: f"{EXP} / (1 + {EXP})"}),
    Wrong(
        BACKWARD,
        "an atomic for each element",
        "budget_stores",
        {"cols, sums, mask=cols < N": "cols + 0 * rows, dz, mask=inside"},
    ),
    Wrong("fused_mlp", "w2 not transposed", "transposes", {"dy, w2.T,": "dy, w2,"}),
    Wrong("fused_mlp", "slope at h", "slope_at_h", {"w2.T, z, dz": "w2.T, h, dz"}),
    Wrong("fused_mlp", "z for h", "z_for_h", {"product(h.T, dy)": "product(z.T, dy)"}),
    Wrong("fused_mlp", "PyTorch's product", "host_work", {"product(x.T, dz)": "x.T @ dz"}),
    Wrong(
        "fused_mlp",
        "repeats the forward product",
        "budget_launches",
        {'dy, w2.T, z, dz, dbias, "gelu")': 'dy, w2.T, z, dz, dbias, "gelu"); product(x, w1)'},
    ),
    Wrong(
        "gram_symmetric",
        "every tile",
        "budget_flops",
        {"tile_n <= tile_m": "True", "tile_n < tile_m": "False"},
    ),
    Wrong("gram_symmetric", "no mirror image", "unwritten", {"tile_n < tile_m": "False"}),
    Wrong("gram_symmetric", "no diagonal", "unwritten", {"tile_n <= tile_m": "tile_n < tile_m"}),
    Wrong(
        "gram_symmetric",
        "transposes twice",
        "mirror",
        {"cols * M + rows, total": "cols * M + rows, tl.trans(total)"},
    ),
    Wrong("grouped_matmul", "a launch per group", "budget_launches", source=A_LAUNCH_PER_GROUP),
    Wrong(
        "grouped_matmul", "a program per group", "budget_parallelism", source=A_PROGRAM_PER_GROUP
    ),
    Wrong(
        "grouped_matmul",
        "rounds down",
        "unwritten",
        {"tl.cdiv(ends - starts, TILE)": "(ends - starts) // TILE"},
    ),
    Wrong("grouped_matmul", "off by one", "unwritten", {"<= tile_m": "< tile_m"}),
    Wrong(
        "grouped_matmul",
        "counts tiles from row 0",
        "unwritten",
        {"starts + (tile_m - (tiles_to_end - heights)) * TILE": "tile_m * TILE"},
    ),
]
