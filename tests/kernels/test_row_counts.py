"""The products and attention choose tiles by the row count, yet a new one never compiles."""

from dataclasses import replace

import pytest
import torch
from compiles import no_compiles
from hypothesis import given, settings
from hypothesis import strategies as st

import kernels_ref
from benchmarks.kernels import passes
from benchmarks.kernels.arguments import arguments
from benchmarks.kernels.cases import Case
from kernels_ref.hopper import gemm_menu, gemm_plan
from kernels_ref.ops import _gemm_portable

sides = st.integers(0, 92).map(lambda power: 16 * round(1.1**power))
KINDS = [("plain", "m"), ("plain", "k"), ("symmetric", "mn"), ("grouped", "m")]


def kernel_of(choice):
    return gemm_plan.Choice(*choice).kernel


@pytest.mark.parametrize("module", [gemm_menu, _gemm_portable], ids=["Hopper", "portable"])
@settings(max_examples=40, deadline=None)
@given(st.sampled_from(KINDS), sides, sides, sides, st.lists(sides, min_size=5), st.booleans())
def test_the_first_menu_serves_every_row_count(module, kind, m, n, k, row_counts, on_lines):
    first = gemm_plan.Product(kind[0], 1, m, n, k, True, 132, kind[1]).with_rows(m)
    kernels = set(map(kernel_of, module.menu(first)))
    assert len(kernels) <= gemm_menu.MOST_KERNELS
    for rows in row_counts:
        later = first.with_rows(rows)._replace(on_lines=on_lines)
        assert kernel_of(module.choose(later)) in kernels


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("case", "dimension", "most"),
    [
        (Case("matmul", (0, 1024, 392), passes="backward", option="gelu"), 0, 100_000),
        (Case("matmul", (0, 256, 136), dtype="float32", passes="backward"), 0, 100_000),
        (Case("linear_cross_entropy", (0, 128, 1001), passes="both"), 0, 100_000),
        (Case("gram", (0, 1024)), 0, 20_000),
        (Case("grouped_matmul", (6, 0, 256, 512)), 1, 100_000),
        (Case("attention", (1, 2, 0, 64), passes="backward"), 2, 100_000),
        (Case("attention_int8", (1, 2, 0, 64)), 2, 100_000),
    ],
    ids=lambda value: f"{value.op}-{value.dtype}" if isinstance(value, Case) else "",
)
def test_only_the_first_row_count_compiles(case, dimension, most):
    def call(rows):
        shape = *case.shape[:dimension], rows, *case.shape[dimension + 1 :]
        each = replace(case, shape=shape)
        passes.bound(each, getattr(kernels_ref, case.op), arguments(each))()

    assert_compiles_once(call, most)


@pytest.mark.gpu
def test_only_the_first_count_of_keys_compiles():
    def call(keys):
        q, k = (torch.randn(2, n, 64, device="cuda", dtype=torch.bfloat16) for n in (1, keys))
        kernels_ref.attention(q, k, k)

    assert_compiles_once(call, 100_000)


def assert_compiles_once(call, most):
    call(600)
    for rows in sorted({round(most ** (step / 100)) for step in range(101)}):
        with no_compiles():
            call(rows)
