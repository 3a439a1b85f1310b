"""Finds the lessons (`grader/lessons/lNN_topic.py`) and their hidden cases."""

import difflib
import importlib
import pkgutil
import re
import runpy
from dataclasses import replace
from functools import cache
from pathlib import Path

from grader.cases import Case
from grader.errors import UsageError
from grader.exercise import Exercise, Ladder

ROOT = Path(__file__).resolve().parent.parent
SOLUTIONS = ROOT / "solutions"


@cache
def lessons() -> dict[str, list[Exercise]]:
    modules = pkgutil.iter_modules([str(Path(__file__).with_name("lessons"))])
    return {
        name[1:]: importlib.import_module(f"grader.lessons.{name}").EXERCISES
        for name in sorted(module.name for module in modules)
        if re.match(r"l\d\d_", name)
    }


@cache
def exercises() -> dict[str, Exercise]:
    return {exercise.name: exercise for lesson in lessons().values() for exercise in lesson}


def ladders() -> dict[str, Ladder]:
    return {e.ladder.name: e.ladder for e in exercises().values() if e.ladder}


def rungs(ladder: Ladder) -> list[Exercise]:
    return [exercise for exercise in exercises().values() if exercise.ladder is ladder]


def lesson_of(exercise: Exercise) -> str:
    return next(name for name, lesson in lessons().items() if exercise in lesson)


def find(name: str) -> Exercise:
    if name in exercises():
        return exercises()[name]
    close = difflib.get_close_matches(name, exercises(), n=1)
    way_on = f"Did you mean {close[0]}?" if close else "`ladder list` names them all."
    raise UsageError(f"There is no exercise named {name!r}. {way_on}")


@cache
def _hidden(lesson: str) -> dict[str, list[Case]]:
    path = SOLUTIONS / "hidden" / f"{lesson}.py"
    return runpy.run_path(str(path))["CASES"] if path.exists() else {}


def hidden_cases(exercise: Exercise) -> list[Case]:
    """Empty where solutions/ is not installed."""
    if exercise.name not in exercises():
        return []
    cases = _hidden(lesson_of(exercise)).get(exercise.name, [])
    return [replace(case, hidden=True) for case in cases]
