"""Picks an answer's definition and everything that it reaches."""

import builtins
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from grader.collect.cells import Cell
from grader.collect.statements import Statement, statements
from grader.report import Line
from grader.worker.faults import ANSWER_FILE


@dataclass(frozen=True)
class Answer:
    source: str
    places: tuple[str, ...]  # where each line of `source` came from
    notes: tuple[str, ...] = ()

    def line(self, number: int | None) -> Line | None:
        if number is None or not 1 <= number <= len(self.places):
            return None
        text = self.source.split("\n")[number - 1].strip()
        return Line(place=self.places[number - 1], text=text)

    def placed(self, detail: str) -> str:
        """A worker numbers lines as in `source`. The learner needs the cell and its line."""

        def place(found: re.Match[str]) -> str:
            line = self.line(int(found[1]))
            return line.place if line else found[0]

        return re.sub(rf"{re.escape(ANSWER_FILE)}, line (\d{{1,9}})", place, detail)


@dataclass(frozen=True)
class NoAnswer:
    reason: Literal["missing", "blank", "syntax"]
    line: Line | None = None
    detail: str = ""


class Collector:
    """Names mean what they meant at the end of the answer's cell, so later cells cannot change
    an earlier answer. A name that is still unbound there takes its last later definition."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._statements: list[Statement] = []
        self._cells: list[Cell] = []  # of each statement
        self._ends: list[int] = []  # for each statement, the position after its cell
        self._broken: list[tuple[int, Cell, SyntaxError]] = []
        self._touching: dict[str, list[int]] = defaultdict(list)
        for cell in cells:
            found = statements(cell.source)
            if isinstance(found, SyntaxError):
                self._broken.append((len(self._statements), cell, found))
                continue
            self._statements += found
            self._cells += [cell] * len(found)
            self._ends += [len(self._statements)] * len(found)
        for position, statement in enumerate(self._statements):
            for name in statement.binds | statement.changes:
                self._touching[name].append(position)

    def mentions(self, name: str) -> bool:
        return bool(self._definitions(name) or self._syntax_error(name))

    def collect(self, name: str) -> Answer | NoAnswer:
        unfinished = None
        for position in reversed(self._definitions(name)):
            kept, unbound = self._reach(position)
            problem = self._blank(kept) or next(
                filter(None, map(self._syntax_error, unbound)), None
            )
            if problem is None:
                return self._assemble(kept, self._syntax_error(name, after=position))
            unfinished = unfinished or problem
        return self._syntax_error(name) or unfinished or NoAnswer("missing")

    def _definitions(self, name: str) -> list[int]:
        """Imports count, so that borrowing an answer is refused for what it is."""
        return [
            position
            for position in self._touching.get(name, [])
            if name in self._statements[position].binds
            or _defines(self._statements[position].text, name)
        ]

    def _reach(self, root: int) -> tuple[list[int], list[str]]:
        """A function's globals are looked up when it is called, which for a function that
        another statement calls at once is earlier than the end of the answer's cell."""
        horizon = self._ends[root]
        seen, unbound, todo = {(root, horizon)}, [], [(root, horizon)]
        while todo:
            position, called_at = todo.pop()
            statement, now = self._statements[position], min(position, horizon)
            uses = [(name, now, when) for name in statement.uses_now for when in (now, called_at)]
            uses += [(name, called_at, called_at) for name in statement.uses_later]
            for name, before, when in sorted(uses):
                found = self._bound(name, before)
                if not found and not hasattr(builtins, name):
                    found = self._bound(name, horizon) or self._bound(name, len(self._statements))
                    found += self._bound("*", before)
                    unbound += [] if found else [name]
                fresh = {(reached, when) for reached in found} - seen
                todo += fresh
                seen |= fresh
        return sorted({position for position, _ in seen}), unbound

    def _bound(self, name: str, before: int) -> list[int]:
        """The last binding of a name, and what altered its value after that."""
        found = []
        for position in reversed(self._touching.get(name, [])):
            if position < before:
                found.append(position)
                if name in self._statements[position].binds:
                    break
        imports = [position for position in found if self._statements[position].is_import]
        if imports and found[-1] in imports:
            return imports  # `torch.manual_seed(0)` is not part of what `torch` means
        return found

    def _blank(self, kept: list[int]) -> NoAnswer | None:
        for position in kept:
            statement = self._statements[position]
            if statement.blank_line:
                text = statement.text.split("\n")[statement.blank_line - statement.line].strip()
                place = f"{self._cells[position].label}, line {statement.blank_line}"
                return NoAnswer("blank", Line(place=place, text=text))
        return None

    def _syntax_error(self, name: str, after: int = -1) -> NoAnswer | None:
        for position, cell, error in reversed(self._broken):
            if position > after and _defines(cell.source, name):
                place = f"{cell.label}, line {error.lineno or 1}"
                line = Line(place=place, text=(error.text or "").strip()[:200])
                return NoAnswer("syntax", line, f"{type(error).__name__}: {error.msg}")
        return None

    def _assemble(self, kept: list[int], later: NoAnswer | None) -> Answer:
        lines: list[str] = []
        places: list[str] = []
        for position in kept:
            statement = self._statements[position]
            for number, text in enumerate(statement.text.split("\n"), statement.line):
                lines.append(text)
                places.append(f"{self._cells[position].label}, line {number}")
        notes = []
        if later and later.line:
            notes = [f"An earlier version was graded: the later one has a {later.detail} "
                     f"({later.line.place})."]  # fmt: skip
        return Answer("\n".join(lines) + "\n", tuple(places), tuple(notes))


def _defines(text: str, name: str) -> bool:
    """Judged from the text alone, for cells that do not parse and for `def`s inside an `if`."""
    return re.search(rf"^(?:[ \t]*def\s+{name}\b|{name}\s*[:=])", text, re.MULTILINE) is not None
