"""Where Triton's interpreter differs from its compiler, ours follows the compiler.

On a GPU each of these checks also runs compiled, which tests the expectation itself.
"""

import pytest
import torch

from grader.cases import Case
from grader.collect.cells import Cell
from grader.exercise import Exercise
from grader.grading import check_cells
from grader.show import cards, terminal

KERNEL = """
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def recur(a, x, b, y):
    return a * b, x * b + y

@triton.jit
def kernel(x_ptr, out_ptr, n, half):
    i = tl.arange(0, 16)
    at = i[:, None] * 16 + i[None, :]
    x = tl.load(x_ptr + at)
    {}
    tl.store(out_ptr + at, y)

def probe(x, out):
    kernel[(1,)](x, out, 3, 0.5)
"""
DECAY = (0.5 ** (torch.arange(16.0) - torch.arange(16.0)[:, None])).triu().double()
INDEX = torch.arange(256).view(16, 16)

PROBES = {
    "bfloat16 sums": ("bfloat16", "y = x + x * 2", lambda x: 3 * x),
    "bfloat16 comparisons": ("bfloat16", "y = tl.where(x > 0, x, -x)", torch.abs),
    "bfloat16 reductions": ("bfloat16", "y = x + tl.sum(x * 0 + 1, 1)[:, None]", lambda x: x + 16),
    "bfloat16 products": ("bfloat16", "y = tl.dot(x, x)", lambda x: x @ x),
    "a run-time range": (
        "float32",
        "y = x\n    for k in range(n):\n        y += k.to(tl.float32)",
        lambda x: x + 3,
    ),
    "a float argument": ("float16", "y = x * half.to(tl.float16)", lambda x: x / 2),
    "and on tiles": (
        "float32",
        "y = tl.where(at > 9 and at < 99, x, 0)",
        lambda x: x * ((INDEX > 9) & (INDEX < 99)).to(x),
    ),
    "a scalar and a tile mask": ("float32", "y = tl.where((half > 0) & (x > 0), x, 0)", torch.relu),
    "max on tiles": ("float32", "y = max(x, 0.0)", torch.relu),
    "maximum skips NaN": ("float32", "y = tl.maximum(x, x * float('nan'))", lambda x: x),
    "libdevice": ("float32", "y = libdevice.tanh(x)", torch.tanh),
    "a custom scan": (
        "float32",
        "_, y = tl.associative_scan((x * 0 + 0.5, x), 1, recur)",
        lambda x: x @ DECAY.to(x),
    ),
    "a reversed scan": (
        "float32",
        "_, y = tl.associative_scan((x * 0 + 0.5, x), 1, recur, reverse=True)",
        lambda x: x @ DECAY.T.to(x),
    ),
    "sort": ("float32", "y = tl.sort(x, 1)", lambda x: x.sort(1).values),
    "methods": ("float32", "y = x - x.max(0)[None, :]", lambda x: x - x.amax(0)),
    "an exact dot": ("float32", "y = tl.dot(x, x, input_precision='ieee')", lambda x: x @ x),
}


def check(dtype, body, spec):
    case = Case("16 × 16", lambda d: {"x": d.randn(16, 16), "out": d.out(16, 16)}, dtype)
    exercise = Exercise("probe", "triton", spec, [case], hints=())
    return check_cells(exercise, [Cell("probe", KERNEL.format(body))])


@pytest.mark.parametrize("probe", PROBES.values(), ids=PROBES)
def test_follows_the_compiler(probe):
    report = check(*probe)
    assert report.status == "passed", terminal.plain(cards.report_card(report))


def test_a_float32_dot_has_tf32s_precision():
    assert check("float32", "y = tl.dot(x, x)", lambda x: x @ x).kind == "wrong_values"
