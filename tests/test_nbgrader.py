"""Stock nbgrader, with the config that we ship, against `ladder grade`."""

import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from grader import build, catalog
from grader.grading import grade_notebook

api = pytest.importorskip("nbgrader.api", reason="nbgrader is not installed")


@pytest.fixture
def course(tmp_path, monkeypatch):
    """nbgrader runs `alembic`, so the environment must be active."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    shutil.copy(catalog.ROOT / "nbgrader_config.py", tmp_path)
    (tmp_path / "source" / "ladder").mkdir(parents=True)
    return tmp_path


def nbgrader(course, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "nbgrader", *arguments], cwd=course, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def release(course, lessons):
    for lesson in lessons:
        shutil.copy(catalog.SOLUTIONS / f"{lesson}.ipynb", course / "source" / "ladder")
    nbgrader(course, "generate_assignment", "ladder")


def test_every_lesson_is_released_as_our_blank(course):
    release(course, catalog.lessons())
    for lesson, exercises in catalog.lessons().items():
        cells = nbformat.read(course / "release" / "ladder" / f"{lesson}.ipynb", 4).cells
        assert [c.source for c in cells] == [
            c.source for c in build.blanked(build.worked(lesson)).cells
        ]
        tests = [c.metadata.nbgrader for c in cells if c.metadata.get("nbgrader", {}).get("grade")]
        assert [(t.grade_id, t.points, t.locked) for t in tests] == [
            (exercise.name, exercise.points, True) for exercise in exercises
        ]


def test_autograde_gives_the_same_points(course):
    """One exercise each of wrong, over budget and blank; the rest right, or pending."""
    lessons = ["01_roofline", "17_cluster_reduce"]
    release(course, lessons)
    folder = course / "submitted" / "s1" / "ladder"
    folder.mkdir(parents=True)
    for lesson in lessons:
        notebook = nbformat.read(course / "release" / "ladder" / f"{lesson}.ipynb", 4)
        for cell, solved in zip(notebook.cells, build.worked(lesson).cells, strict=True):
            if "def time_kernel" not in cell.source:
                cell.source = solved.source.replace("2 * m * k", "m * k").replace("), 1024", "), 2")
        nbformat.write(notebook, folder / f"{lesson}.ipynb")
    nbgrader(course, "autograde", "ladder")

    with api.Gradebook(f"sqlite:///{course}/gradebook.db") as gradebook:
        reports = {
            lesson: grade_notebook(folder / f"{lesson}.ipynb").exercises for lesson in lessons
        }
        assert [report.points for report in reports["01_roofline"]] == [0, 1, 2, 1, 0]
        for lesson in lessons:
            for report in reports[lesson]:
                grade = gradebook.find_grade(report.exercise, lesson, "ladder", "s1")
                expected = (None, True) if report.pending_points else (report.points, False)
                assert (grade.auto_score, grade.needs_manual_grade) == expected
