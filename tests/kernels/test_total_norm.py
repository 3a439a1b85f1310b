import math
import random

import pytest
import torch

import kernels_ref
from kernels_ref.ops import _tensor_list


def assert_right(tensors, dtype=torch.float32):
    got = kernels_ref.total_norm(tensors)
    want = torch.cat([tensor.double().flatten() for tensor in tensors]).norm()
    assert (got.shape, got.dtype) == ((), dtype)
    torch.testing.assert_close(got.double(), want, rtol=max(torch.finfo(dtype).eps, 2e-6), atol=0)


@pytest.mark.parametrize("slots", [256, 4], ids=["one search", "two searches"])
@pytest.mark.parametrize("seed", range(3))
def test_any_sizes_at_any_alignment(device, monkeypatch, seed, slots):
    monkeypatch.setattr(_tensor_list, "MAX_SLOTS", slots)
    sizes = random.Random(seed).choices([0, 0, 1, 7, 64, 8192, 8200, 17_001], k=11)
    assert_right(torch.randn(sum(sizes), device=device).split(sizes))


def test_dtypes_and_views(device):
    x = 300 * torch.randn(40, 30, device=device)
    assert_right([x.half()], torch.float16)
    assert_right([x.half(), x.T, x[:, ::2].bfloat16(), x[0].expand(3, 30), x.requires_grad_()])


def test_nothing_and_not_finite(device):
    assert kernels_ref.total_norm([]) == 0
    assert kernels_ref.total_norm([torch.empty(0, device=device)]) == 0
    assert kernels_ref.total_norm([torch.tensor([1, -math.inf], device=device)]) == math.inf
    assert kernels_ref.total_norm([torch.tensor([1, math.nan], device=device)]).isnan()


def test_a_missing_gradient_is_named(device):
    with pytest.raises(TypeError, match="NoneType"):
        kernels_ref.total_norm([torch.ones(3, device=device), None])


@pytest.mark.gpu
def test_long_lists_and_large_tensors(device):
    assert_right([torch.randn(4096 + 3 * n, device=device) for n in range(1000)])
    huge = torch.zeros(2**31 + 64, device=device, dtype=torch.float16)
    huge[0], huge[-1] = 3, 4
    assert kernels_ref.total_norm([huge]) == 5
