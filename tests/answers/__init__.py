"""Answers that prove the graders.

`lNN_topic.py` lists a lesson's wrong answers as `WRONG`. `lNN_topic_other.py` answers every
exercise of the lesson correctly, in another way than the solution does.
"""

import importlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from grader import catalog
from grader.collect.answers import Collector
from grader.collect.cells import Cell, read_cells
from grader.grading import check_cells


@dataclass(frozen=True)
class Wrong:
    """A solution with `edits` made to it, which must be rejected as `kind`.

    `start` names another exercise whose solution is handed in: the rung below. `source` is added
    at the end, so it can redefine anything. `gpu` marks a mistake that only a GPU can show.
    """

    exercise: str
    about: str
    kind: str
    edits: dict[str, str] | None = None
    start: str | None = None
    source: str = ""
    gpu: bool = False

    def text(self):
        text = edited(solution(self.start or self.exercise), self.edits or {})
        alias = f"{self.exercise} = {self.start}\n" if self.start else ""
        return text + alias + self.source


@cache
def solution(name):
    lesson = catalog.lesson_of(catalog.find(name))
    return Collector(read_cells(catalog.SOLUTIONS / f"{lesson}.py")).collect(name).source


def other(name):
    lesson = catalog.lesson_of(catalog.find(name))
    return Path(__file__).with_name(f"l{lesson}_other.py").read_text("utf-8")


def edited(text, edits):
    for old, new in edits.items():
        assert old in text, f"the solution has no {old!r}"
        text = text.replace(old, new)
    return text


def wrong_answers(lesson):
    path = Path(__file__).with_name(f"l{lesson}.py")
    return importlib.import_module(f"answers.{path.stem}").WRONG if path.exists() else []


def check(name, text):
    return check_cells(catalog.find(name), [Cell("answer.py", text)])
