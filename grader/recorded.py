"""The solutions' figures on an H100, stored once in `recorded.json`. `ladder record` writes it."""

from functools import cache
from pathlib import Path

from pydantic import BaseModel

from grader.model import Roofs
from grader.report import Rung

PATH = Path(__file__).with_name("recorded.json")


class LadderRecord(BaseModel):
    rungs: dict[str, dict[str, Rung]] = {}  # by exercise and workload
    rivals: dict[str, dict[str, float]] = {}  # microseconds, by workload and name


class Recording(BaseModel):
    gpu: str
    versions: dict[str, str]
    roofs: Roofs
    ladders: dict[str, LadderRecord] = {}


@cache
def recording() -> Recording:
    return Recording.model_validate_json(PATH.read_bytes())
