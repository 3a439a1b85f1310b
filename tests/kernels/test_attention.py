from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from accuracy import assert_like_spec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kernels_ref
from kernels_ref import hopper, spec

BOTH = pytest.mark.parametrize("op", ["attention", "attention_int8"])


def draw(device, lead, queries, keys, d, dtype=torch.float16):
    return [torch.randn(*lead, n, d, device=device).to(dtype) for n in (queries, keys, keys)]


def assert_attends(got, q, k, v, causal):
    """Weights are rounded to the dtype as well as the result, so 16 bits get three epsilons."""
    assert got.dtype == q.dtype and got.is_contiguous()
    assert_like_spec(got, spec.attention, q, k, v, causal, tolerance=3 * torch.finfo(q.dtype).eps)


def gradients(op, q, k, v, grad, causal):
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    return torch.autograd.grad(op(*leaves, causal), leaves, grad)


def assert_gradients(q, k, v, grad, causal):
    """Weights and their gradients are rounded to the dtype, and `out` before the means."""
    got = gradients(kernels_ref.attention, q, k, v, grad, causal)
    assert [x.dtype for x in got] == [q.dtype] * 3
    tolerance = 4 * torch.finfo(q.dtype).eps
    want = partial(gradients, spec.attention)
    assert_like_spec(got, want, q, k, v, grad, causal, tolerance=tolerance, scale="tensor")


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("lead", "queries", "keys", "d", "dtype"),
    [
        ((2, 2), 130, 130, 128, torch.bfloat16),
        ((), 1, 300, 64, torch.float16),
        ((3,), 200, 70, 37, torch.float16),
        ((2, 1, 2), 40, 50, 8, torch.float32),
        ((1,), 70, 70, 256, torch.bfloat16),
    ],
)
def test_matches_the_spec(device, lead, queries, keys, d, dtype, causal):
    q, k, v = draw(device, lead, queries, keys, d, dtype)
    assert_attends(kernels_ref.attention(q, k, v, causal=causal), q, k, v, causal)


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(1, 3), st.integers(1, 200), st.integers(1, 300), st.booleans())
def test_any_lengths(device, heads, queries, keys, causal):
    q, k, v = draw(device, (heads,), queries, keys, 64)
    assert_attends(kernels_ref.attention(q, k, v, causal), q, k, v, causal)


@pytest.mark.parametrize(
    ("lead", "queries", "keys", "d", "dtype", "causal"),
    [
        ((2, 1), 70, 70, 64, torch.float16, True),
        ((2,), 33, 150, 37, torch.float16, True),
        ((), 90, 20, 10, torch.float32, False),
    ],
)
def test_backward(device, lead, queries, keys, d, dtype, causal):
    q, k, v = draw(device, lead, queries, keys, d, dtype)
    assert_gradients(q, k, v, torch.randn_like(q), causal)


def test_backward_of_views_and_a_stride_0_gradient(device):
    q, k, v = draw(device, (2,), 20, 30, 64)
    q, k = q.transpose(0, 1).contiguous().transpose(0, 1), k[:1].expand_as(k)
    assert_gradients(q, k, v, q.new_ones(1).expand_as(q), False)


def test_padded_keys_get_no_weight_in_the_backward(device):
    """Their scores are 0, so beside scores of -300 their weights would overflow."""
    q, k, v = draw(device, (), 20, 30, 64)
    q[..., 0], k[..., 0] = 8, -300
    assert all(x.isfinite().all() for x in gradients(kernels_ref.attention, q, k, v, q, False))


@pytest.mark.parametrize(("queries", "keys"), [(0, 4), (4, 0)])
def test_backward_of_nothing(device, queries, keys):
    q, k, v = draw(device, (2,), queries, keys, 64)
    got = gradients(kernels_ref.attention, q, k, v, q, False)
    torch.testing.assert_close(got, tuple(map(torch.zeros_like, (q, k, v))))


def test_scores_near_minus_ten_million(device):
    q, k, v = draw(device, (), 20, 150, 64)
    q[:], k[:] = 0, 0
    q[..., 0], k[..., 0] = 8192, -10000
    assert_like_spec(kernels_ref.attention(q, k, v), spec.attention, 0 * q, k, v, tolerance=0.003)


@pytest.mark.parametrize("shift", [-300, 300])
def test_scores_far_from_zero(device, shift):
    q, k, v = draw(device, (1,), 20, 150, 64)
    q[..., 0], k[..., 0] = 8, shift
    assert_attends(kernels_ref.attention(q, k, v), q, k, v, False)


@BOTH
@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda x: x.transpose(1, 2).contiguous().transpose(1, 2), id="by token"),
        pytest.param(lambda x: x.mT.contiguous().mT, id="by channel"),
        pytest.param(lambda x: x[:, :1].expand_as(x), id="shared by the heads"),
        pytest.param(lambda x: torch.cat([x, x], -1)[..., 1:65], id="unaligned"),
    ],
)
def test_a_view_gives_what_its_copy_gives(device, op, view):
    views = [view(x) for x in draw(device, (2, 2), 20, 20, 64)]
    attend = getattr(kernels_ref, op)
    assert torch.equal(attend(*views, True), attend(*(x.contiguous() for x in views), True))


@BOTH
@pytest.mark.parametrize(("heads", "queries", "keys"), [(0, 4, 4), (2, 0, 4), (2, 4, 0)])
def test_empty(device, op, heads, queries, keys):
    q, k, v = draw(device, (1, heads), queries, keys, 64)
    assert torch.equal(getattr(kernels_ref, op)(q, k, v), torch.zeros_like(q))


@BOTH
def test_bad_input_is_named(device, op):
    attend = getattr(kernels_ref, op)
    q, k, v = draw(device, (2,), 4, 4, 64)
    with pytest.raises(TypeError, match="one dtype"):
        attend(q, k.float(), v)
    with pytest.raises(ValueError, match="of shape"):
        attend(q, k, v[:, :3])
    with pytest.raises(ValueError, match="of shape"):
        attend(q[:1], k, v)
    with pytest.raises(ValueError, match="at most 256"):
        attend(*draw(device, (), 4, 4, 257))


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
def test_real_size(causal):
    torch.manual_seed(0)
    q, k, v = draw("cuda", (3, 7), 4099, 4099, 128, torch.bfloat16)
    got = kernels_ref.attention(q, k, v, causal)
    for head in zip(*(x.flatten(0, 1) for x in (got, q, k, v)), strict=True):
        assert_attends(*head, causal)


def errors(op, q, k, v, grad, causal):
    def results(op, *inputs):
        return op(*inputs[:3], causal), *gradients(op, *inputs, causal)

    exact = results(spec.attention, *(x.double() for x in (q, k, v, grad)))
    pairs = zip(results(op, q, k, v, grad), exact, strict=True)
    return torch.stack([(got - want).norm() for got, want in pairs])


@pytest.mark.gpu
@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize(
    ("d", "dtype"),
    [(64, torch.float16), *((d, torch.bfloat16) for d in (80, 128, 192, 256))],
    ids=str,
)
def test_at_most_twice_pytorchs_error(monkeypatch, d, dtype, portable):
    """With more jobs than SMs, and with keys that no query sees."""
    if portable:
        monkeypatch.setattr(hopper, "suits", lambda x: False)
    torch.manual_seed(0)
    for queries, keys, causal in (700, 700, True), (300, 900, True), (900, 300, False):
        q, k, v = draw("cuda", (5, 9), queries, keys, d, dtype)
        inputs = q, k, v, torch.randn_like(q), causal
        assert (errors(kernels_ref.attention, *inputs) <= 2 * errors(spec.attention, *inputs)).all()


@pytest.mark.gpu
@pytest.mark.parametrize(("queries", "keys", "d"), [(1, 5000, 128), (37, 1025, 37)])
def test_few_queries_share_out_the_keys(queries, keys, d):
    torch.manual_seed(0)
    q, k, v = draw("cuda", (2, 3), queries, keys, d)
    assert_attends(kernels_ref.attention(q, k, v), q, k, v, False)
    assert_gradients(q, k, v, torch.randn_like(q), False)
    want = spec.attention(q, k, v).float()
    assert (kernels_ref.attention_int8(q, k, v) - want).norm() < 0.015 * want.norm()


@pytest.mark.gpu
@BOTH
def test_in_a_thread_that_has_not_used_the_gpu(op):
    attend = partial(getattr(kernels_ref, op), *draw("cuda", (2,), 100, 100, 64))
    want = attend()
    with ThreadPoolExecutor(1) as pool:
        assert torch.equal(pool.submit(attend).result(), want)


@pytest.mark.gpu
@BOTH
def test_heads_past_two_to_the_31(op):
    if torch.cuda.mem_get_info()[0] < 6 << 30:
        pytest.skip("needs 6 GB of free GPU memory")
    memory = torch.empty(2**31 + 2**16, dtype=torch.float16, device="cuda")
    far = memory.as_strided((3, 100, 64), (2**30, 64, 1)).normal_()
    attend, near = getattr(kernels_ref, op), far.contiguous()
    assert torch.equal(attend(far, far, far), attend(near, near, near))
