import math
import random
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import kernels_ref
from kernels_ref.compiling import build
from kernels_ref.ops import _topk_merge, _topk_shortlist, topk
from kernels_ref.selection import plan as planning
from kernels_ref.selection.kernel import recipe

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
H100_SMS = 132
# The network, part of a warp, a warp, a block, several tiles or segments, and the merge sort.
SIZES = [
    (1, 1),
    (12, 12),
    (160, 6),
    (197, 20),
    (700, 300),
    (1024, 1),
    (4096, 64),
    (3001, 3001),
    (50_257, 20),
    (150_000, 256),
    (200_000, 4096),
    (20_001, 5000),
]


def assert_right(x, k, got=None):
    values, indices = got or kernels_ref.topk(x, k)
    # PyTorch's GPU kernel can sort a NaN with its sign bit set to the end.
    want = torch.where(x.isnan(), math.nan, x).topk(k).values
    torch.testing.assert_close(values, want, rtol=0, atol=0, equal_nan=True)
    assert indices.dtype == torch.int64 and ((indices >= 0) & (indices < x.shape[-1])).all()
    pointed_at = x.gather(-1, indices)
    torch.testing.assert_close(values, pointed_at, rtol=0, atol=0, equal_nan=True)
    assert ((values.signbit() == pointed_at.signbit()) | values.isnan()).all()  # of zeros
    assert (indices.sort().values.diff() > 0).all()


def awkward_rows(width, dtype, device):
    x, limits = torch.randn(14, width, device=device).to(dtype), torch.finfo(dtype)
    x[0] = x[0].round()  # ties, and both zeros
    x[1, :-3] = -math.inf
    x[2, ::100], x[2, 1::100], x[2, 2::100] = -math.nan, math.nan, math.inf
    x[3] = -1 - torch.randperm(width, device=device) % 1000 * limits.eps  # neighbouring floats
    x[4], x[5], x[6] = 1, -math.inf, math.nan
    x[7], x[8] = x[7].sort().values, x[8].sort(descending=True).values
    x[9] *= limits.tiny / 16  # subnormal
    x[10] = x[10].sign() * limits.max
    x[11] = (x[11] - 3).relu()
    x[12, ::512] += 100  # one thread has all the large ones
    x[13], x[13, -1] = math.inf, math.nan
    return x


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("width", "k"), SIZES)
def test_awkward_rows(device, dtype, width, k):
    x = awkward_rows(width, dtype, device)
    assert_right(x, k)
    assert_right(x.repeat(41 + 2**20 // x.numel(), 1), k)  # many rows take another plan


@pytest.mark.gpu(9)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("width", "k"), [(32_776, 1), (128_256, 50), (98_304, 300)])
def test_awkward_rows_through_the_ring(device, dtype, width, k):
    x = awkward_rows(width, dtype, device)
    for copies in (5, 8):  # two tiles ahead, and one
        assert_right(x.repeat(copies, 1), k)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(24))
def test_random_shapes(device, seed):
    pick = random.Random(seed)
    width = int(2 ** pick.uniform(0, 21))
    rows, k = int((2**24 / width) ** pick.random()), int(min(width, 4096) ** pick.random())
    assert_right(torch.randn(rows, width, device=device).to(DTYPES[seed % 3]), k)


@pytest.mark.gpu
def test_ties_go_the_same_way_and_the_input_is_unchanged(device):
    x = torch.randn(64, 128_256, device=device).round()
    before, first = x.clone(), kernels_ref.topk(x, 50)
    assert_right(x, 50, first)
    assert all(torch.equal(kernels_ref.topk(x, 50).indices, first.indices) for _ in range(20))
    assert torch.equal(x, before)


@pytest.mark.gpu
def test_views_and_leading_dimensions(device):
    x = torch.randn(2, 3, 64, device=device).half()
    for view in (x[..., 1:41], x[..., 8:48], x[..., ::2], x[0, 0], x[0, :1].expand(3, 64), x[0].T):
        assert_right(view, 3)
    assert kernels_ref.topk(x[0, 0, 0], 1) == x[0, 0, 0].topk(1)


@pytest.mark.gpu
def test_without_overlapping_launches(device, monkeypatch):
    monkeypatch.setattr(topk, "can_overlap", lambda device: False)
    monkeypatch.setattr(topk, "_prepare", topk._prepare.__wrapped__)
    assert_right(awkward_rows(128_256, torch.float32, device), 50)


@pytest.mark.gpu
@pytest.mark.parametrize(("width", "k"), [(100, 4), (50_000, 40), (5000, 5000)])
def test_offsets_past_32_bits(device, width, k):
    x = torch.empty(3, 2**30 + 16, device=device, dtype=torch.bfloat16)
    assert_right(x[:, :width].normal_(), k)


@pytest.mark.gpu
def test_a_row_past_32_bits(device):
    x = torch.zeros(2**32 + 64, device=device, dtype=torch.bfloat16)
    columns = [2**32 + 63, 5, 2**31 + 1]
    for value, column in zip((3, 2, 1), columns, strict=True):
        x[column] = value
    values, indices = kernels_ref.topk(x, 3)
    assert values.tolist() == [3, 2, 1] and indices.tolist() == columns


@pytest.mark.parametrize(("shape", "k"), [((0, 5), 2), ((3, 5), 0), ((3, 0), 0)])
def test_empty(device, shape, k):
    values, indices = kernels_ref.topk(torch.zeros(shape, device=device), k)
    assert values.shape == indices.shape == (shape[0], k) and indices.dtype == torch.int64


@pytest.mark.parametrize("k", [-1, 6])
def test_k_out_of_range(device, k):
    with pytest.raises(ValueError, match="k from 0"):
        kernels_ref.topk(torch.zeros(5, device=device), k)


@pytest.mark.parametrize(("width", "k"), [(19, 6), (9, 9)])
def test_the_merge_sort(device, monkeypatch, width, k):
    monkeypatch.setattr(_topk_merge, "CHUNK", 4)
    monkeypatch.setattr(_topk_shortlist, "TILE", 16)
    x = awkward_rows(width, torch.float32, device)[:5]
    got = topk._results(x, k)
    _topk_merge.merge_topk(x, *got)
    assert_right(x, k, got)


@pytest.mark.parametrize(
    ("dtype", "width", "k", "arch"),
    [
        (torch.float32, 160, 6, "sm_90a"),
        (torch.bfloat16, 64, 8, "sm_80"),
        (torch.float16, 128_256, 50, "sm_90a"),
        (torch.bfloat16, 128_256, 50, "sm_80"),
        (torch.float32, 16_384, 4096, "sm_86"),
    ],
)
def test_compiles_to_wide_loads(dtype, width, k, arch, tmp_path):
    plan = planning.plan_many(width, k, 16 // dtype.itemsize, dtype.itemsize)
    final = planning.plan_final(width, k, plan, H100_SMS)
    key = dtype, plan, final, final is not None and arch == "sm_90a"
    ptx = build(recipe, arch, *key, options=f"--keep-ptx --dump-dir {tmp_path}").__ptx__
    wide_loads = re.findall(r"ld\.global\S*\.(v4\.b32|v2\.b64)", ptx)
    assert len(wide_loads) >= plan.per_thread // plan.vector
    assert ".local" not in ptx


def test_the_ring_compiles_to_bulk_copies(tmp_path):
    plan, _ = planning.plan_few(128_256, 50, 8, H100_SMS, rings=True)
    key = torch.bfloat16, plan, None, False
    ptx = build(recipe, "sm_90a", *key, options=f"--keep-ptx --dump-dir {tmp_path}").__ptx__
    assert "cp.async.bulk" in ptx and "ld.global" not in ptx and ".local" not in ptx


sizes = st.integers(0, 34).flatmap(lambda bits: st.integers(2**bits // 2 + 1, 2**bits + 1))


@settings(max_examples=300, derandomize=True)
@given(sizes, sizes, sizes, st.sampled_from([1, 4, 8]), st.integers(1, 160))
def test_every_segment_has_a_top_k_that_fits(rows, width, k, vector, sms):
    width = -(-width // vector) * vector
    k = (k - 1) % min(width, planning.MAX_K) + 1
    plan = planning.plan_many(width, k, vector, itemsize=4 if vector == 4 else 2)
    final = planning.plan_final(width, k, plan, sms)
    segments = planning.count_segments(rows, width, k, plan, sms)
    assert k <= width // segments // (planning.UNIT if segments > 1 else 1) * planning.UNIT
    assert width / segments <= 2**30 and (final or segments == 1)
    for each, length in [(plan, width)] + [(final, segments * k)] * (segments > 1):
        assert each.streams or length <= each.tile
        if each.network:
            continue
        assert k <= min(each.room, each.tile, each.threads * each.groups)
        assert each.groups <= each.per_thread <= 32 and each.per_thread % each.vector == 0
        assert each.threads.bit_count() == each.room.bit_count() == 1
        words = 2 * each.room * each.teams + each.block * max(each.per_thread, 2 * each.held, 4)
        assert each.block <= 512 and 4 * words < 98 * 1024  # sm_86 allows a block 99 KB


@settings(max_examples=300, derandomize=True)
@given(st.integers(0, 18).flatmap(lambda bits: st.integers(1, 2**bits)), sizes, st.booleans())
def test_networks_and_rings_fit(vectors, k, aligned):
    for itemsize in (2, 4):
        vector = 16 // itemsize if aligned else 1
        width = vectors * vector
        k = (k - 1) % min(width, planning.MAX_K) + 1
        many = planning.plan_many(width, k, vector, itemsize)
        few, _ = planning.plan_few(width, k, vector, H100_SMS, rings=True) or (many, None)
        for plan in (many, few):
            if plan.network:
                assert width <= plan.tile <= 1024 and k <= plan.room <= plan.tile
                assert plan.tile.bit_count() == 1 and plan.per_thread % vector == 0
                assert planning.plan_final(width, k, plan, H100_SMS) is None
            if plan.stages:
                assert aligned and plan.streams and k <= plan.room <= plan.threads
                stages = plan.stages * plan.tile * itemsize
                assert 8 * plan.room + stages + 256 <= planning.RING_BYTES
