import random

import pytest
import torch
from accuracy import assert_like_spec

import kernels_ref
from kernels_ref import compiling, hopper, spec
from kernels_ref.hopper import relay


def draw(shape, device, dtype=torch.float32):
    x, dh = torch.randn(2, *shape, device=device).to(dtype)
    return x, (-0.03 * torch.rand(shape, device=device)).to(dtype), dh


def with_gradients(op, x, g, dh):
    x, g = x.detach().requires_grad_(), g.detach().requires_grad_()
    h = op(x, g)
    return h, *torch.autograd.grad(h, (x, g), dh, materialize_grads=True)


def assert_right(x, g, dh):
    got = with_gradients(kernels_ref.hgrn, x, g, dh)
    assert [t.dtype for t in got] == [x.dtype, x.dtype, g.dtype]
    got = [t.to(x.dtype) for t in got]
    assert_like_spec(
        got, lambda *given: with_gradients(spec.hgrn, *given), x, g, dh, scale="tensor"
    )


def test_spec_is_the_recurrence():
    x, g, _ = draw((2, 37, 3), "cpu", torch.float64)
    h = x.clone()
    for t in range(1, 37):
        h[:, t] += g[:, t].exp() * h[:, t - 1]
    torch.testing.assert_close(spec.hgrn(x, g), h)


@pytest.fixture(params=[2**30, 0], ids=["walk", "look-back"])
def either_kernel(request, monkeypatch):
    monkeypatch.setattr("kernels_ref.ops.hgrn.SHORT", request.param)


@pytest.mark.parametrize("seed", range(3))
def test_random_shapes(device, either_kernel, seed):
    pick = random.Random(seed)
    shape = [*[2] * seed, pick.randint(2, 300), pick.randint(1, 70)]
    assert_right(*draw(shape, device, [torch.float32, torch.bfloat16, torch.float16][seed]))


@pytest.mark.parametrize("time", [1, 4, 5, 16])
def test_a_few_steps(device, time):
    assert_right(*draw((2, time, 34), device))


@pytest.mark.parametrize("scale", [0.01, 1, 80])
def test_a_float32_decay_is_within_one_unit(device, scale):
    g = scale * (2 * torch.rand(2, 64, device=device) - 1)
    x = torch.zeros_like(g)
    x[0] = 1
    got = kernels_ref.hgrn(x, g)[1].double()
    torch.testing.assert_close(got, g[1].double().exp(), rtol=2**-23, atol=0)


def test_state_crosses_groups_of_chunks(device):
    assert_right(*draw((1, 4400, 34), device))


def test_views_resets_and_a_wider_gate(device, either_kernel):
    x, g, dh = draw((2, 40, 150), device)
    g[:, :, ::50] = -torch.inf
    assert_right(x.half().mT, g.mT, dh.half()[:1, :1, :1].expand(2, 150, 40))


@pytest.mark.parametrize("shape", [(0, 4, 4), (2, 0, 4), (2, 4, 0)])
def test_empty(device, shape):
    assert [t.shape for t in with_gradients(kernels_ref.hgrn, *draw(shape, device))] == [shape] * 3


def test_too_long(device):
    x = torch.zeros(1, 1, device=device).expand(2**30 + 1, 1)
    with pytest.raises(ValueError, match="at most 2"):
        kernels_ref.hgrn(x, x)


@pytest.mark.parametrize("shapes", [[(4,), (4,)], [(2, 4, 4), (2, 4, 1)]])
def test_bad_shapes(device, shapes):
    with pytest.raises(ValueError, match="one shape"):
        kernels_ref.hgrn(*(torch.zeros(shape, device=device) for shape in shapes))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape",
    [
        (8, 600, 2048),
        (8, 500, 2048),
        (300, 37, 200),
        (4, 4096, 512),
        (1, 65_536, 128),
        (3, 20_001, 5),
    ],
)
def test_real_sizes_are_right_and_repeat_exactly(device, shape):
    x, g, dh = draw(shape, device, torch.bfloat16)
    assert_right(x, g, dh)
    first = kernels_ref.hgrn(x, g)
    assert all(torch.equal(kernels_ref.hgrn(x, g), first) for _ in range(20))


@pytest.mark.parametrize(
    ("shape", "team"),
    [
        ((16, 8192, 128), 4),
        ((1, 8192, 1000), 8),
        ((8, 8192, 2048), 2),
        ((70, 8192, 128), 3),  # with 2, the last wave would have 8 blocks
        *[(shape, 0) for shape in [(7, 8192, 128), (64, 500, 128), (64, 8192, 100), (0, 999, 128)]],
    ],
)
def test_the_relay_takes_only_what_keeps_the_bus_busy(monkeypatch, shape, team):
    monkeypatch.setattr(relay, "suits", lambda x: True)
    monkeypatch.setattr(relay, "sm_count", lambda x: 132)
    x = torch.empty(shape, dtype=torch.bfloat16, device="meta")
    assert relay.team_for(x, x) == team
    assert relay.team_for(x, x.half()) == 0


def test_the_relay_passes_its_state_in_shared_memory(tmp_path):
    options = f"--keep-ptx --dump-dir {tmp_path}"
    assert (
        "st.async" in compiling.build(relay.recipe, "sm_90a", torch.half, options=options).__ptx__
    )


@pytest.mark.gpu(9)
@pytest.mark.parametrize("team", [2, 3, 5, 8])
def test_the_relay_on_ragged_shapes_and_replayed(device, monkeypatch, team):
    if not hopper.holds(torch.empty(1, device=device)):
        pytest.skip("the relay needs Hopper")
    monkeypatch.setattr("kernels_ref.ops.hgrn.team_for", lambda x, g: team)
    pick, graph = random.Random(team), torch.cuda.CUDAGraph()
    shape = 2, 3, 128 * team + pick.randint(1, 4000), 8 * pick.randint(1, 40)
    x, g, _ = draw(shape, device, [torch.float16, torch.bfloat16][team % 2])
    g[:, :, ::700] = -torch.inf
    first = kernels_ref.hgrn(x, g)
    assert_like_spec(first, spec.hgrn, x, g, scale="tensor")
    with torch.cuda.graph(graph):
        again = kernels_ref.hgrn(x, g)
    graph.replay()
    assert torch.equal(again, first)


@pytest.mark.gpu
@pytest.mark.parametrize("path", ["chosen", "walk", "look-back"])
def test_offsets_past_32_bits(device, monkeypatch, path):
    if path != "chosen":
        monkeypatch.setattr("kernels_ref.ops.hgrn.team_for", lambda x, g: 0)
        monkeypatch.setattr("kernels_ref.ops.hgrn.SHORT", 2**30 * (path == "walk"))
    x = torch.full((2**20 + 256, 2048), -1.0, device=device, dtype=torch.bfloat16)
    tail = x[-512:].normal_(-1, 0.1)
    assert_like_spec(kernels_ref.hgrn(x, x)[-256:], lambda x: spec.hgrn(x, x)[-256:], tail)
