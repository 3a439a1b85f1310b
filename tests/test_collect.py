import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grader.collect.answers import Answer, Collector
from grader.collect.cells import Cell, History
from grader.collect.statements import BLANK


def collect(*sources):
    return Collector([Cell(f"cell {n}", s) for n, s in enumerate(sources, 1)]).collect("f")


def value(answer):
    assert isinstance(answer, Answer), answer
    scope = {}
    exec(answer.source, scope)
    return scope["f"]()


@pytest.mark.parametrize(
    "cells",
    [
        ["def f(): return 0", "def f(): return 1"],
        ["def f(): return 1", f"def f():\n    {BLANK}"],
        [f"def f():\n    return 1\n    {BLANK}"],
        ["N = 1\ndef f(): return N", "N = 2"],
        ["def g(): return 1", "def f(): return g()", "def g(): return 2"],
        ["def f(): return g()", "def g(): return 1"],
        ["def f(): return g()", f"def g():\n    {BLANK}", "def g(): return 1"],
        ["A = 1; B = A; A = 5", "def f(): return A * B - 4"],
        ["N = 0\nN += 1", "def f(): return N"],
        ["sizes = []\nfor n in (1, 2):\n    sizes.append(n)", "def f(): return sizes[0]"],
        ["table = {}\ntable['n'] = 1\ndef f(): return table['n']"],
        ["try:\n    import nope as n\nexcept ImportError:\n    n = 1", "f = lambda: n"],
        ["from math import *", "def f(): return floor(1.5)"],
        ["import os.path\nimport os", "def f(): return len(os.path.sep)"],
        ["import math, missing_module", "math.sqrt(-1)", "def f(): return math.ceil(0.5)"],
        ["!pip install nothing", "%timeit 1 / 0\ndef f(): return 1", "input()"],
        ["%%time\ndef f(): return 1"],
        ["def f(): return 1", "%%bash\ndef f(): return 2"],
        ["def other(:", "def f(): return 1", "1 / 0"],
        ["def f():\r\n    return 1\r\n"],
        ["x = 1 / 0", "def f():\n    x = 1\n    return x"],
        ["é = 'é'; N = 1", "def f(): return N"],
        ["def twice(g): return lambda: 2 * g()", "@twice\ndef f(): return 0.5"],
        ["N = 1\ndef f(): return N\nif __name__ == '__main__':\n    N = 1 / 0"],
        ["if True:\n    def f(): return 1"],
    ],
)  # fmt: skip
def test_collects_what_the_answer_means(cells):
    assert value(collect(*cells)) == 1


@pytest.mark.parametrize(
    ("cells", "reason", "place"),
    [
        (["x = 1"], "missing", None),
        ([f"def g():\n    {BLANK}", "def f(): return g()"], "blank", "cell 1, line 2"),
        (["\ndef f():\n    return (1"], "syntax", "cell 1, line 3"),
        ([f"def f():\n    {BLANK}", "def f() return 1"], "syntax", "cell 2, line 1"),
        (["def g(:", "def f(): return g()"], "syntax", "cell 1, line 1"),
    ],
)
def test_says_why_there_is_no_answer(cells, reason, place):
    found = collect(*cells)
    assert (found.reason, found.line and found.line.place) == (reason, place)


def test_a_later_broken_version_is_pointed_out():
    answer = collect("def f(): return 1", "def f() return 2")
    assert value(answer) == 1 and "cell 2, line 1" in answer.notes[0]


def test_lines_lead_back_to_their_cells():
    answer = collect("import os\n\nN = 1", "# comment\ndef f():\n    return N")
    assert [answer.line(n).place for n in (1, 3)] == ["cell 1, line 3", "cell 2, line 3"]


def test_rerunning_a_helpers_cell_updates_the_answer():
    callbacks = []
    shell = types.SimpleNamespace(
        history_manager=types.SimpleNamespace(input_hist_raw=["", "N = 10"]),
        events=types.SimpleNamespace(register=lambda _, callback: callbacks.append(callback)),
    )
    history = History(shell)
    for cell_id, source in [
        ("helper", "def g(): return 1"),
        ("answer", "def f(): return N + g()"),
        ("helper", "def g(): return 2"),
        ("later", "def g(): return 3"),
    ]:
        callbacks[0](types.SimpleNamespace(cell_id=cell_id, raw_cell=source))
    assert value(Collector(history.cells()).collect("f")) == 12


NAME = st.sampled_from("abcd")
STATEMENT = st.one_of(
    st.builds("{} = {} * 2 + {}".format, NAME, NAME, st.integers(0, 9)),
    st.builds("{} += {}".format, NAME, NAME),
    st.builds("def g(): return {} - {}".format, NAME, NAME),
    st.builds("{} = g()".format, NAME),
    st.builds("for _ in range({}): {} += 1".format, st.integers(0, 2), NAME),
)
CELLS = st.lists(st.lists(STATEMENT, max_size=3).map("\n".join), max_size=5)


@given(before=CELLS, after=CELLS, name=NAME)
def test_the_answer_is_what_python_computes_at_the_end_of_its_cell(before, after, name):
    cells = [
        "a = 1\nb = 2\nc = 3\nd = 4\ndef g(): return a",
        *before,
        f"def f(): return {name}, g()",
    ]
    scope = {}
    exec("\n".join(cells), scope)
    assert value(collect(*cells, *after)) == scope["f"]()


@given(st.text("f def(:)\n\t=%!?\\'#\0é", max_size=30))
def test_no_cell_can_break_another(junk):
    assert value(collect(junk, "def f(): return 1")) == 1
