import pytest
import torch
from accuracy import assert_like_spec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kernels_ref
from kernels_ref import spec


def values(*shape, device, dtype=torch.float32):
    """Positive, so that no sum is the small difference of large terms."""
    return torch.rand(shape, device=device, dtype=dtype) + 0.5


def assert_right(a, b, dim):
    got = kernels_ref.mul_sum(a, b, dim)
    assert got.dtype == torch.result_type(a, b) and got.is_contiguous()
    assert_like_spec(got, spec.mul_sum, a, b, dim, scale="tensor")


@st.composite
def layouts(draw):
    """A shape, a dimension to sum and, for each input, its order in memory and its own sizes."""
    shape = draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    orders = [draw(st.permutations(range(len(shape)))) for _ in "ab"]
    narrowed = [draw(st.sampled_from([size, size, 1])) for size in shape]
    return [shape, narrowed], orders, draw(st.integers(-len(shape), len(shape) - 1))


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(layouts())
def test_any_layout(device, layout):
    shapes, orders, dim = layout
    a, b = (
        torch.empty_permuted(shape, order, device=device).uniform_(0.5, 1.5)
        for shape, order in zip(shapes, orders, strict=True)
    )
    assert_right(a, b, dim)


@pytest.mark.parametrize(("shape", "dim"), [((2, 700, 70), 1), ((2, 40_001), 1), ((40_001,), 0)])
def test_a_long_sum_is_split(device, shape, dim):
    assert_right(values(*shape, device=device), values(*shape, device=device), dim)


def test_mixed_dtypes_and_scalars(device):
    half = values(5, 9, device=device, dtype=torch.bfloat16)
    assert_right(half, values(9, device=device), 0)
    assert_right(half, values(device=device), 1)
    assert_right(values(device=device), values(device=device), 0)


@pytest.mark.parametrize("dim", [0, 1])
def test_empty(device, dim):
    x = values(0, 3, device=device)
    assert torch.equal(kernels_ref.mul_sum(x, x, dim), spec.mul_sum(x, x, dim))


def test_bad_input(device):
    x = values(2, 3, device=device)
    with pytest.raises(IndexError, match="out of range"):
        kernels_ref.mul_sum(x, x, 2)
    with pytest.raises(RuntimeError, match="must match"):
        kernels_ref.mul_sum(x, x.T, 0)
    with pytest.raises(NotImplementedError, match="b requires a gradient"):
        kernels_ref.mul_sum(x, x.clone().requires_grad_(), 0)


@pytest.mark.gpu
@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("shape", [(16384, 4096), (100_003, 129)])
def test_real_sizes_repeat_exactly(shape, dim):
    a, b = (values(*shape, device="cuda", dtype=torch.bfloat16) for _ in "ab")
    assert_right(a, b, dim)
    assert torch.equal(kernels_ref.mul_sum(a, b, dim), kernels_ref.mul_sum(a, b, dim))


@pytest.mark.gpu
@pytest.mark.parametrize("dim", [0, 1])
def test_offsets_past_32_bits(dim):
    x = torch.empty_strided((3, 64), (2**30, 1), device="cuda", dtype=torch.bfloat16)
    assert_right(x.uniform_(0.5, 1.5), x, dim)
