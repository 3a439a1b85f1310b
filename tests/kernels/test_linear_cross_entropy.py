import pytest
import torch
from accuracy import assert_like_spec

import kernels_ref
from kernels_ref import spec
from kernels_ref.ops import linear_cross_entropy as module


def layer(tokens, hidden, classes, device, dtype=torch.float16):
    x = torch.randn(tokens, hidden, device=device, dtype=dtype)
    weight = torch.randn(classes, hidden, device=device, dtype=dtype) / hidden**0.5
    target = torch.randint(classes, (tokens,), device=device)
    target[1::3] = -100
    return x, weight, target


def with_gradients(op):
    def call(x, weight, target):
        leaves = [tensor.detach().requires_grad_() for tensor in (x, weight)]
        loss = op(*leaves, target)
        return loss.reshape(1), *torch.autograd.grad(64 * loss, leaves)

    return call


def assert_right(*inputs, tolerance=0.01):
    """The logits and their gradient are both rounded to 16 bits."""
    got = with_gradients(kernels_ref.linear_cross_entropy)(*inputs)
    assert {tensor.dtype for tensor in got} == {inputs[0].dtype}
    want = with_gradients(spec.linear_cross_entropy)
    assert_like_spec(got, want, *inputs, tolerance=tolerance, scale="tensor")


@pytest.mark.parametrize("classes", [48, 45])
def test_several_chunks_and_a_short_one(device, monkeypatch, classes):
    monkeypatch.setattr(module, "LEAST_CHUNK", 16)
    assert_right(*layer(69, 16, classes, device))


def test_batch_dimensions_and_a_frozen_weight(device):
    x, weight, target = layer(16, 16, 48, device)
    _, want, _ = with_gradients(kernels_ref.linear_cross_entropy)(x, weight, target)
    batched = x.view(2, 8, 16).requires_grad_()
    (64 * kernels_ref.linear_cross_entropy(batched, weight, target.view(2, 8))).backward()
    assert torch.equal(batched.grad.view(16, 16), want)


@pytest.mark.parametrize("tokens", [0, 16])
def test_nothing_counts(device, tokens):
    x, weight, target = layer(tokens, 16, 48, device)
    loss, dx, dw = with_gradients(kernels_ref.linear_cross_entropy)(x, weight, target.fill_(-100))
    assert loss.isnan() and not dx.any() and not dw.any()


def test_bad_input_is_named(device):
    x, weight, target = layer(4, 16, 48, device)
    with pytest.raises(ValueError, match="classes, hidden"):
        kernels_ref.linear_cross_entropy(x, weight.T, target)
    with pytest.raises(ValueError, match="float32"):
        kernels_ref.linear_cross_entropy(x, weight.float(), target)


@pytest.mark.gpu
def test_a_real_vocabulary_in_a_fraction_of_the_memory(device):
    inputs = layer(16_384, 256, 32_000, device)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with_gradients(kernels_ref.linear_cross_entropy)(*inputs)
    assert torch.cuda.max_memory_allocated() - before < 16_384 * 32_000 * 2 / 4
    assert_right(inputs[0][:5008], inputs[1], inputs[2][:5008])
