import pytest
import torch
from accuracy import assert_like_spec

import kernels_ref
from kernels_ref import spec
from kernels_ref.ops import _gemm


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


@pytest.mark.parametrize(("m", "cols"), [(163, 16), (296, 32)])
def test_more_than_one_band(device, monkeypatch, m, cols):
    plan = _gemm.PORTABLE._replace(rows=16, cols=cols)
    monkeypatch.setattr("kernels_ref.ops.gram.choose_plan", lambda *_, **__: plan)
    assert_right(torch.randn(m, 16, dtype=torch.bfloat16, device=device))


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
