"""Lesson 22: copying earlier answers in, doing without them, and the race."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
import torch
from answers import check, edited, other
from hypothesis import given
from hypothesis import strategies as st

from grader import build, catalog, exhibits, notebook
from grader.classroom.handout import reveals
from grader.collect import copying
from grader.collect.answers import Collector
from grader.collect.cells import Cell, read_cells
from grader.collect.statements import BLANK
from grader.exhibits import capstone, training
from grader.grading import grade_notebook
from grader.kit import transformer
from grader.playing import play
from grader.report import Report

LESSON = "22_capstone"
WORKED = catalog.SOLUTIONS / f"{LESSON}.ipynb"
CELL = 'copy_answers("swiglu_fused", "swiglu_backward", "attention_causal")'


def save(path, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)


def copies_from(folder, cell=CELL, latest=lambda name: None):
    file_of = partial(copying.notebook_in, folder)
    return copying.find_copies(copying.asked_for(cell), cell, file_of, latest)


def defined_by(cell):
    names = {"copy_answers": lambda *_: None}
    exec(cell, names)
    return names


@pytest.fixture(scope="module")
def clashing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebooks")
    save(
        folder / "02_fusion.ipynb",
        "BLOCK = 1\ndef kernel(): return BLOCK\ndef swiglu_fused(): return kernel()",
        "%time 1\nBLOCK = 2\ndef swiglu_backward(): return kernel()",
    )
    save(
        folder / "13_attention.ipynb",
        "from math import *\ncalls = 0\ndef kernel():\n    global calls\n    calls += 1\n"
        "    return floor(2.5) + calls",
        "def attention_causal(): return kernel()",
    )
    return folder


def test_names_clash_with_nothing(clashing):
    cell = copying.with_copies(CELL, copies_from(clashing))
    names = defined_by(cell + "\nBLOCK = kernel = None")
    assert [names[name]() for name in copying.asked_for(CELL)] == [1, 2, 3]


TYPED = st.lists(st.sampled_from(["# é", "", "x = (\n 1)", "%time 1", "def swiglu_fused(): 0"]))


@given(before=TYPED, after=TYPED)
def test_what_was_typed_stays_and_nothing_is_copied_twice(clashing, before, after):
    cell = "\n".join([*before, CELL, *after])
    copies = copies_from(clashing, cell)
    written = copying.with_copies(cell, copies)
    assert written.startswith("\n".join(before)) and written.endswith("\n".join([CELL, *after]))
    assert bool(copies[0].text) == ("def swiglu_fused" not in cell)
    assert all(copy.own and not copy.text for copy in copies_from(clashing, written))


def test_an_edited_copy_is_kept_and_pointed_out(clashing):
    cell = copying.with_copies(CELL, copies_from(clashing)).replace("BLOCK = 2", "BLOCK = 5")
    stories = [copy.story for copy in copies_from(clashing, cell)]
    assert stories == ["here already", "here already, but not as in its lesson", "here already"]


def test_a_changed_answer_takes_over_and_its_old_copy_stays(tmp_path):
    cell = CELL
    for value in ("first", "second", "first"):
        save(tmp_path / "02_fusion.ipynb", f"def swiglu_fused(): return {value!r}")
        cell = copying.with_copies(cell, copies_from(tmp_path, cell))
        assert defined_by(cell)["swiglu_fused"]() == value
        collected = Collector([Cell("In [2]", cell)]).collect("swiglu_fused").source
        assert defined_by(collected)["swiglu_fused"]() == value
        assert not copies_from(tmp_path, cell)[0].text
    assert cell.count("def copy_of_") == 3


def test_the_highest_right_rung_is_taken(tmp_path):
    save(
        tmp_path / "13_attention.ipynb",
        "def attention_materialised(): return 'first'",
        "def attention_online(): return 'wrong'",
        f"def attention_causal():\n    {BLANK}",
        "def attention_int8(): return 'another op'",
    )
    failed = Report(exercise="attention_online", status="failed", max_points=2, message="")
    copies = copies_from(tmp_path, latest={failed.exercise: failed}.get)
    assert copies[2].story == (
        "copied `attention_materialised` (never checked), since this rung is still blank"
    )
    assert defined_by(copying.with_copies(CELL, copies))["attention_causal"]() == "first"


@pytest.mark.parametrize(
    "content, story",
    [
        (None, "there is no"),
        ('{"cells": [', "cut short"),
        ("x = 1", "it is missing"),
        ("def swiglu_fused(:", "it has a syntax error"),
        (f"def swiglu_fused():\n    {BLANK}", "it is still blank"),
    ],
)
def test_says_why_there_is_a_stand_in(tmp_path, content, story):
    if content and content.startswith("{"):
        (tmp_path / "02_fusion.ipynb").write_text(content)
    elif content:
        save(tmp_path / "02_fusion.ipynb", content)
    copy = copies_from(tmp_path)[0]
    assert story in copy.story and not copy.own and not copy.text


def test_a_saved_notebook_is_graded_alone(tmp_path, monkeypatch):
    """The learner has done one lesson in their own way, and only opened another. Here they
    have written the MLP, which is what calls the two copies."""
    with_default = {"n):\n": "n, UNUSED: tl.constexpr = TILE):\n"}
    save(tmp_path / "02_fusion.ipynb", "TILE = 8", edited(other("swiglu_fused"), with_default))
    nbformat.write(build.blanked(build.worked("06_norms")), tmp_path / "06_norms.ipynb")
    worked, cards = build.worked(LESSON), []
    saved = build.blanked(build.worked(LESSON))
    mlp = next(n for n, cell in enumerate(worked.cells) if "class GatedMlp" in cell.source)
    saved.cells[mlp].source = worked.cells[mlp].source
    (cell,) = (c for c in saved.cells if c.cell_type == "code" and copying.asked_for(c.source))
    shell = SimpleNamespace(set_next_input=lambda text, replace: cell.update(source=text))
    monkeypatch.setattr(notebook, "_shell", shell)
    monkeypatch.setattr(notebook, "_show", cards.append)
    monkeypatch.setattr(notebook, "cells_so_far", lambda: [Cell("In [2]", cell.source)])
    monkeypatch.setattr(notebook, "latest", lambda home, name: None)
    notebook.copy_answers(*copying.asked_for(cell.source), folder=tmp_path)
    assert [row[-1] for row in cards[0].table].count("yours") == cell.source.count("def copy_") == 2

    for path in list(tmp_path.iterdir()):
        path.unlink()
    nbformat.write(saved, tmp_path / "handed in.ipynb")
    report = grade_notebook(tmp_path / "handed in.ipynb")
    statuses = [exercise.status for exercise in report.exercises]
    assert (report.lesson, statuses) == (LESSON, ["passed", *["blank"] * 4]), report


def test_only_the_worked_notebook_holds_earlier_solutions():
    assert "stand_ins" not in Collector(read_cells(WORKED)).collect("training_step").source
    blank = build.blanked(build.worked(LESSON))
    sought = [found for lesson in catalog.lessons() for found in reveals.blanks(lesson)]
    earlier = [found for found in sought if found.lesson < LESSON]
    kit = Path(transformer.__file__).parent
    own = {
        f"grader/kit/{n}.py": (kit / f"{n}.py").read_text() for n in ("stand_ins", "transformer")
    }
    assert not [str(reveal) for reveal in reveals.in_lesson(LESSON, blank, own, earlier)]


def test_a_stand_in_earns_nothing_in_its_own_lesson():
    report = check("swiglu_fused", "from grader.kit.stand_ins import swiglu_fused")
    assert (report.kind, report.points) == ("host_work", 0)


def with_real_kernels(name, edits):
    return check(name, edited(Collector(read_cells(WORKED)).collect(name).source, edits))


def test_a_real_kernel_given_a_view_is_explained():
    assert ".contiguous()" in with_real_kernels("gated_mlp", {"dy.contiguous()": "dy"}).advice
    edits = {"1, 4).contiguous()": "1, 4)", "by_head.view(": "by_head.reshape("}
    assert with_real_kernels("transformer_block", edits).kind == "still_a_view"


def test_a_wait_is_shown_at_its_line():
    source = Collector(read_cells(catalog.source(LESSON))).collect("next_token_loss").source
    report = check("next_token_loss", edited(source, {"sum() / count": "sum() / int(count)"}))
    assert report.kind == "budget_waits" and "int(count)" in report.line.text


def test_the_small_model_follows_pytorch_and_learns_its_sentence():
    cells, sentence = read_cells(catalog.source(LESSON)), list(b"Fewer bytes, fewer trips.")
    _, own = play("learn_on_my_kernels", cells, [torch.tensor(sentence)])
    learn = defined_by(Collector(cells).collect("learn").source)["learn"]
    losses = learn(transformer.pytorch_step, torch.tensor(sentence))[0]
    assert (own[0] - losses).abs().max() < 0.03
    assert transformer.continued(own[1:], sentence[:1], len(sentence)) == sentence


def assert_as_the_lesson_says(runs):
    eager, own = (torch.tensor(runs[way].losses) for way in ("eager", "own"))
    assert len(own) == training.STEPS and own[-1] < 0.6 * own[0]
    assert (own - eager)[:12].abs().max() < 0.01 and (own - eager).mean().abs() < 0.03
    assert runs["own"].peak_bytes < runs["compiled"].peak_bytes < runs["eager"].peak_bytes
    assert all(spent > 0 for run in runs.values() for spent in run.kinds.values())


def test_the_recorded_race():
    runs = exhibits.recorded("capstone").contents.runs
    assert_as_the_lesson_says(runs)
    assert runs["compiled"].milliseconds < runs["own"].milliseconds < runs["eager"].milliseconds


@pytest.mark.gpu
def test_the_live_race():
    exhibit, note = capstone.race(read_cells(WORKED))
    assert exhibit.live, note
    assert_as_the_lesson_says(exhibit.contents.runs)
