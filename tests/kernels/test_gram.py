import pytest
import torch
from accuracy import assert_like_spec
from forcing import force

import kernels_ref
from kernels_ref import hopper, spec
from kernels_ref.hopper import gemm_plan
from kernels_ref.ops import _gemm_portable


def assert_right(a):
    got = kernels_ref.gram(a)
    assert got.dtype == a.dtype
    assert_like_spec(got, spec.gram, a, scale="tensor")
    return got


@pytest.mark.parametrize("shape", [(1, 1), (136, 40), (2, 1, 67, 19)], ids=str)
def test_batches_and_views(device, shape):
    a = torch.randn(shape, dtype=torch.float16, device=device)
    for view in (a, a.mT, a[..., ::2]):
        assert_right(view)


def test_the_portable_kernel_in_bands(device, monkeypatch):
    monkeypatch.setattr(hopper, "suits", lambda x: False)
    monkeypatch.setattr(_gemm_portable, "SMALL", _gemm_portable.SMALL._replace(side=16))
    assert_right(torch.randn(163, 16, dtype=torch.bfloat16, device=device))


def test_a_batch_of_long_sums(device):
    assert_right(torch.randn(2, 9, 700 if device == "cpu" else 30_000, device=device).half())


@pytest.mark.gpu
@pytest.mark.parametrize("plan", gemm_plan.SQUARES, ids=str)
def test_every_triangle_on_hopper(monkeypatch, plan):
    force(monkeypatch, gemm_plan.Choice(plan, mirrored=True))
    for m in 4504, 2301:
        assert_right(torch.randn(2, m, 136, dtype=torch.bfloat16, device="cuda"))


@pytest.mark.parametrize("shape", [(0, 8), (8, 0), (0, 8, 8)], ids=str)
def test_empty(device, shape):
    a = torch.randn(shape, device=device)
    assert torch.equal(kernels_ref.gram(a), spec.gram(a))


def test_bad_input_is_named(device):
    with pytest.raises(ValueError, match=r"not \(8,\)"):
        kernels_ref.gram(torch.ones(8, device=device))
    with pytest.raises(NotImplementedError, match="no backward"):
        kernels_ref.gram(torch.ones(8, 8, device=device, requires_grad=True))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((4096, 1024), torch.bfloat16),
        ((3001, 515), torch.float16),
        ((12, 768, 1024), torch.bfloat16),
        ((1000, 300), torch.float32),
    ],
    ids=str,
)
def test_real_sizes(shape, dtype):
    torch.manual_seed(0)
    got = assert_right(torch.randn(shape, dtype=dtype, device="cuda"))
    assert torch.equal(got, got.mT)
