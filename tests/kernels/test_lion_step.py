import random

import pytest
import torch
from accuracy import assert_like_spec

import kernels_ref
from kernels_ref import spec


def state(size, device):
    """Eighths, so that 0.9 m + 0.1 g is far from 0 unless both are 0."""
    params = torch.rand(size, device=device) + 1
    return params, *(torch.randint(-8, 9, (2, size), device=device) / 8)


def assert_right(params, grads, moments):
    def stepped(op):
        def call(params, grads, moments):
            op(params, grads, moments, 0.1, (0.9, 0.75), 0.5)
            return params, moments

        return call

    before = [[tensor.clone() for tensor in tensors] for tensors in (params, grads, moments)]
    got = stepped(kernels_ref.lion_step)(params, grads, moments)
    assert_like_spec(got, stepped(spec.lion_step), *before)
    assert all(map(torch.equal, grads, before[1]))


@pytest.mark.parametrize("seed", range(3))
def test_any_sizes_at_any_alignment(device, seed):
    sizes = random.Random(seed).choices([0, 1, 7, 64, 2048, 2056, 5001], k=7)
    assert_right(*(flat.split(sizes) for flat in state(sum(sizes), device)))


@pytest.mark.parametrize(("start", "size"), [(0, 0), (0, 1), (0, 1024), (0, 1031), (1, 1032)])
def test_one_param_and_nothing_beside_it(device, start, size):
    flats = state(1200, device)
    before = [flat.clone() for flat in flats]
    assert_right(*([flat[start : start + size]] for flat in flats))
    for flat, old in zip(flats, before, strict=True):
        old[start : start + size] = flat[start : start + size]
        assert torch.equal(flat, old)


def test_dtypes_and_views(device):
    first, second, third = (state(64, device) for _ in range(3))
    mixed = first[0].bfloat16(), first[1].half(), first[2]
    transposed = second[0].view(8, 8).T, second[1].view(8, 8), second[2].view(8, 8)
    assert_right(*zip(mixed, transposed, [tensor[::2] for tensor in third], strict=True))


def test_layouts_that_differ_within_a_triple(device):
    p, g, m = (tensor.view(4, 16) for tensor in state(64, device))
    assert_right([p.T], [g.T.contiguous()], [m.T])


def test_a_graph_made_before_the_step_is_refused(device):
    p, g, m = state(64, device)
    loss = p.requires_grad_().square().sum()
    kernels_ref.lion_step([p], [g], [m], 0.1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_bad_input_is_named_and_changes_nothing(device):
    (p, g, m), (q, h, n) = state(64, device), state(32, device)
    before = p.clone()
    for lists, message in (
        (([p, q], [g], [m, n]), "2 params, 1 grads"),
        (([p, q], [g, g], [m, n]), "shapes"),
        (([p, p], [g, g], [m, m]), "twice"),
        (([p, q], [g, h.double()], [m, n]), "float64"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            kernels_ref.lion_step(*lists, 0.1)
    kernels_ref.lion_step([], [], [], 0.1)
    assert torch.equal(p, before)


@pytest.mark.gpu
def test_a_long_uneven_list(device):
    sizes = [5_000_000, *range(4096, 4396)]
    assert_right(*(flat.split(sizes) for flat in state(sum(sizes), device)))
