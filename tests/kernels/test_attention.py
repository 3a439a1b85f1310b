import pytest
import torch
from accuracy import assert_like_spec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kernels_ref
from kernels_ref import spec

BOTH = pytest.mark.parametrize("op", ["attention", "attention_int8"])


def draw(device, lead, queries, keys, d, dtype=torch.float16):
    return [torch.randn(*lead, n, d, device=device).to(dtype) for n in (queries, keys, keys)]


def assert_attends(got, q, k, v, causal):
    """Weights are rounded to the dtype as well as the result, so 16 bits get three epsilons."""
    assert got.dtype == q.dtype and got.is_contiguous()
    assert_like_spec(got, spec.attention, q, k, v, causal, tolerance=3 * torch.finfo(q.dtype).eps)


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
    with pytest.raises(NotImplementedError, match="no backward"):
        attend(q.requires_grad_(), k, v)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
def test_real_size(causal):
    torch.manual_seed(0)
    q, k, v = draw("cuda", (3, 7), 4099, 4099, 128, torch.bfloat16)
    got = kernels_ref.attention(q, k, v, causal)
    for head in zip(*(x.flatten(0, 1) for x in (got, q, k, v)), strict=True):
        assert_attends(*head, causal)


@pytest.mark.gpu
@BOTH
def test_heads_past_two_to_the_31(op):
    if torch.cuda.mem_get_info()[0] < 6 << 30:
        pytest.skip("needs 6 GB of free GPU memory")
    memory = torch.empty(2**31 + 2**16, dtype=torch.float16, device="cuda")
    far = memory.as_strided((3, 100, 64), (2**30, 64, 1)).normal_()
    attend, near = getattr(kernels_ref, op), far.contiguous()
    assert torch.equal(attend(far, far, far), attend(near, near, near))
