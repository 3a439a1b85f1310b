"""The latest report of each exercise, kept in `.ladder/` beside the notebooks."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from grader.report import Report

FOLDER = Path(".ladder")


class _Stored(BaseModel):
    format: Literal[1] = 1
    report: Report


def save(report: Report) -> None:
    """A report that says nothing about the answer does not replace one that did."""
    if report.status in ("blank", "grader_error"):
        return
    FOLDER.mkdir(exist_ok=True)
    partial = FOLDER / f"{report.exercise}.{os.getpid()}.tmp"
    partial.write_text(_Stored(report=report).model_dump_json(), "utf-8")
    partial.replace(FOLDER / f"{report.exercise}.json")


def latest(exercise: str) -> Report | None:
    try:
        return _Stored.model_validate_json((FOLDER / f"{exercise}.json").read_bytes()).report
    except (FileNotFoundError, ValidationError):
        return None
