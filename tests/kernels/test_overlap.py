from types import SimpleNamespace

import pytest
import torch
from accuracy import assert_like_spec

import kernels_ref
from kernels_ref import gpu, spec


@pytest.fixture(params=["before Hopper", "this GPU"])
def either_gpu(request, monkeypatch):
    if request.param == "before Hopper":
        ampere = SimpleNamespace(major=8, multi_processor_count=108)
        monkeypatch.setattr(gpu, "properties", lambda device: ampere)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "call",
    [
        lambda ops, x: ops.mul_sum(x, x, 0),
        lambda ops, x: ops.total_norm([x]),
        lambda ops, x: ops.hgrn(x, -x),
    ],
    ids=["mul_sum", "total_norm", "hgrn"],
)
def test_a_second_launch_never_sees_the_scratch_of_an_earlier_call(either_gpu, call):
    inputs = [scale * torch.rand(30_000, 96, device="cuda") for scale in range(1, 9)]
    for x, got in [(x, call(kernels_ref, x)) for x in inputs]:
        assert_like_spec(got, lambda x: call(spec, x), x, scale="tensor")
