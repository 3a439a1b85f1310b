"""A mistake, and the evidence for it in one case."""

from dataclasses import dataclass

from grader.mistakes import Mistake
from grader.protocol import Picture


@dataclass(frozen=True)
class Finding:
    mistake: Mistake
    detail: str = ""
    line: int | None = None
    picture: Picture | None = None
