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


@pytest.mark.parametrize("spans", [100, 2], ids=["short spans", "long spans"])
@pytest.mark.parametrize("seed", range(3))
def test_any_sizes_at_any_alignment(device, monkeypatch, seed, spans):
    monkeypatch.setattr(_tensor_list, "SPANS", spans)
    _tensor_list._upload.cache_clear()
    sizes = random.Random(seed).choices([0, 0, 1, 7, 64, 8192, 8200, 17_001], k=11)
    assert_right(torch.randn(sum(sizes), device=device).split(sizes))


def test_more_tiles_than_programs_call_after_call(device, monkeypatch):
    monkeypatch.setattr("kernels_ref.ops.total_norm.sm_count", lambda x: 1)
    tensors = torch.empty(40_000, device=device).split(3001)
    for value in (1, 0, math.nan, 2):
        got = kernels_ref.total_norm([tensor.fill_(value) for tensor in tensors])
        assert float(got) == pytest.approx(200 * value, nan_ok=True)
    assert not _tensor_list.table([tensors], 4096, True, 1024).zeros.any()


def test_dtypes_and_views(device):
    x = 300 * torch.randn(40, 30, device=device)
    assert_right(x.half().view(-1).split([3, 2, 1195]), torch.float16)
    assert_right([x.half(), x.T, x[:, ::2].bfloat16(), x[0].expand(3, 30), x.requires_grad_()])


def test_a_kept_table_is_used_only_for_the_same_memory(device):
    x = torch.randn(64, device=device)
    for view in (x, x, x[:32], x[32:], x.view(torch.bfloat16)[:64].fill_(2)):
        assert_right([view], view.dtype)


def test_a_channels_last_tensor_needs_no_copy():
    x = torch.zeros(2, 3, 4, 5).to(memory_format=torch.channels_last)
    ((view,),) = _tensor_list.in_own_order([x])
    assert view.is_contiguous() and view.data_ptr() == x.data_ptr()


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


@pytest.mark.gpu
def test_two_streams_at_once_give_the_same_bits(device):
    tensors, streams = torch.randn(300, 9001, device=device).unbind(), []
    want, got = kernels_ref.total_norm(tensors), []
    for _ in range(2):
        streams.append(torch.cuda.Stream())
        streams[-1].wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(streams[-1]):
            torch.cuda._sleep(10**8)  # so that both queues fill
    for stream in streams * 20:
        with torch.cuda.stream(stream):
            got.append(kernels_ref.total_norm(tensors))
    torch.cuda.synchronize()
    assert (torch.stack(got) == want).all()


@pytest.mark.gpu
def test_a_graph_outlives_the_kept_tables(device):
    tensors, graph = [torch.ones(8, device=device) for _ in range(2)], torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        kernels_ref.total_norm(tensors)
    with torch.cuda.graph(graph, stream=stream):
        norm = kernels_ref.total_norm(tensors)
    with torch.cuda.stream(stream):
        for size in range(1, 100):
            assert_right([torch.ones(size, device=device)] * 2)
    tensors[0].fill_(7)
    graph.replay()
    assert norm == 20


@pytest.mark.gpu
def test_compiled_with_cuda_graphs(device):
    op = torch.compile(lambda *x: kernels_ref.total_norm(x), mode="reduce-overhead", fullgraph=True)
    for value in range(1, 5):
        assert op(*torch.full((2, 8), float(value), device=device)) == 4 * value
