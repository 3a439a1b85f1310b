"""Where in the kernel's source a thread is."""

import linecache
import os
import sys
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

Site = tuple[tuple[str, int, Any], ...]
"""The call stack, innermost first, as file, line and span. A GPU's compiler pastes helpers in, so
one line that is reached by two paths is two instructions."""

MODEL = f"{Path(__file__).parent}{os.sep}"
COURSE = f"{Path(__file__).parents[2]}{os.sep}"

_positions: dict[int, tuple[CodeType, list[Any]]] = {}  # by id: equal code may differ in its file


def here() -> Site:
    stack = []
    frame: FrameType | None = sys._getframe(2)
    while frame:
        code = frame.f_code
        if not code.co_filename.startswith(MODEL):
            if id(code) not in _positions:
                spans = code.co_positions()
                _positions[id(code)] = code, [(code.co_filename, s[0], s) for s in spans]
            stack.append(_positions[id(code)][1][frame.f_lasti // 2])
        frame = frame.f_back
    return tuple(stack)


def lines(site: Site) -> list[tuple[str, int]]:
    """Files and line numbers, innermost first: the learner's own, if there are any."""
    found = [(file, number) for file, number, _ in site]
    return [line for line in found if not line[0].startswith(COURSE)] or found


def quote(site: Site, depth: int = 1) -> str:
    """The innermost line, and where its `depth - 1` callers are."""
    found = lines(site)[:depth]
    if not found:
        return "the kernel"
    places = [
        f"line {number}" if Path(file).stem.isdigit() else f"{Path(file).name}, line {number}"
        for file, number in found  # Jupyter names each cell's file with a number
    ]
    text = linecache.getline(*found[0]).split("  #")[0].strip()
    return f"`{text}` ({'; called from '.join(places)})"
