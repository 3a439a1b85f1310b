"""`run` on the thread model: what a learner is shown."""

import pytest
import torch

from grader.collect.cells import Cell
from grader.errors import UsageError
from grader.playing import play
from grader.show import html, terminal

KERNEL = """
def pass_left(me, stride):
    slots = me.shared("slots", 64 * stride)
    slots[me.thread * stride] = me.thread
    me.barrier()
    return slots[(me.thread + 1) % 64 * stride]
"""
DEMO = """
from grader.kit.threads import launch

def demo(stride):
    return launch(pass_left, stride, threads=64)
"""


def run(kernel, *arguments, demo=DEMO, name="demo"):
    return play(name, [Cell("In [1]", demo), Cell("In [2]", kernel)], arguments)


def test_it_returns_results_counts_conflicts_and_a_drawing():
    card, value = run(KERNEL, 4)
    assert value == [*range(1, 64), 0]
    assert ["barriers passed by one thread", "1"] in card.table
    assert card.pictures[0].rows == ["x---" * 8] * 4
    assert card.drawing.startswith(b"\x89PNG") and "<img" in html.render(card)


def test_shuffled_text_is_drawn_as_text():
    card, value = run("def pass_left(me, _): return me.shuffle(r'$\\x{$', me.lane ^ 1)", 1)
    assert value[0] == r"$\x{$" and card.drawing


def test_a_race_shows_both_of_the_learners_lines():
    card, value = run(KERNEL.replace("me.barrier()", "pass"), 1)
    shown = terminal.plain(card)
    assert value is None and "(In [2], line 4)" in shown and "(In [2], line 6)" in shown
    assert card.line.place == "In [2], line 4" and card.pictures[0].rows[0].startswith("10--")


def test_a_hazard_counts_though_it_is_caught():
    caught = DEMO.replace("    return launch(", "    with suppress(Exception): launch(")
    racy = KERNEL.replace("me.barrier()", "pass")
    card, _ = run(racy, 1, demo="from contextlib import suppress" + caught)
    assert card.look == "failed" and "race" in card.message


def test_an_exception_in_a_thread_shows_its_line():
    card, _ = run(KERNEL.replace("= me.thread", "= 1 / me.lane"), 1)
    assert "ZeroDivisionError" in card.detail and card.line.place == "In [2], line 4"


def test_an_endless_loop_is_stopped(monkeypatch):
    monkeypatch.setenv("LADDER_TIME_LIMIT", "1")
    card, _ = run(KERNEL.replace("me.barrier()", "while True: pass"), 1)
    assert "time limit" in card.message


def test_wrong_calls_say_what_to_do():
    with pytest.raises(UsageError, match="code of one thread"):
        run(KERNEL, 1, name="pass_left")
    with pytest.raises(UsageError, match="tolist"):
        run(KERNEL, torch.ones(1))
