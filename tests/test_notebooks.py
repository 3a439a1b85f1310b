"""Runs every notebook in a real kernel, as a learner would."""

import nbformat
import pytest
from render import execute

from grader import build, catalog, machine
from grader.collect.statements import BLANK

LESSONS = list(catalog.lessons())


def run_notebook(path, folder):
    """Points and cards by exercise, read from the test cells as nbgrader reads them."""
    results = {}
    for cell in execute(path, folder).cells:
        outputs = cell.get("outputs", [])
        assert not [o for o in outputs if o.get("name") == "stderr"], cell.source
        if cell.metadata.get("nbgrader", {}).get("grade"):
            card, points = (output["data"]["text/plain"] for output in outputs)
            results[cell.metadata.nbgrader.grade_id] = int(points), card
    return results


@pytest.mark.parametrize("lesson", LESSONS)
def test_solution_earns_all_that_this_machine_can_award(lesson, tmp_path):
    results = run_notebook(catalog.SOLUTIONS / f"{lesson}.ipynb", tmp_path)
    assert list(results) == [exercise.name for exercise in catalog.lessons()[lesson]]
    for exercise in catalog.lessons()[lesson]:
        points, card = results[exercise.name]
        if exercise.needs_gpu and not machine.suits(exercise):
            assert points == 0 and "needs a GPU" in card, card
        else:
            assert points == exercise.points, card


@pytest.mark.parametrize("lesson", LESSONS)
def test_blank_runs_to_its_end_and_earns_nothing(lesson, tmp_path):
    path = tmp_path / "blank.ipynb"
    nbformat.write(build.blanked(build.worked(lesson)), path)
    results = run_notebook(path, tmp_path)
    assert len(results) == len(catalog.lessons()[lesson])
    assert all(points == 0 and card.startswith("○ blank") for points, card in results.values())


@pytest.mark.parametrize("lesson", LESSONS)
def test_generated_notebooks_are_fresh(lesson):
    """Both were built from today's source. A learner may have worked in them since, so the
    byte-for-byte comparison is `ladder build --check`, which CI runs."""
    for path, text in build.stale([lesson]).items():
        stamps = [nbformat.read(path, 4).metadata, nbformat.reads(text, 4).metadata]
        assert stamps[0].kernel_ladder == stamps[1].kernel_ladder, path


@pytest.mark.parametrize("lesson", LESSONS)
def test_blank_holds_no_solution_or_hidden_case(lesson):
    worked = build.worked(lesson)
    blank = build.blanked(worked)
    text = "\n".join(cell.source for cell in blank.cells)
    code = {line.strip() for line in text.splitlines()}
    blocks = [m[0] for cell in worked.cells for m in build.SOLUTION.finditer(cell.source)]
    assert text.count("    " + BLANK) == len(blocks) >= len(catalog.lessons()[lesson])
    assert "SOLUTION" not in text and "solutions.hidden" not in text
    for block in blocks:
        assert not {line.strip() for line in block.splitlines()[1:-1]} <= code, block
    assert not any(cell.get("outputs") for cell in blank.cells)
