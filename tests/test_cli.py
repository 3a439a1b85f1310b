import json
import os
import shutil
import subprocess
import sys

import nbformat
import pytest
from answers import solution
from typer.testing import CliRunner

from grader import build, catalog
from grader.cli import app
from grader.collect import cells

LESSON = "01_roofline"
FULL = sum(exercise.points for exercise in catalog.lessons()[LESSON])


def ladder(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_list_loads_no_compiler():
    code = (
        "import sys; from grader.cli import app; app(['list', '--json'], standalone_mode=False);"
        "assert not {'torch', 'triton', 'cutlass', 'matplotlib', 'numpy'} & set(sys.modules)"
    )
    rows = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert {"exercise": "add", "lesson": LESSON, "needs_gpu": False, "max_points": 3} in rows


def test_doctor():
    result = ladder("doctor")
    assert result.exit_code == 0 and result.stdout.count("✓") >= 2


def test_check_exit_codes(tmp_path):
    path = tmp_path / "answer.py"
    path.write_text(solution("add"), "utf-8-sig", newline="\r\n")
    result = ladder("check", "add", path, "--json")
    assert result.exit_code == 0
    assert {"status": "passed", "points": 3}.items() <= json.loads(result.stdout).items()
    path.write_text(solution("add").replace("offsets < n", "offsets <= n"))
    result = ladder("check", "add", path)
    assert result.exit_code == 1 and "answer.py, line" in result.stdout
    assert ladder("check", "softmax_fused", path).exit_code == 1
    result = ladder("check", "softmax_fusd", path)
    assert result.exit_code == 2 and "Did you mean softmax_fused?" in result.stderr
    result = ladder("check", "add", tmp_path / "missing.py")
    assert result.exit_code == 2 and "No such file" in result.stderr


def test_a_bad_setting_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("LADDER_TIME_LIMIT", "soon")
    result = ladder("check", "add", catalog.SOLUTIONS / f"{LESSON}.py")
    assert result.exit_code == 2 and "LADDER_TIME_LIMIT" in result.stderr


def grade(*paths):
    result = ladder("grade", *paths, "--json")
    return result.exit_code, [json.loads(line) for line in result.stdout.splitlines()]


def test_a_mangled_notebook_is_graded_as_the_clean_one(tmp_path):
    notebook = build.worked(LESSON)
    blanks = [c for c in build.blanked(notebook).cells if "your code here" in c.source]
    scratch = [
        "!pip install x",
        "%timeit 1",
        "input()",
        "import os; os._exit(1)",
        "def check(_): 1",
    ]
    sources = [
        c.source for c in notebook.cells if c.cell_type == "code" and "check(" not in c.source
    ]
    sources = scratch + sources + sources[-3:] + [c.source for c in blanks if c.cell_type == "code"]
    mangled = [{"cell_type": "code", "source": s.splitlines(keepends=True)} for s in sources]
    path = tmp_path / "Copy of x (1).ipynb"
    path.write_text(json.dumps({"cells": mangled}), "utf-8-sig")
    (tmp_path / "grader.py").write_text("raise SystemExit")
    code, [graded] = grade(path)
    assert (code, graded["lesson"], graded["points"], graded["max_points"]) == (
        0,
        LESSON,
        FULL,
        FULL,
    )


def test_a_syntax_error_costs_one_exercise(tmp_path):
    path = tmp_path / "work.ipynb"
    path.write_text(nbformat.writes(build.worked(LESSON)).replace("flops / peak,", "flops / ,"))
    _, [graded] = grade(path)
    failed = [(r["exercise"], r["kind"]) for r in graded["exercises"] if r["status"] != "passed"]
    assert failed == [("time_floor", "syntax")] and graded["points"] == FULL - 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'{"cells": [{"cell_t', "cut short"),
        (b"%PDF-1.7 \xff\xfe\xfa", "not UTF-8"),
        (b"[1, 2]", "not a Jupyter notebook"),
        (b'{"cells": []}', "none of the course's exercises"),
        (None, "is over 50 MB"),
    ],
)
def test_an_unreadable_file_is_named_and_the_rest_are_graded(tmp_path, content, cause):
    bad, blank = tmp_path / "bad.ipynb", tmp_path / "blank.ipynb"
    bad.write_bytes(content or b"")
    if content is None:
        os.truncate(bad, cells.MAX_FILE_BYTES + 1)
    nbformat.write(build.blanked(build.worked(LESSON)), blank)
    code, [first, second] = grade(bad, blank)
    assert code == 1 and cause in first["error"] and first["points"] is None
    assert second["points"] == 0 and {r["status"] for r in second["exercises"]} == {"blank"}


def test_build_never_overwrites_work(tmp_path, monkeypatch):
    source = tmp_path / f"{LESSON}.py"
    shutil.copy(catalog.SOLUTIONS / source.name, source)
    (tmp_path / "notebooks").mkdir()
    monkeypatch.setattr(catalog, "SOLUTIONS", tmp_path)
    monkeypatch.setattr(build, "NOTEBOOKS", tmp_path / "notebooks")
    blank = tmp_path / "notebooks" / f"{LESSON}.ipynb"
    assert ladder("build", "01", "--check").exit_code == 1 and not blank.exists()
    assert ladder("build", "01").exit_code == ladder("build", "01", "--check").exit_code == 0

    with source.open("a") as file:
        file.write("\n# %%\nprint('a newer release')\n")
    assert ladder("build", "01").exit_code == 0 and "a newer release" in blank.read_text()

    work = blank.read_text().replace("raise NotImplementedError", "return mine", 1)
    blank.write_text(work)
    result = ladder("build", "01")
    assert result.exit_code == 1 and "left alone" in result.stderr and blank.read_text() == work


@pytest.mark.parametrize("system", [{"OS": "Windows_NT"}, {}])
def test_setup_stops_where_triton_has_no_wheels(tmp_path, system):
    uname = tmp_path / "uname"
    uname.write_text("#!/bin/sh\necho Darwin\n")
    uname.chmod(0o755)
    result = subprocess.run(
        ["make", "-f", catalog.ROOT / "Makefile", "lab"],
        cwd=tmp_path,
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"} | system,
        capture_output=True,
        text=True,
    )
    assert result.returncode and "WSL2" in result.stderr and "dev container" in result.stderr
    assert not (tmp_path / ".venv").exists()
