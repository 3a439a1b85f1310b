from answers import Wrong

UNFUSED = """

@triton.jit
def activation_kernel(z_ptr, out_ptr, n, ACTIVATION: tl.constexpr):
    at = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    z = tl.load(z_ptr + at, at < n).to(tl.float32)
    tl.store(out_ptr + at, activate(z, ACTIVATION), at < n)


fused = matmul_epilogue


def matmul_epilogue(a, b, bias, out, activation):
    z = torch.empty_like(out)
    fused(a, b, bias, z, None)
    activation_kernel[(triton.cdiv(z.numel(), 4096),)](z, out, z.numel(), activation)
"""
A_LAUNCH_PER_GROUP = """

@triton.jit
def one_group(a, w, out, K):
    top, left = tl.program_id(0) * 64, tl.program_id(1) * 64
    out.store([top, left], main_loop(a, False, w, True, top, left, K, 64, 64))


def grouped_matmul(a, w, offsets, out):
    ends = offsets.tolist()
    for start, end, weight in zip([0, *ends], ends, w):
        if end > start:
            tiles = [tiles_of(x, 64, 64) for x in (a[start:end], weight, out[start:end])]
            one_group[triton.cdiv(end - start, 64), triton.cdiv(len(weight), 64)](*tiles, a.size(1))
"""
A_PROGRAM_PER_GROUP = """

@triton.jit
def whole_group(a, w, offsets, out, N, K):
    group, left = tl.program_id(0), tl.program_id(1) * 64
    end = tl.load(offsets + group)
    for top in range(tl.load(offsets + group - 1, group > 0, 0), end, 64):
        total = main_loop(a, False, w, True, top, group * N + left, K, 64, 64)
        rows, cols = top + tl.arange(0, 64)[:, None], left + tl.arange(0, 64)
        tl.store(out + rows * N + cols, total, mask=(rows < end) & (cols < N))


def grouped_matmul(a, w, offsets, out):
    groups, N, K = w.shape
    tiles = [tiles_of(x, 64, 64) for x in (a, w.view(-1, K))]
    whole_group[groups, triton.cdiv(N, 64)](*tiles, offsets, out, N, K)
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
        {"left + tl.arange(0, COLS)": "top + tl.arange(0, ROWS)", "N)[None, :]": "N)[:, None]"},
    ),
    Wrong("matmul_epilogue", "the first tile's bias", "bias_by_tile", {"left + tl.ar": "tl.ar"}),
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
        {
            "cols, tl.sum(dz, axis=0),": "cols + tl.zeros((ROWS, 1), tl.int32), dz,",
            "mask=cols <": "mask=cols[None, :] <",
        },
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
        {"left <= top": "True", "left < top": "False"},
    ),
    Wrong("gram_symmetric", "no mirror image", "unwritten", {"left < top": "False"}),
    Wrong("gram_symmetric", "no diagonal", "unwritten", {"left <= top": "left < top"}),
    Wrong(
        "gram_symmetric",
        "mirror image not transposed",
        "mirror",
        {"total.T": "total"},
    ),
    Wrong("grouped_matmul", "a launch per group", "budget_launches", source=A_LAUNCH_PER_GROUP),
    Wrong(
        "grouped_matmul", "a program per group", "budget_parallelism", source=A_PROGRAM_PER_GROUP
    ),
    Wrong(
        "grouped_matmul",
        "rounds down",
        "unwritten",
        {"tl.cdiv(ends - starts, ROWS)": "(ends - starts) // ROWS"},
    ),
    Wrong("grouped_matmul", "off by one", "unwritten", {"<= tile_m": "< tile_m"}),
    Wrong(
        "grouped_matmul",
        "counts tiles from row 0",
        "unwritten",
        {"starts + (tile_m - (tiles_to_end - heights)) * ROWS": "tile_m * ROWS"},
    ),
]
