import math
import re
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import kernels_ref
from kernels_ref import spec
from kernels_ref.rows import host, logsumexp, softmax
from kernels_ref.rows.plan import HELD_ELEMENTS, WARP, Gpu, plan_held, plan_streamed

H100 = Gpu(sms=132, max_cluster=16)
A100 = Gpu(sms=108, max_cluster=1)
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
KERNELS = {"softmax": (softmax.launch, plan_held), "logsumexp": (logsumexp.launch, plan_streamed)}
# Part of a warp, a warp, a block, clusters, two launches; each aligned and not.
WIDTHS = [1, 7, 8, 197, 1024, 4095, 8192, 50257, 262144, 262153, 1048576]
both_ops = pytest.mark.parametrize("op", KERNELS)


def normal(*shape, dtype=torch.bfloat16):
    torch.manual_seed(0)
    return 3 * torch.randn(shape, dtype=dtype, device="cuda")


def assert_right(op, x, got=None):
    """Within one rounding of float64, plus what float32 arithmetic costs."""
    got = getattr(kernels_ref, op)(x) if got is None else got
    limits = torch.finfo(x.dtype)
    assert got.dtype == x.dtype
    torch.testing.assert_close(
        got.double(),
        getattr(spec, op)(x.double()),
        rtol=limits.eps / 2 + 1e-5,
        atol=limits.tiny * limits.eps if op == "softmax" else 1e-5,
        equal_nan=True,
    )


@pytest.mark.gpu
@both_ops
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", WIDTHS)
def test_matches_float64(op, dtype, width):
    for rows in (1, 37, min(1001, 2**25 // width)):
        assert_right(op, normal(rows, width, dtype=dtype))


@pytest.mark.gpu
@both_ops
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", [5, 197, 4095, 32768, 1048577])
def test_extreme_rows(op, dtype, width):
    x, limits = normal(12, width, dtype=dtype), torch.finfo(dtype)
    x[0] = -math.inf
    x[1, 2:] = -math.inf
    x[2, :-1] = -math.inf
    x[3, width // 2] = math.nan
    x[4, -1] = math.inf
    x[5, 0], x[5, -1] = math.inf, math.nan
    x[6], x[6, 1] = -math.inf, math.nan
    x[7] += max(-1e7, limits.min / 2)
    x[8] = limits.min
    x[9, 0], x[9, 1] = limits.max, limits.min
    x[10] = math.inf
    assert_right(op, x)


@pytest.mark.gpu
@both_ops
@pytest.mark.parametrize("width", [19, 197, 4099, 50257, 300001])
def test_every_column_near_an_edge_counts_once(op, width):
    columns = torch.arange(-80, 80, device="cuda").repeat_interleave(3) % width
    x = torch.full((len(columns), width), -math.inf, dtype=torch.bfloat16, device="cuda")
    x[torch.arange(len(columns), device="cuda"), columns] = 0
    expected = x.exp() if op == "softmax" else x.new_zeros(len(columns))
    assert torch.equal(getattr(kernels_ref, op)(x), expected)


@pytest.mark.gpu
@both_ops
@pytest.mark.parametrize("width", [200, 40000])
def test_views(op, width):
    x = normal(6, 4, width)
    views = [x, x[1, 2], x[0, 0, 0], x[::2], x[:, 1], x[..., 1:], x[..., :-3], x[..., 8:-8]]
    views += [x[..., ::2], x[..., :1], x[0].T, x[0, :1].expand(5, -1), x[0, :, :1].expand(-1, 9)]
    views += [x.flatten()[1 : 1 + 3 * width].view(3, width), x[0, 0, :9, None], x[0, :1].T]
    before = x.clone()
    for view in views:
        assert_right(op, view)
    assert torch.equal(x, before)


@pytest.mark.gpu
@both_ops
@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (2, 0, 3)])
def test_empty(op, shape):
    assert_right(op, normal(*shape))


@pytest.mark.gpu
@pytest.mark.parametrize("width", [1, 13, 197, 4095, 50257, 300001])
def test_softmax_writes_only_its_rows(width):
    x = normal(3, width)
    guarded = torch.full((64 + x.numel() + 65536,), 7.0, dtype=x.dtype, device="cuda")
    out = guarded[64 : 64 + x.numel()].view_as(x)
    host.run(softmax.launch, plan_held, x, out)
    assert_right("softmax", x, out)
    out.fill_(7.0)
    assert (guarded == 7.0).all()


@pytest.mark.gpu
@both_ops
@pytest.mark.parametrize("shape", [(3, 50257), (600, 20000)])
def test_plans_for_a_gpu_without_clusters(op, shape):
    launch, planner = KERNELS[op]
    x = normal(*shape)
    out = torch.empty_like(x if op == "softmax" else x[:, :1])
    host.bind(launch, x.dtype, planner(*shape, 2, shape[1] % 8 == 0, A100))(x, out)
    assert_right(op, x, out.squeeze(1))


@pytest.mark.gpu
@both_ops
@pytest.mark.parametrize("width", [1024, 1048576])
def test_runs_on_the_current_stream(op, width):
    source = normal(4, width)
    x = torch.zeros_like(source)
    getattr(kernels_ref, op)(x)  # compiles
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # on any other stream the op would now read zeros
        got = getattr(kernels_ref, op)(x.copy_(source))
    torch.cuda.synchronize()
    assert_right(op, source, got)


@pytest.mark.gpu
@both_ops
def test_offsets_past_32_bits(op):
    if torch.cuda.mem_get_info()[0] < 12 * 2**30:
        pytest.skip("needs 12 GiB of free GPU memory")
    x = torch.zeros(2**31 // 50257 + 9, 50257, dtype=torch.bfloat16, device="cuda")
    x[-4:] = normal(4, 50257)
    assert_right(op, x[-4:], getattr(kernels_ref, op)(x)[-4:])
    one_row = x.view(-1).fill_(-math.inf)
    one_row[-5000:] = normal(5000)
    got = getattr(kernels_ref, op)(one_row)
    assert_right(op, one_row[-5000:], got[-5000:] if op == "softmax" else got)
    del x, one_row, got
    torch.cuda.empty_cache()


@pytest.mark.gpu
@both_ops
def test_a_parameter_is_fine_when_gradients_are_off(op):
    with torch.no_grad():
        assert_right(op, normal(3, 64).requires_grad_())


@both_ops
@pytest.mark.parametrize(
    ("x", "error", "words"),
    [
        (torch.zeros(2, 3), ValueError, "needs a CUDA tensor"),
        (torch.zeros(2, 3, dtype=torch.float64), TypeError, "not torch.float64"),
        (torch.zeros(2, 3, dtype=torch.int32), TypeError, "not torch.int32"),
        (torch.zeros(2, 3, requires_grad=True), NotImplementedError, "no backward"),
        ([1.0], TypeError, "not list"),
    ],
)
def test_bad_input_is_named(op, x, error, words):
    with pytest.raises(error, match=words):
        getattr(kernels_ref, op)(x)


@both_ops
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("shape", "gpu", "arch"),
    [
        ((4096, 197), H100, "sm_90a"),
        ((32, 50257), H100, "sm_90a"),
        ((4, 4194304), H100, "sm_90a"),
        ((32, 50257), A100, "sm_80"),
    ],
)
def test_compiles_to_wide_accesses(op, dtype, shape, gpu, arch, tmp_path):
    launch, planner = KERNELS[op]
    plan = planner(*shape, dtype.itemsize, shape[1] % 8 == 0, gpu)
    options = f"--gpu-arch {arch} --keep-ptx --dump-dir {tmp_path}"
    ptx = host.compile_plan(
        launch, dtype, replace(plan, splits=min(plan.splits, 1)), options
    ).__ptx__
    assert len(re.findall(r"ld\.global\S*\.(v4\.b32|v2\.b64)", ptx)) >= plan.vectors_per_thread
    assert bool(re.search(r"st\.global\S*\.(v4\.b32|v2\.b64)", ptx)) == (op == "softmax")
    assert ("st.async" in ptx) == (gpu is H100 and shape[1] == 50257)
    assert ("griddepcontrol.wait" in ptx) == (shape[1] == 4194304)
    assert ".local" not in ptx


sizes = st.integers(0, 24).flatmap(lambda bits: st.integers(2**bits // 2 + 1, 2**bits + 1))
gpus = st.builds(Gpu, st.integers(1, 160), st.sampled_from([1, 8, 16]))
problems = st.tuples(sizes, sizes, st.sampled_from([2, 4]), st.booleans(), gpus)


@settings(max_examples=300)
@given(st.sampled_from([plan_held, plan_streamed]), problems)
def test_a_plan_can_be_launched(planner, problem):
    plan, gpu = planner(*problem), problem[-1]
    assert plan.threads % WARP == 0 and plan.threads <= 1024
    assert plan.threads_per_row.bit_count() == plan.cluster.bit_count() == 1
    assert plan.cluster <= gpu.max_cluster
    assert 1 <= plan.vectors_per_thread * plan.vector_elements <= HELD_ELEMENTS
    assert not plan.overlap or gpu.max_cluster > 1
    assert not (plan.splits and plan.cluster > 1)
    if plan.splits or plan.cluster > 1 or plan.threads_per_row > WARP:
        assert plan.rows_per_block == 1


@settings(max_examples=300)
@given(problems, st.integers(0, 63))
def test_a_held_row_fits_at_any_alignment(problem, head):
    _, width, element_bytes, aligned, _ = problem
    plan = plan_held(*problem)
    assert aligned == (plan.peel_bytes == 0)
    head = 0 if aligned else min(head % (plan.peel_bytes // element_bytes), width)
    vectors, tail = divmod(width - head, plan.vector_elements)
    assert aligned or head + tail <= plan.edges_per_thread * plan.threads_per_row
    if not plan.splits:
        assert vectors <= plan.tile_vectors * plan.cluster < 2 * vectors + 8


@given(st.sampled_from([plan_held, plan_streamed]), st.integers(1, 64), st.integers(2**21, 2**26))
def test_a_few_long_rows_fill_the_gpu(planner, rows, width):
    plan = planner(rows, width, 2, False, H100)
    assert rows * max(plan.splits, plan.cluster) >= H100.sms
