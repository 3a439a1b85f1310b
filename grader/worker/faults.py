"""Stops an answer, and finds the learner's own line in whatever went wrong."""

import sys
import traceback
from collections.abc import Iterator

from grader.protocol import Fault, Picture

ANSWER_MODULE = "ladder_answer"
ANSWER_FILE = f"{ANSWER_MODULE}.py"
MAX_DETAIL = 1500


class Stop(BaseException):
    """Raised inside the answer. The first one counts even if the answer catches it."""

    first: Fault | None = None

    def __init__(self, kind: str, detail: str = "", picture: Picture | None = None) -> None:
        super().__init__(detail)
        frames = traceback.walk_stack(sys._getframe())
        line = next((n for frame, n in frames if is_answer(frame.f_code.co_filename)), None)
        Stop.first = Stop.first or Fault(kind=kind, detail=detail, line=line, picture=picture)


def is_answer(filename: str) -> bool:
    return filename.endswith(ANSWER_FILE)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def line_of(error: BaseException) -> int | None:
    """The innermost line of the answer in an exception or in those that caused it."""
    frames = [frame for cause in causes(error) for frame in traceback.walk_tb(cause.__traceback__)]
    return next((n for frame, n in reversed(frames) if is_answer(frame.f_code.co_filename)), None)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()[:MAX_DETAIL]
