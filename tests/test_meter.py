"""The meter against brute force, and the rule for values."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from grader.judge.compare import wrong_elements
from grader.worker import numerics
from grader.worker.faults import Stop
from grader.worker.meter import Meter

ACCESS = st.lists(st.tuples(st.integers(-3, 70), st.booleans()), min_size=1, max_size=12)


@given(
    programs=st.lists(st.lists(ACCESS, max_size=3), min_size=1, max_size=4),
    width=st.integers(1, 8),
    transposed=st.booleans(),
)
def test_loads_are_counted_and_bounded_as_by_brute_force(programs, width, transposed):
    x = torch.zeros(200)[8:72].view(8, 8)[:, :width]
    valid = {8 * row + column for row in range(8) for column in range(width)}
    meter = Meter(wave=2)
    meter.space.add("x", x.T if transposed else x, "in", written=True)
    meter.begin_launch("kernel", len(programs))
    loads, waves = [], {}
    for number, accesses in enumerate(programs):
        meter.begin_program()
        for access in accesses:
            pointers = np.array([x.data_ptr() + 4 * offset for offset, _ in access], np.uint64)
            mask = np.array([on and offset in valid for offset, on in access])
            meter.load(pointers, mask, 4)
            loads.append([int(address) for address in pointers[mask]])
            waves.setdefault(number // 2, set()).update(loads[-1])
        meter.end_program()
    launch = meter.launch
    assert launch.load_bytes == 4 * sum(map(len, loads))
    assert launch.unique_bytes == 4 * len(set().union(*loads))
    assert launch.wave_bytes == 4 * sum(map(len, waves.values()))
    assert launch.load_sectors == sum(len({address // 32 for address in load}) for load in loads)

    for access in (access for accesses in programs for access in accesses):
        if any(on and offset not in valid for offset, on in access):
            pointers = np.array([x.data_ptr() + 4 * offset for offset, _ in access], np.uint64)
            with pytest.raises(Stop, match="invalid"):
                meter.load(pointers, np.array([on for _, on in access]), 4)


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=20))
def test_bfloat16_rounds_as_pytorch_does(values):
    rounded = numerics.from_bfloat16(numerics.to_bfloat16(np.array(values, np.float32)))
    assert rounded.tolist() == torch.tensor(values).bfloat16().tolist()


@given(
    seed=st.integers(0, 1000),
    exponent=st.integers(-4, 3),
    dtype=st.sampled_from([torch.float32, torch.float16, torch.bfloat16]),
)
def test_rounding_passes_and_a_tenth_off_fails_at_any_scale(seed, exponent, dtype):
    generator = torch.Generator().manual_seed(seed)
    want = (1 + torch.rand(3, 17, generator=generator, dtype=torch.float64)) * 10.0**exponent
    assert not wrong_elements(want.to(dtype), want).any()
    assert wrong_elements((1.1 * want).to(dtype), want, want.float()).all()


def test_special_values_pass_only_where_the_spec_has_them():
    values = torch.tensor([math.nan, math.inf, -math.inf, 0.0, 1.0])
    got, want = values.repeat(5, 1), values[:, None].repeat(1, 5).double()
    assert torch.equal(wrong_elements(got, want), ~torch.eye(5, dtype=torch.bool))
