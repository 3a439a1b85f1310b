"""What users stored opens whole. Each zip in stored/ was written by that release's commands, and
never changes: add one whenever a format does.

learner/ has the start page with an answer, and three results. class/ has the lesson of
docs/instructors.md, graded for two students, and the grades.csv that was exported.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from learners import ladder

pytestmark = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").glob("*.zip")), ids=lambda path: path.stem
)


def test_a_learners_folder(stored, tmp_path, monkeypatch):
    shutil.unpack_archive(stored, tmp_path)
    monkeypatch.chdir(tmp_path / "learner")
    ladder("update")
    standing = json.loads(ladder("progress", "--json"))
    begun = {e["exercise"]: e["status"] for e in standing["exercises"] if e["status"] != "blank"}
    assert begun == {"matmul_cost": "failed", "add": "passed", "row_sum_warp": "needs_gpu"}
    assert not standing["problems"]
    assert "value + value)  # my own way" in Path("notebooks/00_start.ipynb").read_text()


def test_a_course_folder(stored, tmp_path):
    def run(*arguments):
        """In a process of its own, since a course adds its lessons to the catalogue."""
        command = [sys.executable, "-m", "grader.cli", "class", *arguments]
        subprocess.run(command, cwd=tmp_path / "class", check=True)

    shutil.unpack_archive(stored, tmp_path)
    grades = tmp_path / "class/grades.csv"
    exported = grades.read_bytes()
    grades.unlink()
    run("export")
    assert grades.read_bytes() == exported
    run("feedback")
    assert "0 of 2" in (tmp_path / "class/feedback/student_b/50_relu/50_relu.html").read_text()
