from functools import partial

import pytest
import torch
from accuracy import assert_like_spec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kernels_ref
from kernels_ref import spec

both = pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])


def parameters(name, width, device, dtype=torch.float32):
    count = 2 if name == "layer_norm" else 1
    return [torch.randn(width, device=device, dtype=dtype) for _ in range(count)]


def with_gradients(op, dy, *tensors):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    y = op(*leaves)
    return y, *torch.autograd.grad(y, leaves, dy)


def assert_right(name, x, dy=None, dtype=None):
    tensors = x, *parameters(name, x.shape[-1], x.device, dtype or x.dtype)
    dy = torch.randn_like(x) if dy is None else dy
    got = with_gradients(getattr(kernels_ref, name), dy, *tensors)
    assert [t.dtype for t in got] == [t.dtype for t in (x, *tensors)]
    assert_like_spec(got, partial(with_gradients, getattr(spec, name)), dy, *tensors)
    assert torch.equal(getattr(kernels_ref, name)(*tensors), got[0])


@both
@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(batch=st.lists(st.integers(1, 5), max_size=2), width=st.integers(8, 300))
def test_any_shape(device, name, batch, width):
    assert_right(name, torch.randn(*batch, width, device=device) + 2)


@both
def test_rows_too_wide_to_hold(device, name):
    slope = torch.linspace(0, 9, 33_001, device=device)
    assert_right(name, torch.randn(2, 33_001, device=device) + slope)


@both
def test_views_a_repeated_gradient_and_float32_parameters(device, name):
    x = torch.randn(40, 14, device=device, dtype=torch.bfloat16).T[::2]
    assert_right(name, x, x.new_ones(()).expand_as(x), torch.float32)


def test_a_large_mean_does_not_swallow_the_variance(device):
    x = torch.randint(4090, 4100, (3, 64), device=device).float()
    given = x, *parameters("layer_norm", 64, device)
    assert_like_spec(kernels_ref.layer_norm(*given), spec.layer_norm, *given)


@both
@pytest.mark.parametrize("shape", [(0, 5), (2, 0)])
def test_empty(device, name, shape):
    x = torch.empty(shape, device=device)
    op = getattr(kernels_ref, name)
    y, dx, *rest = with_gradients(op, x, x, *parameters(name, shape[1], device))
    assert y.shape == dx.shape == shape
    assert all(torch.equal(gradient, x.new_zeros(shape[1])) for gradient in rest)


def test_bad_input(device):
    x = torch.randn(2, 8, device=device)
    with pytest.raises(ValueError, match=r"weight of shape \(8,\)"):
        kernels_ref.rms_norm(x, x)
    with pytest.raises(ValueError, match=r"bias of shape \(8,\)"):
        kernels_ref.layer_norm(x, x[0], x[0, :4])
    with pytest.raises(ValueError, match="x has none"):
        kernels_ref.rms_norm(x[0, 0], x[0])


@pytest.mark.gpu
@both
@pytest.mark.parametrize("shape", [(8192, 4096), (65_537, 128), (1000, 8191)])
def test_real_sizes(name, shape):
    assert_right(name, torch.randn(shape, device="cuda", dtype=torch.bfloat16))


@pytest.mark.gpu
@both
def test_offsets_past_32_bits(name):
    x = torch.empty_strided((3, 64), (2**30, 1), device="cuda", dtype=torch.bfloat16).normal_()
    assert_right(name, x, x)
