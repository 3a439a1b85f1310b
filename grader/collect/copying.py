"""Copies earlier answers into the text of a cell, so that its notebook stands alone."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from textwrap import indent

from grader import catalog
from grader.collect.answers import Answer, Collector
from grader.collect.cells import read_cells
from grader.collect.statements import Statement, statements
from grader.errors import UsageError
from grader.exercise import Exercise
from grader.files import digest
from grader.report import Report

CALL = "copy_answers"
_MARKER = re.compile(r"(?m)^ *### (BEGIN|END) SOLUTION *\n?")
_UNFINISHED = {"blank": "is still blank", "syntax": "has a syntax error", "missing": "is missing"}


@dataclass(frozen=True)
class Copy:
    name: str
    lesson: str
    story: str  # for the learner
    text: str = ""  # to add to the cell
    own: bool = False  # whether the name will mean the learner's code


def find_copies(
    names: Sequence[str],
    cell: str,
    file_of: Callable[[str], Path],
    latest: Callable[[str], Report | None],
) -> list[Copy]:
    """`file_of` finds a lesson's file, and `latest` an exercise's last check. A name that `cell`
    defines already is copied again only if its lesson has changed since its last copy."""
    read = cache(lambda lesson: _read(file_of(lesson)))
    defined = {name for s in _parsed(cell) if not s.is_import for name in s.binds}
    copies = []
    for exercise in map(catalog.find, dict.fromkeys(names)):
        copy = _best(exercise, read, latest)
        heads = re.findall(rf"(?m)^def copy_of_{exercise.name}\(\):.*", cell)
        outdated = copy.text and heads and heads[-1] not in copy.text
        if exercise.name in defined and not outdated:
            differs = copy.text and copy.text not in cell
            story = "here already" + ", but not as in its lesson" * bool(differs)
            copy = Copy(copy.name, copy.lesson, story, own=True)
        copies.append(copy)
    return copies


def with_copies(cell: str, copies: Sequence[Copy]) -> str:
    """All of the cell's text, with the copies in front of the call that asked for them."""
    lines = cell.split("\n")
    calls = [s.line - 1 for s in _parsed(cell) if CALL in s.uses_now]
    at = calls[-1] if calls else len(lines)
    added = [f"\n{copy.text}\n" for copy in copies if copy.text]
    return "\n".join([*lines[:at], *added, *lines[at:]])


def without_copies(cell: str) -> str:
    return re.sub(r"(?ms)\ndef copy_of_(\w+)\(\):.*?^\1 = copy_of_\1\(\)\n\n", "", cell)


def asked_for(cell: str) -> list[str]:
    """The names in the cell's call of `copy_answers`, if it has one."""
    calls = (ast.parse(s.text) for s in _parsed(cell) if CALL in s.uses_now)
    nodes = (node for call in calls for node in ast.walk(call) if isinstance(node, ast.Call))
    return [str(name.value) for n in nodes for name in n.args if isinstance(name, ast.Constant)]


def _parsed(source: str) -> tuple[Statement, ...]:
    found = statements(source)
    return () if isinstance(found, SyntaxError) else found


def notebook_in(folder: Path, lesson: str) -> Path:
    """nbgrader gives each lesson a folder of its own."""
    return (folder / lesson if (folder / lesson).is_dir() else folder) / f"{lesson}.ipynb"


def _read(path: Path) -> Collector | str:
    """Or why not."""
    try:
        return Collector(read_cells(path)) if path.exists() else f"there is no `{path}`"
    except UsageError as error:
        return str(error).rstrip(".")


def _best(
    exercise: Exercise,
    read: Callable[[str], Collector | str],
    latest: Callable[[str], Report | None],
) -> Copy:
    """The highest rung that is finished, and was not found wrong. Rungs share their arguments."""
    name, lesson = exercise.name, catalog.lesson_of(exercise)
    if isinstance(collector := read(lesson), str):
        return Copy(name, lesson, collector)
    rungs = catalog.rungs(exercise.ladder) if exercise.ladder else [exercise]
    problems: list[str] = []
    for rung in reversed(rungs[: rungs.index(exercise) + 1]):
        answer, report = collector.collect(rung.name), latest(rung.name)
        if not isinstance(answer, Answer):
            problems.append(_UNFINISHED[answer.reason])
        elif report and not report.points:
            problems.append("did not pass its last check")
        else:
            story = (
                "copied" + f" `{rung.name}`" * bool(problems) + " (never checked)" * (not report)
            )
            story += f", since this rung {problems[0]}" if problems else ""
            return Copy(name, lesson, story, _enclosed(name, rung.name, lesson, answer), own=True)
    return Copy(name, lesson, f"it {problems[0]}")


def _enclosed(name: str, rung: str, lesson: str, answer: Answer) -> str:
    """Inside a function, the answer's names can clash with nobody's."""
    parts = _parsed(_MARKER.sub("", answer.source))
    outside = [s.text for s in parts if "*" in s.changes]  # `import *` is not allowed inside
    nodes = list(ast.walk(ast.parse(answer.source)))
    shared = sorted({name for n in nodes if isinstance(n, ast.Global) for name in n.names})
    body = f"global {', '.join(shared)}\n" if shared else ""
    for part in parts:
        if part.text not in outside and "from __future__" not in part.text:
            body += f"{part.text}\n" if part.is_import else f"\n{part.text.rstrip()}\n"
    for wanted in sorted(_only_in_signatures(nodes) & {n for part in parts for n in part.binds}):
        body += f'\nglobals().setdefault("{wanted}", {wanted})  # where Triton looks for it\n'
    return "\n".join([
        *outside,
        f"def copy_of_{name}():  # from {lesson}, version {digest(body.encode())[:8]}",
        indent(f"{body}\nreturn {rung}".lstrip("\n"), "    "),
        f"\n\n{name} = copy_of_{name}()",
    ])  # fmt: skip


def _only_in_signatures(nodes: Sequence[ast.AST]) -> set[str]:
    """Triton reads a kernel's defaults again, and a closure holds only what the body uses."""

    def names(*trees: ast.AST) -> set[str]:
        return {n.id for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Name)}

    kernels = (n for n in nodes if isinstance(n, ast.FunctionDef) and n.decorator_list)
    return {name for kernel in kernels for name in names(kernel.args) - names(*kernel.body)}
