import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import kernels_ref
from kernels_ref.ops import transpose


def assert_right(x):
    got = kernels_ref.transpose(x)
    assert got.is_contiguous() and got.dtype == x.dtype
    assert torch.equal(got, x.mT)


@pytest.mark.parametrize("shape", [(1, 1), (70, 131), (3, 1500), (2, 3, 65, 5), (0, 4), (2, 4, 0)])
def test_shapes(device, shape):
    assert_right(torch.randn(shape, device=device).bfloat16())


def test_views(device):
    x = torch.randn(3, 4, 20, 34, device=device)
    for view in (x.mT, x[:, 1, 2:, ::3], x[::2, 1:], x[0, 0, :1].expand(5, -1)):
        assert_right(view)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_rows_at_any_alignment(device, monkeypatch, seed, dtype):
    monkeypatch.setattr(transpose, "LARGE", 0)
    height, width, gap = (random.Random(seed + n).randrange(257, 400) for n in (0, 10, 20))
    x = torch.randn(1 + seed % 2, height | 1, width + gap % 8, device=device, dtype=dtype)
    assert_right(x[..., :width])


@pytest.mark.parametrize("width", [33, 131])
def test_a_tall_matrix_at_any_alignment(device, monkeypatch, width):
    monkeypatch.setattr(transpose, "LARGE", 0)
    assert_right(torch.randn(2, 501, width, device=device).half())


def test_bad_input_is_named(device):
    with pytest.raises(ValueError, match="at least 2 dimensions"):
        kernels_ref.transpose(torch.zeros(3, device=device))


@given(st.integers(1, 2**20), st.integers(1, 2**20), st.sampled_from([64, 128]))
def test_a_tile_is_bounded_and_more_than_half_full_each_way(height, width, side):
    rows, cols, _ = transpose._tile(1, height, width, side, side)
    assert rows.bit_count() == cols.bit_count() == 1
    assert rows * cols <= side**2
    assert rows < 2 * height and cols < 2 * width


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize(
    "shape",
    [
        (4096, 4096),
        (4095, 4097),
        (2**22, 3),
        (129, 40_001),
        (19, 300_001),
        (70_000, 4, 8),
        (70_001, 33, 33),
    ],
)
def test_real_sizes(shape, dtype):
    assert_right(torch.randn(shape, dtype=dtype, device="cuda"))


@pytest.mark.gpu
def test_offsets_past_32_bits():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 14 * 2**30:
        pytest.skip("needs 14 GiB of free GPU memory")
    assert_right(torch.randn(2**16 + 64, 2**15, dtype=torch.bfloat16, device="cuda"))
