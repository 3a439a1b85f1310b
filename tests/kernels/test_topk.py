import random

import pytest
import torch

import kernels_ref


def assert_right(x, k):
    values, indices = kernels_ref.topk(x, k)
    # On the CPU, because PyTorch's GPU kernel can sort a NaN with its sign bit set to the end.
    for want in (x.cpu().topk(k).values.to(x.device), x.gather(-1, indices)):
        torch.testing.assert_close(values, want, rtol=0, atol=0, equal_nan=True)
    assert indices.dtype == torch.int64 and (indices.sort().values.diff() > 0).all()


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes(device, seed):
    pick = random.Random(seed)
    width = pick.randint(1, [40, 1000, 9000][seed % 3])
    x = torch.randn(2, width, device=device, dtype=torch.bfloat16 if seed % 2 else torch.float32)
    assert_right(x, pick.randint(1, min(width, 70)))


@pytest.mark.parametrize(("width", "k"), [(1, 1), (12, 12), (90, 40), (3001, 1), (3001, 20)])
def test_ties_and_extremes(device, width, k):
    x = torch.randn(4, width, device=device)
    x[0] = x[0].round()
    x[1, :-3] = -torch.inf
    x[2, ::1000], x[2, 1::1000], x[2, 2::1000] = -torch.nan, torch.nan, torch.inf
    x[3] = -1 - torch.randperm(width, device=device) * 2.0**-23
    assert_right(x, k)


def test_views_and_leading_dimensions(device):
    x = torch.randn(2, 3, 50, device=device).half()
    for view in (x[..., 1:40], x[..., ::2], x[0, 0], x[0, :1].expand(3, 50)):
        assert_right(view, 3)


@pytest.mark.parametrize(("shape", "k"), [((0, 5), 2), ((3, 5), 0), ((3, 0), 0)])
def test_empty(device, shape, k):
    assert_right(torch.zeros(shape, device=device), k)


@pytest.mark.parametrize(("width", "k"), [(5, -1), (5, 6), (5000, 4097)])
def test_k_out_of_range(device, width, k):
    with pytest.raises(ValueError, match="k from 0"):
        kernels_ref.topk(torch.zeros(width, device=device), k)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rows", "width", "k"),
    [(65_536, 160, 6), (64, 128_256, 50), (16, 262_144, 256), (2, 1_000_003, 4096)],
)
def test_real_sizes(device, rows, width, k):
    x = torch.randn(rows, width, device=device)
    assert_right(x, k)
    assert_right(x.sort().values.round(), k)


@pytest.mark.gpu
@pytest.mark.parametrize(("width", "k"), [(100, 4), (5000, 40)])
def test_offsets_past_32_bits(device, width, k):
    x = torch.empty(3, 2**30 + 16, device=device, dtype=torch.bfloat16)
    assert_right(x[:, :width].normal_(), k)
