"""A CuTe DSL compile error is a few plain words at the learner's own line."""

import pytest
import torch
from answers import check, edited, solution

from grader.collect.cells import Cell
from grader.playing import play

ERRORS = {
    "two types": ("row_sum_thread", "Float32(0)", "0", "for col", "`total` has type `Int32`"),
    "early return": ("row_sum_thread", "out[row] = total", "return", "return", "cannot `return`"),
    "out of scope": ("row_sum_thread", "    out[row]", "out[row]", "out[row]", "'total' is not"),
    "tuple": ("row_sum_thread", "thread_idx()[0]", "thread_idx()", "row =", "take `[0]`"),
    "load": ("row_sum_thread", "x[row, col]", "x[row, col, 0]", "total +=", "number of indices"),
    "store": ("row_sum_thread", "out[row]", "out[row, 0]", "out[row, 0]", "number of indices"),
    "no decorator": ("row_sum_thread", "@cute.kernel\n", "", "if row", "needs `@cute.jit`"),
    "in the kit": ("softmax_block", "terms * (1.0 / row_sum)", "row_sum", "store_share", "whole"),
}


@pytest.mark.parametrize(("name", "old", "new", "line", "words"), ERRORS.values(), ids=ERRORS)
def test_compile_error(name, old, new, line, words):
    report = check(name, edited(solution(name), {old: new}))
    assert (report.status, report.kind) == ("failed", "compile")
    assert report.line.text.startswith(line)
    assert words in report.detail and len(report.detail) < 300 and "\x1b" not in report.detail


def run(x):
    cells = [Cell("answer.py", solution("row_sum_block"))]
    return play("row_sum_block", cells, [x, torch.zeros(2)])[0]


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (torch.ones(2, 8).double(), "not torch.float64"),
        (torch.ones(8, 2).T, "take contiguous tensors"),
        (torch.ones(2, 8)[:, :5], "has a row stride"),
    ],
)
def test_run_refuses_other_tensors(x, words):
    card = run(x)
    assert card.look == "failed" and words in card.detail


def test_run_shows_the_outline():
    steps = [(row[1].split(".")[0], row[2]) for row in run(torch.ones(2, 8192)).table[2:]]
    assert steps == [
        ("shfl", "5"),
        ("st", "1"),
        ("bar", "1"),
        ("ld", "1"),
        ("shfl", "5"),
        ("st", "1"),
    ]
