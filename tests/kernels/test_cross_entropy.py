import math

import pytest
import torch
from accuracy import assert_like_spec

import kernels_ref
from kernels_ref import spec


def batch(rows, classes, device, dtype=torch.float32):
    target = torch.randint(classes, (rows,), device=device)
    target[1::3] = -100
    return torch.randn(rows, classes, device=device, dtype=dtype), target


def assert_right(logits, target, upstream=1.0, **options):
    def both(op):
        def call(logits, target):
            leaf = logits.detach().requires_grad_()
            loss = op(leaf, target, **options)
            return loss.reshape(-1), *torch.autograd.grad((loss * upstream).sum(), leaf)

        return call

    before = logits.clone()
    got = both(kernels_ref.cross_entropy)(logits, target)
    assert {tensor.dtype for tensor in got} == {logits.dtype}
    assert torch.equal(logits, before)
    assert_like_spec(got, both(spec.cross_entropy), logits, target)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("upstream", [1.0, -0.25])
def test_loss_and_gradient(device, reduction, upstream):
    assert_right(*batch(5, 37, device), upstream, reduction=reduction)


@pytest.mark.parametrize("classes", [3, 21])
def test_every_alignment_and_every_target(device, classes):
    logits, _ = batch(21, classes, device, torch.bfloat16)
    assert_right(logits, torch.arange(21, device=device) % classes)


def test_a_weight_for_each_row_and_another_ignore_index(device):
    logits, target = batch(4, 21, device)
    weights = torch.tensor([1.0, 2.0, 0.0, -3.0], device=device)
    assert_right(logits, target.clamp(min=0), weights, ignore_index=0, reduction="none")


def test_views(device):
    logits, target = batch(6, 37, device)
    assert_right(logits[:, :30], target.clamp(max=29))
    assert_right(logits[::2, 1:], target.clamp(max=29)[::2])
    assert_right(logits.T[:4], target.clamp(max=5)[:4])


def test_extreme_rows(device):
    logits, _ = batch(3, 2101, device)
    logits[0] -= 1e7
    logits[1, :-9] = -math.inf
    logits[2, 5] = 1e4
    assert_right(logits, torch.tensor([7, 2100, 0], device=device), reduction="none")


@pytest.mark.parametrize("rows", [0, 2])
def test_nothing_counts(device, rows):
    logits = torch.randn(rows, 37, device=device, requires_grad=True)
    loss = kernels_ref.cross_entropy(logits, torch.full((rows,), -100, device=device))
    loss.backward()
    assert loss.isnan() and not logits.grad.any()


def test_backward_twice(device):
    logits, target = batch(5, 37, device)
    loss = kernels_ref.cross_entropy(logits.requires_grad_(), target)
    loss.backward(retain_graph=True)
    once = logits.grad.clone()
    loss.backward(torch.tensor(2.0, device=device), retain_graph=True)
    loss.backward()
    torch.testing.assert_close(logits.grad, 4 * once)


def test_bad_input_is_named(device):
    logits, target = batch(5, 37, device)
    with pytest.raises(TypeError, match="int64"):
        kernels_ref.cross_entropy(logits, target.float())
    with pytest.raises(ValueError, match=r"shape \(5,\)"):
        kernels_ref.cross_entropy(logits, target[:4])
    with pytest.raises(ValueError, match="reduction"):
        kernels_ref.cross_entropy(logits, target, reduction="max")
    if device == "cpu":  # on a GPU, the assertion would end this process's use of it
        with pytest.raises(RuntimeError, match="neither a class"):
            kernels_ref.cross_entropy(logits, target + 37)


@pytest.mark.gpu
@pytest.mark.parametrize("classes, dtype", [(50_257, torch.bfloat16), (128_256, torch.float16)])
def test_real_vocabularies(device, classes, dtype):
    assert_right(*batch(300, classes, device, dtype), 1024.0)


@pytest.mark.gpu
def test_offsets_past_32_bits(device):
    logits, target = batch(42_800, 50_257, device, torch.bfloat16)
    loss = kernels_ref.cross_entropy(logits.requires_grad_(), target, reduction="sum")
    (grad,) = torch.autograd.grad(loss, logits)
    last = logits[-8:].detach().float().requires_grad_()
    spec.cross_entropy(last, target[-8:], reduction="sum").backward()
    torch.testing.assert_close(grad[-8:].float(), last.grad, rtol=0.01, atol=0)
