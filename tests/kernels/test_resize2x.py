import pytest
import torch
from accuracy import assert_like_spec

import kernels_ref
from kernels_ref import spec


def assert_right(x):
    got = kernels_ref.resize2x(x)
    assert got.dtype == x.dtype
    assert_like_spec(got, spec.resize2x, x, scale="tensor")


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 1, 1, 1), torch.float32),
        ((2, 3, 5, 7), torch.float32),
        ((1, 2, 3, 260), torch.float16),
        ((1, 2, 1, 261), torch.bfloat16),
        ((3, 1, 50, 2), torch.float32),
        ((2, 1, 3, 4), torch.float16),
    ],
    ids=str,
)
@pytest.mark.parametrize("tiny", [0, 2**16])
def test_shapes(device, monkeypatch, tiny, shape, dtype):
    monkeypatch.setattr("kernels_ref.ops.resize2x.TINY", tiny)
    assert_right(torch.randn(shape, dtype=dtype, device=device))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_reading_in_turns_changes_nothing(device, monkeypatch, dtype):
    monkeypatch.setattr("kernels_ref.ops.resize2x.TINY", 0)
    x = torch.randn(1, 5, 21, 32, dtype=dtype, device=device)
    plain = kernels_ref.resize2x(x)
    monkeypatch.setattr("kernels_ref.ops.resize2x.TURN_OF_L2", 1e-4)
    assert torch.equal(kernels_ref.resize2x(x), plain)


def test_views(device):
    x = torch.randn(2, 3, 6, 12, device=device)
    for view in (x.mT, x[:, 1:, ::2, 1:], x[:, 1:, 2:, 4:], x[:1, :, :, :1].expand_as(x)):
        assert_right(view)


@pytest.mark.parametrize("channels", [3, 72])
def test_channels_last_stays_so(device, channels):
    x = torch.randn(2, channels, 4, 7, device=device).to(memory_format=torch.channels_last)
    assert kernels_ref.resize2x(x).stride() == spec.resize2x(x).stride()
    assert_right(x)
    assert_right(x[:, 1:, :1, 2:])


def test_a_nan_stays_in_its_own_image(device):
    x = torch.ones(1, 3, 4, 8, device=device)
    x[0, 1] = torch.nan
    assert (kernels_ref.resize2x(x)[0, ::2] == 1).all()


def test_empty(device):
    assert kernels_ref.resize2x(torch.zeros(0, 3, 4, 5, device=device)).shape == (0, 3, 8, 10)


def test_bad_input_is_named(device):
    with pytest.raises(ValueError, match=r"takes \(N, C, H, W\)"):
        kernels_ref.resize2x(torch.zeros(3, 4, 5, device=device))
    with pytest.raises(ValueError, match="fewer than 2"):
        kernels_ref.resize2x(torch.zeros((), device=device).expand(1, 1, 1, 2**29))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(2, 41, 256, 256), (2, 3, 333, 1001), (300, 256, 7, 7)])
def test_real_sizes(shape):
    assert_right(torch.randn(shape, dtype=torch.float16, device="cuda"))


@pytest.mark.gpu
def test_offsets_past_32_bits():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 8 * 2**30:
        pytest.skip("needs 8 GiB of free GPU memory")
    x = torch.randn(2**13 + 2, 1, 256, 256, dtype=torch.float16, device="cuda")
    assert_like_spec(kernels_ref.resize2x(x)[-3:], spec.resize2x, x[-3:])
