"""The row ops' plans and compiled code, and on a GPU, rows that are too long for a cluster."""

import re
from types import SimpleNamespace

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import kernels_ref
from kernels_ref import compiling, spec
from kernels_ref.rows import host, job, plan, stashed
from kernels_ref.rows.plan import WARP, Gpu, Needs, Row
from kernels_ref.rows.softmax import Softmax

H100 = Gpu(sms=132, max_cluster=16)
H100_PROPERTIES = SimpleNamespace(shared_memory_per_multiprocessor=228 << 10)


def forward_and_backward(op, width, dtype, device):
    x, weight = (torch.zeros(*rows, width, dtype=dtype, device=device) for rows in [(2,), ()])
    others = {
        "rms_norm": [weight],
        "layer_norm": [weight, weight],
        "cross_entropy": [torch.zeros(2, dtype=torch.int64, device=device)],
    }
    y = getattr(kernels_ref, op)(x.requires_grad_(), *others.get(op, []))
    torch.autograd.grad(y, x, torch.ones_like(y))


@pytest.mark.parametrize(
    ("op", "width", "dtype", "cluster"),
    [
        ("softmax", 50_257, torch.bfloat16, True),
        ("softmax", 1_200_003, torch.bfloat16, False),
        ("logsumexp", 600_001, torch.float32, False),
        ("rms_norm", 131_072, torch.bfloat16, True),
        ("layer_norm", 197, torch.float16, False),
        ("cross_entropy", 50_257, torch.bfloat16, True),
    ],
)
def test_compiles_to_wide_loads(device, monkeypatch, tmp_path, op, width, dtype, cluster):
    listings = []

    def compiled(recipe, device, *key):
        options = f"--keep-ptx --dump-dir {tmp_path}"
        if not key[-1].op.ALONG_BATCH:
            listings.append(compiling.build(recipe, "sm_90a", *key, options=options).__ptx__)
        return lambda *_: None

    monkeypatch.setattr(job, "compiled", compiled)
    monkeypatch.setattr(host, "describe_gpu", lambda device: H100)
    monkeypatch.setattr(job, "properties", lambda device: H100_PROPERTIES)
    monkeypatch.setattr(host, "prepared", host.prepared.__wrapped__)
    forward_and_backward(op, width, dtype, device)
    assert ("st.async" in listings[0]) == cluster
    assert "st.global.v4.b32" in listings[-1]
    for ptx in listings:
        assert len(re.findall(r"ld\.global\S*\.v4\.b32", ptx)) >= 2
        overlapping = ptx.count(".entry") - ("envreg" in ptx)  # a cooperative launch is not
        assert ptx.count("griddepcontrol.wait") == overlapping and ".local" not in ptx


sizes = st.integers(0, 24).flatmap(lambda bits: st.integers(2**bits // 2 + 1, 2**bits + 1))
needs = st.builds(Needs, st.integers(1, 2), st.integers(0, 2))
gpus = st.builds(Gpu, st.integers(16, 160), st.sampled_from([8, 16]))


@st.composite
def rows(draw):
    width, element_bytes = draw(sizes), draw(st.sampled_from([2, 4]))
    if aligned := draw(st.booleans()):
        width += -width % (16 // element_bytes)
    return Row(width, element_bytes, aligned)


def assert_covers(chosen, row, held, gpu):
    assert chosen.threads % WARP == 0 and chosen.threads * max(chosen.blocks_per_sm, 1) <= 1024
    assert chosen.threads_per_row.bit_count() == chosen.cluster.bit_count() == 1
    assert chosen.cluster <= (gpu.max_cluster if held else 1)
    assert 1 <= chosen.vectors_per_thread <= plan.MOST_VECTORS
    if chosen.threads_per_row > WARP:
        assert chosen.rows_per_block == 1
    else:
        assert chosen.cluster == 1 and chosen.tile_vectors >= row.vectors
    assert not held or row.vectors <= chosen.tile_vectors * chosen.cluster < 2 * row.vectors + 8
    assert row.aligned == (chosen.peel_bytes == 0)
    for head in range(chosen.peel_bytes // row.element_bytes):
        edges = min(head + (row.width - head) % chosen.vector_elements, row.width)
        assert edges <= chosen.edges_per_thread * chosen.threads_per_row


@settings(max_examples=200)
@given(rows(), needs, gpus)
def test_every_plan_covers_its_row_at_any_alignment(row, needs, gpu):
    if held := plan.plan_held(row, needs, gpu):
        assert_covers(held, row, True, gpu)
    assert_covers(plan.plan_tiled(row), row, False, gpu)
    if summing := plan.plan_summing(row, gpu):
        assert_covers(summing, row, True, gpu)


@settings(max_examples=200)
@given(sizes, rows(), gpus)
def test_a_summing_team_meets_one_alignment(count, row, gpu):
    assume(chosen := plan.plan_summing(row, gpu))
    teams = plan.count_teams(count, row, chosen, gpu)
    assert 1 <= teams <= count
    assert teams == count or teams * row.width % chosen.vector_elements == 0


@given(st.integers(1, 64), st.integers(2**21, 2**26), st.booleans())
def test_a_few_long_rows_fill_the_gpu(count, width, writes):
    row = Row(width, 2, aligned=False)
    assert count * plan.count_splits(count, row, plan.plan_tiled(row), writes, H100) >= H100.sms


@given(st.integers(2**17, 2**24), st.sampled_from([2, 4]), needs, st.integers(100, 228))
def test_the_stashes_of_a_cooperative_launch_fit_at_once(width, element_bytes, needs, sm_kib):
    row = Row(width, element_bytes, aligned=False)
    chosen = stashed.plan_stashed(row, needs, sm_kib << 10)
    assert_covers(chosen, row, False, H100)
    words = (4 * chosen.vectors_per_thread + chosen.edges_per_thread) * needs.matrices
    block_bytes = 16 * plan.ceil_div(words, 4) * chosen.threads + 2048  # scratch, and the driver's
    assert 0 < chosen.blocks_per_sm * block_bytes <= sm_kib << 10


@pytest.mark.parametrize(
    ("count", "width", "launch"),
    [(1000, 2**19, "held"), (33, 2**19 + 8, "held"), (34, 2**19 + 8, "stashed"),
     (1, 2**23, "stashed"), (1, 2**24, "walked")],
)  # fmt: skip
def test_a_softmax_takes_the_first_way_with_room_for_it(monkeypatch, count, width, launch):
    monkeypatch.setattr(job, "compiled", lambda recipe, device, name, *_: lambda *_: name)
    monkeypatch.setattr(job, "properties", lambda device: H100_PROPERTIES)
    x = torch.empty(count, width, dtype=torch.bfloat16, device="meta")
    layout = host.layout_of(x)
    assert job.Job(Softmax, x.shape, 0, H100, 1, True, layout, layout).reducing()(x, x) == launch


def long_rows(count, width):
    """Each row has a scale of its own, so another row's summary would show."""
    x = torch.randn(count, width, device="cuda", dtype=torch.bfloat16)
    return x.mul_(1 + 2 * torch.rand(count, 1, device="cuda"))


def assert_softmax(got, x):
    torch.testing.assert_close(got.float(), spec.softmax(x.float()), rtol=2**-7, atol=1e-30)


@pytest.mark.gpu(9)
@pytest.mark.parametrize(
    "shape", [(1, 900_001), (8, 2**20), (4, 2**22), (67, 1_200_003), (3, 8_600_001), (2, 2**24)]
)
def test_long_rows_in_one_turn_in_many_and_past_the_gpus_room(shape):
    for _ in range(3):  # the board is the last call's, full of that call's summaries
        x = long_rows(*shape)
        assert_softmax(kernels_ref.softmax(x), x)


@pytest.mark.gpu(9)
def test_long_rows_on_several_streams_and_in_graphs_at_once():
    xs = [long_rows(count, 2**22) for count in (4, 3, 1, 9)]
    streams, graphs, results = [torch.cuda.Stream() for _ in xs], [], []
    kernels_ref.softmax(xs[0])
    for x in xs[:2]:
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1]):
            results.append(kernels_ref.softmax(x))
    for _ in range(3):
        for x in xs:
            x.copy_(long_rows(*x.shape))
        torch.cuda._sleep(20_000_000)  # so that all four start together
        for i, stream in enumerate(streams):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(5):
                    if i < len(graphs):
                        graphs[i].replay()
                    else:
                        results[i : i + 1] = [kernels_ref.softmax(xs[i])]
        torch.cuda.synchronize()
        for got, x in zip(results, xs, strict=True):
            assert_softmax(got, x)


@pytest.mark.gpu(9)
def test_long_rows_past_32_bits():
    x = long_rows(2400, 900_001)  # a block also has more slots to empty than it has threads
    assert_softmax(kernels_ref.softmax(x)[-40:], x[-40:])


@pytest.mark.gpu(9)
@pytest.mark.parametrize("shape", [(21, 140_001), (2, 3_300_000)])
def test_long_rows_have_a_norms_gradients(shape):
    x, dy = long_rows(*shape), long_rows(*shape)
    weight, bias = torch.randn(2, shape[1], device="cuda")

    def gradients(op, *given):
        leaves = [tensor.detach().requires_grad_() for tensor in given]
        y = op(*leaves, 1e-5)
        return torch.autograd.grad(y, leaves, dy.to(y.dtype))

    wanted = gradients(spec.layer_norm, x.double(), weight.double(), bias.double())
    for got, want in zip(gradients(kernels_ref.layer_norm, x, weight, bias), wanted, strict=True):
        rtol = max(torch.finfo(got.dtype).eps, 1e-5)
        torch.testing.assert_close(got.double(), want, rtol=rtol, atol=1e-4)
