import itertools
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from accuracy import assert_like_spec
from forcing import force
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kernels_ref
from kernels_ref import hopper, spec
from kernels_ref.hopper import gemm_menu, gemm_plan
from kernels_ref.ops import _gemm, _gemm_portable

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: x.mT.contiguous().mT,
    "every other": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "offset": lambda x: torch.nn.functional.pad(x, (1, 7))[..., 1:-7],
    "one row": lambda x: x[:1].expand_as(x),
}


def normal(device, *shape, dtype=torch.bfloat16, std=1):
    return std * torch.randn(shape, dtype=dtype, device=device)


def with_gradients(op, a, b, bias, grad, activation):
    leaves = [x.detach().requires_grad_() for x in (a, b, bias)]
    out = op(*leaves, activation)
    return out, *torch.autograd.grad(out, leaves, grad)


def assert_gradients(a, b, bias, grad, activation):
    """The gradient of z is rounded to the dtype before it is summed, as it is in PyTorch."""
    inputs = a, b, bias, grad, activation
    got = with_gradients(kernels_ref.matmul, *inputs)
    assert [x.dtype for x in got] == [a.dtype, a.dtype, b.dtype, bias.dtype]
    assert_like_spec(
        got,
        partial(with_gradients, spec.matmul),
        *inputs,
        tolerance=4 * torch.finfo(a.dtype).eps,
        scale="tensor",
    )


sizes = st.sampled_from([1, 7, 8, 72, 131])
layouts = st.sampled_from(list(LAYOUTS))


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(sizes, sizes, sizes, layouts, layouts, st.sampled_from(DTYPES))
def test_any_shape_and_layout(device, m, k, n, a_layout, b_layout, dtype):
    a = LAYOUTS[a_layout](normal(device, m, k, dtype=dtype))
    b = LAYOUTS[b_layout](normal(device, k, n, dtype=dtype))
    got = kernels_ref.matmul(a, b)
    assert got.dtype == dtype and got.is_contiguous()
    assert_like_spec(got, spec.matmul, a, b, scale="tensor")


@pytest.mark.parametrize("activation", [None, "gelu", "leaky_relu"])
def test_epilogue_and_backward(device, activation):
    tensor = partial(normal, device, dtype=torch.float16)
    a, b, bias = tensor(2, 35, 24), tensor(24, 72, std=0.3), tensor(144)[::2]
    assert_gradients(a, b, bias, tensor(2, 35, 72), activation)
    assert_gradients(a, b, bias, tensor(1).expand(2, 35, 72), activation)


def test_the_portable_kernel_in_bands(device, monkeypatch):
    monkeypatch.setattr(hopper, "suits", lambda x: False)
    monkeypatch.setattr(_gemm_portable, "SMALL", _gemm_portable.SMALL._replace(side=16))
    inputs = normal(device, 170, 16), normal(device, 16, 43), normal(device, 43), "gelu"
    assert_like_spec(kernels_ref.matmul(*inputs), spec.matmul, *inputs)


def test_a_long_sum_is_split(device):
    tensor = partial(normal, device, dtype=torch.float16)
    k = 2500 if device == "cpu" else 25_000
    assert_gradients(tensor(9, k), tensor(k, 13, std=k**-0.5), tensor(13), tensor(9, 13), "gelu")


@pytest.mark.parametrize(("m", "k", "n"), [(130, 24, 72), (70, 24, 45), (9, 700, 13)])
def test_a_product_adds_to_float32(device, m, k, n):
    a, b = normal(device, 1, m, k), normal(device, 1, k, n)
    out = torch.full((1, m, n), torch.nan, device=device)
    for add in False, True, True:
        _gemm.product(a, b, out, counts="k", add=add)
    torch.testing.assert_close(out, 3 * a.float() @ b.float(), rtol=1e-4, atol=1e-3)


sides = st.integers(0, 150).map(lambda power: round(1.1**power))


@settings(max_examples=40, deadline=None)
@given(sides, sides, sides, st.sampled_from(["plain", "symmetric", "grouped"]))
def test_a_plan_for_hopper_can_run(m, n, k, kind):
    product = gemm_plan.Product(kind, 1, m, m if kind == "symmetric" else n, k, True, 132)
    product = product._replace(counts="mn" if kind == "symmetric" else "m")
    plan, splits, mirrored, team = choice = gemm_menu.choose(product)
    assert team == 1 or (kind != "grouped" and gemm_plan.tile_count(product, choice) <= 132)
    assert plan.stages >= 3 and plan.columns % plan.piece == 0
    assert splits == 1 or (kind != "grouped" and not mirrored and splits * plan.depth <= k)
    assert not mirrored or (kind == "symmetric" and plan.span[0] == plan.span[1])


@pytest.mark.parametrize(("m", "k", "n"), [(0, 8, 8), (8, 0, 8), (8, 8, 0)])
def test_empty(device, m, k, n):
    tensor = partial(normal, device, dtype=torch.float32)
    inputs = tensor(m, k), tensor(k, n), tensor(n), tensor(m, n), "gelu"
    got, want = (with_gradients(op, *inputs) for op in (kernels_ref.matmul, spec.matmul))
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize("learns", [0, 1, 2])
def test_one_input_learns_and_the_bias_is_float32(device, learns):
    inputs = [
        normal(device, 300, 8).half(),
        normal(device, 8, 5).half(),
        torch.randn(5, device=device),
    ]
    exact = [x.double() for x in inputs]
    for op, leaves in (kernels_ref.matmul, inputs), (spec.matmul, exact):
        leaves[learns].requires_grad_()
        op(*leaves, "leaky_relu").sum().backward()
    assert inputs[learns].grad.dtype == inputs[learns].dtype
    assert (inputs[learns].grad - exact[learns].grad).norm() < 1e-3 * exact[learns].grad.norm()


def test_a_vector(device):
    a, b = normal(device, 40), normal(device, 40, 24)
    assert_like_spec(kernels_ref.matmul(a, b), spec.matmul, a, b)


def test_aligned_operands_are_not_copied(device):
    x = normal(device, 1, 24, 48)[..., 8:21]
    assert _gemm.readable(x).data_ptr() == _gemm.readable(x.mT).data_ptr() == x.data_ptr()


def test_bad_input_is_named(device):
    a, b = normal(device, 4, 8), normal(device, 8, 6)
    with pytest.raises(ValueError, match=r"not \(4, 8\) and \(6, 8\)"):
        kernels_ref.matmul(a, b.mT)
    with pytest.raises(TypeError, match="one dtype"):
        kernels_ref.matmul(a, b.half())
    with pytest.raises(ValueError, match=r"bias of shape \(6,\)"):
        kernels_ref.matmul(a, b, a[0])
    with pytest.raises(ValueError, match="not 'relu'"):
        kernels_ref.matmul(a, b, activation="relu")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [
        (4096, 1024, 4096, torch.bfloat16),
        (2049, 1031, 3001, torch.float16),
        (1280, 512, 1280, torch.bfloat16),
        (48, 4096, 4096, torch.bfloat16),
        (1000, 520, 1000, torch.float32),
    ],
    ids=str,
)
def test_real_sizes(m, k, n, dtype):
    torch.manual_seed(0)
    tensor = partial(normal, "cuda", dtype=dtype)
    assert_gradients(tensor(m, k), tensor(k, n, std=k**-0.5), tensor(n), tensor(m, n), "gelu")


@pytest.mark.gpu
@pytest.mark.parametrize("plan", gemm_plan.PLANS, ids=str)
def test_every_plan_for_hopper(monkeypatch, plan):
    """Each block has several tiles. With 3,001 columns, the warps store them."""
    force(monkeypatch, gemm_plan.Choice(plan))
    for n in 3000, 3001:
        inputs = normal("cuda", 4500, 200), normal("cuda", 200, n), normal("cuda", n), "leaky_relu"
        assert_like_spec(kernels_ref.matmul(*inputs), spec.matmul, *inputs)


@pytest.mark.gpu(9)
@pytest.mark.parametrize("plan", gemm_plan.TEAM_PLANS, ids=str)
def test_every_team_on_hopper(monkeypatch, plan):
    """With K of 520, the last blocks of a large team have nothing to add."""
    for team, k, n in itertools.product(
        range(2, gemm_plan.LARGEST_TEAM + 1), (520, 3000), (264, 261)
    ):
        force(monkeypatch, gemm_plan.Choice(plan, team=team))
        a, b = normal("cuda", 230, k), normal("cuda", k, n, std=k**-0.5)
        inputs = a, b, normal("cuda", n), "leaky_relu"
        got = kernels_ref.matmul(*inputs)
        assert_like_spec(got, spec.matmul, *inputs)
        assert torch.equal(got, kernels_ref.matmul(*inputs))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_in_a_thread_that_has_not_used_the_gpu(dtype):
    a = normal("cuda", 64, 64, dtype=dtype)
    kernels_ref.matmul(a, a)  # loading the kernel would give the thread a context
    with ThreadPoolExecutor(1) as pool:
        assert_like_spec(pool.submit(kernels_ref.matmul, a, a).result(), spec.matmul, a, a)


@pytest.mark.gpu
@pytest.mark.parametrize("n", [4096, 4099])
def test_offsets_past_32_bits(n):
    if torch.cuda.mem_get_info()[0] < 8 * 2**30:
        pytest.skip("needs 8 GiB of free GPU memory")
    a, b = normal("cuda", 2**19 + 300, 16), normal("cuda", 16, n)
    assert_like_spec(kernels_ref.matmul(a, b)[-200:], spec.matmul, a[-200:], b)
    torch.cuda.empty_cache()
