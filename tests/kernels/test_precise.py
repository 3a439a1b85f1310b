"""float32 on a few rows, where one summary's error decides the whole result's."""

import math

import pytest
import torch

import kernels_ref
from kernels_ref import spec

pytestmark = pytest.mark.gpu(9)
EPS = torch.finfo(torch.float32).eps


def results(library, op, x, dy, dtype):
    """The op's rows, if it has any, and their gradient."""
    x, dy = x.to(dtype, copy=True).requires_grad_(), dy.to(dtype)
    others = {
        "rms_norm": (dy[0],),
        "layer_norm": (dy[0], dy[1]),
        "cross_entropy": (dy.argmax(-1), -100, "sum"),
    }
    y = getattr(library, op)(x, *others.get(op, ()))
    (dx,) = torch.autograd.grad(y, x, (None, dy[:, 0], dy)[y.ndim])
    return [y.detach(), dx] if y.ndim == 2 else [dx]


@pytest.mark.parametrize("op", ["softmax", "logsumexp", "cross_entropy", "rms_norm", "layer_norm"])
@pytest.mark.parametrize("width", [197, 8976])
def test_few_rows_are_within_twice_pytorchs_error(op, width):
    torch.manual_seed(0)
    x, dy = 3 * torch.randn(800, width, device="cuda"), torch.randn(800, width, device="cuda")
    for ours, pytorch, exact in zip(
        results(kernels_ref, op, x, dy, torch.float32),
        results(spec, op, x, dy, torch.float32),
        results(spec, op, x, dy, torch.float64),
        strict=True,
    ):
        ours, pytorch = ((got - exact).view(-1, 8 * width).norm(dim=1) for got in (ours, pytorch))
        assert (ours / pytorch).max() <= 2


@pytest.mark.parametrize("width", [197, 8976])
def test_the_largest_probability_is_rounded_about_once(width):
    torch.manual_seed(0)
    x = torch.randn(600, width, device="cuda") + torch.linspace(-300, 300, 600).cuda()[:, None]
    x[:, 5] += 14  # so far ahead that the errors of the other terms hardly count
    error = kernels_ref.softmax(x)[:, 5] - spec.softmax(x.double())[:, 5]
    assert error.abs().max() <= EPS / 2


@pytest.mark.parametrize("width", [197, 8976])
def test_threads_with_different_anchors(width):
    torch.manual_seed(0)
    levels = torch.randint(-100, 100, (500, width // 4 + 1), device="cuda")
    x = levels.repeat_interleave(4, 1)[:, :width].float()
    x[torch.rand_like(x) > 8 / width] = -math.inf
    x[:, 0] = torch.linspace(-40, 40, 500)
    got, want = kernels_ref.softmax(x), spec.softmax(x.double())
    torch.testing.assert_close(got.double(), want, rtol=1e-5, atol=2e-38)


def test_an_infinite_sum_stays_infinite():
    x = torch.tensor([[1e30, 1.0, -math.inf], [0.0, 0.0, 0.0]], device="cuda")
    assert kernels_ref.cross_entropy(x, torch.tensor([2, 0], device="cuda")) == math.inf
    x, weight = x[:, :2], torch.ones(2, device="cuda")
    assert torch.equal(kernels_ref.rms_norm(x, weight), spec.rms_norm(x, weight))
