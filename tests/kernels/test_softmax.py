import math

import pytest
import torch
from accuracy import assert_like_spec

import kernels_ref
from kernels_ref import spec
from kernels_ref.rows import host
from kernels_ref.rows.softmax import Softmax

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
# Part of a warp, a warp, a block, clusters, two launches; each aligned and not.
WIDTHS = [1, 7, 8, 197, 1024, 4095, 8192, 50257, 262144, 262153, 1048576, 2_100_001]
both_ops = pytest.mark.parametrize("op", ["softmax", "logsumexp"])


def normal(*shape, dtype=torch.bfloat16, device="cuda"):
    torch.manual_seed(0)
    return 3 * torch.randn(shape, dtype=dtype, device=device)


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


def on_a_gpu(*values):
    return [pytest.param(value, marks=pytest.mark.gpu) for value in values]


def assert_gradient_right(op, x, repeated=False):
    def gradient(function):
        def call(x, upstream):
            leaf = x.detach().requires_grad_()
            return torch.autograd.grad(function(leaf), leaf, upstream)[0].reshape(len(x), -1)

        return call

    upstream = torch.randn(x.shape if op == "softmax" else x.shape[:-1]).to(x)
    if repeated:
        upstream = upstream[:1].expand_as(upstream)
    got = gradient(getattr(kernels_ref, op))(x, upstream)
    assert got.dtype == x.dtype
    # Softmax's gradient starts from probabilities that have been rounded, as PyTorch's does.
    tolerance = 8 * torch.finfo(x.dtype).eps
    assert_like_spec(got, gradient(getattr(spec, op)), x, upstream, tolerance=tolerance)


@both_ops
@pytest.mark.parametrize("width", [37, 5000, *on_a_gpu(197, 50257, 1_200_003)])
def test_gradient(row_device, op, width):
    x = normal(3, 2, width, dtype=torch.float32, device=row_device) / 3
    assert_gradient_right(op, x)
    assert_gradient_right(op, x.bfloat16()[:, 1, 1:], repeated=True)


@pytest.mark.gpu
@both_ops
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", WIDTHS)
def test_matches_float64(op, dtype, width):
    for rows in (1, 37, min(1001, 2**25 // width)):
        assert_right(op, normal(rows, width, dtype=dtype))


@both_ops
@pytest.mark.parametrize("dtype", [torch.float32, *on_a_gpu(*DTYPES[1:])], ids=str)
@pytest.mark.parametrize("width", [5, *on_a_gpu(197, 32768, 2_100_001)])
def test_extreme_rows(row_device, op, dtype, width):
    x, limits = normal(12, width, dtype=dtype, device=row_device), torch.finfo(dtype)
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


@both_ops
@pytest.mark.parametrize("width", [24, *on_a_gpu(200, 40000)])
def test_views(row_device, op, width):
    x = normal(3, 4, width, dtype=torch.float16, device=row_device)
    views = [x, x[1, 2], x[0, 0, 0], x[::2], x[:, 1], x[..., 1:], x[..., :-3], x[..., 8:-8]]
    views += [x[..., ::2], x[..., :1], x[0].T, x[0, :1].expand(5, -1), x[0, :, :1].expand(-1, 9)]
    views += [x.flatten()[1 : 1 + 3 * width].view(3, width), x[0, 0, :9, None], x[0, :1].T]
    before = x.clone()
    for view in views:
        assert_right(op, view)
    assert torch.equal(x, before)


@pytest.mark.gpu
@pytest.mark.parametrize("columns", [slice(1, None), slice(None, -3), slice(None, None, 2)])
def test_a_view_is_not_copied(columns):
    x = normal(1000, 1000)[:, columns]
    torch.cuda.reset_peak_memory_stats()
    out = kernels_ref.softmax(x)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < out.nbytes / 2


@both_ops
@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (2, 0, 3)])
def test_empty(device, op, shape):
    x = normal(*shape, device=device).requires_grad_()
    assert_right(op, x)
    assert torch.autograd.grad(getattr(kernels_ref, op)(x).sum(), x)[0].shape == shape


@pytest.mark.gpu
@pytest.mark.parametrize("width", [1, 13, 197, 4095, 50257, 300001])
def test_softmax_writes_only_its_rows(width):
    x = normal(3, width)
    guarded = torch.full((64 + x.numel() + 65536,), 7.0, dtype=x.dtype, device="cuda")
    out = guarded[64 : 64 + x.numel()].view_as(x)
    host.run(Softmax, out, (x,))
    assert_right("softmax", x, out)
    out.fill_(7.0)
    assert (guarded == 7.0).all()


@pytest.mark.gpu
@pytest.mark.parametrize(("width", "dtype"), [(197, torch.bfloat16), (37, torch.float32)])
def test_many_short_rows_leave_together_or_apart(width, dtype):
    """Whole blocks of a contiguous result are staged. A last block is not, nor is a view."""
    x = normal(70_001, width + 3, dtype=dtype)
    for rows in (x[:, :width].contiguous(), x[:, 3:]):
        assert_right("softmax", rows)
    for changed in (lambda y: y[:, :width], lambda y: y.view(-1)[1:][: 70_000 * width]):
        y = x.clone()
        rows = changed(y).view(-1, width)
        host.run(Softmax, rows, (rows,))
        assert_right("softmax", changed(x).view(-1, width), rows)
        changed(y).copy_(changed(x))
        assert torch.equal(x, y)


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


@both_ops
@pytest.mark.parametrize(
    ("x", "error", "words"),
    [
        (torch.zeros(2, 3), ValueError, "needs a CUDA tensor"),
        (torch.zeros(2, 3, dtype=torch.float64), TypeError, "not torch.float64"),
        (torch.zeros(2, 3, dtype=torch.int32), TypeError, "not torch.int32"),
        ([1.0], TypeError, "not list"),
    ],
)
def test_bad_input_is_named(op, x, error, words):
    with pytest.raises(error, match=words):
        getattr(kernels_ref, op)(x)
