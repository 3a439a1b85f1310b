"""The calls that a learner makes."""

import inspect
import os
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import Image, display

from grader import catalog
from grader.collect import copying
from grader.collect.cells import Cell, History, read_cells
from grader.errors import UsageError
from grader.grading import check_cells
from grader.listings import Stages
from grader.report import Report
from grader.show import html, terminal
from grader.show.cards import Card, copies_card, hint_card, machine_card, report_card
from grader.show.standing import standing_card
from grader.work import folders
from grader.work.progress import latest
from grader.work.standing import standing
from grader.worker.client import start_server

Named = Callable[..., Any] | str

_shell = get_ipython()
_history = History(_shell) if _shell else None
_home = folders.home().resolve()  # now, so that a later `%cd` does not scatter the results
_hints_shown: Counter[str] = Counter()
if _shell:
    start_server()  # ready by the time the first exercise has been read


def check(answer: Named) -> Report:
    """Grade an answer on the visible and hidden cases, and show the result."""
    report = check_cells(catalog.find(_name(answer)), _cells(answer), _home)
    _show(report_card(report))
    return report


def run(function: Named, *arguments: Any) -> Any:
    """Call any function of yours on your own arguments, where it can do the notebook no harm.

    Tensors are updated as by a direct call. Shows what it printed and what its kernels touched.
    """
    from grader.playing import play

    card, value = play(_name(function), _cells(function), arguments)
    _show(card)
    return value


def hint(answer: Named) -> None:
    """Show one more hint each time."""
    exercise = catalog.find(_name(answer))
    _hints_shown[exercise.name] += 1
    _show(hint_card(exercise, _hints_shown[exercise.name]))


def roofline(ladder: Named, workload: str | None = None, *, save: str | Path | None = None) -> None:
    """Draw a ladder's roofline with your checked rungs on it, for one workload or for all.

    Name the ladder to see all of it. Pass an answer to see its ladder up to that rung.
    """
    from grader.figures.roofline import draw_roofline
    from grader.figures.style import png

    name = _name(ladder)
    whole = catalog.ladders().get(name) if isinstance(ladder, str) else None
    top = None if whole else catalog.exercises().get(name)
    found = top.ladder if top else whole
    if found is None:
        raise UsageError(f"{name!r} has no roofline. These do: {', '.join(catalog.ladders())}.")
    image = png(draw_roofline(found, workload, partial(latest, _home), top))
    if save or not _shell:
        Path(save or f"{found.name}_roofline.png").write_bytes(image)
    if _shell:
        display(Image(image, retina=True, alt=f"The roofline of {found.name}"))


def progress() -> None:
    """Show what has passed, what is pending and what is next."""
    _show(standing_card(standing(_home), Path(os.path.relpath(_home))))


def this_machine() -> None:
    """Run known kernels, and show what this machine can grade."""
    from grader.doctor import examine

    _show(machine_card(list(examine())))


def disassemble(function: Named, *arguments: Any) -> Stages:
    """Compile what a function of yours launches for an H100, and return every stage's listing.

    Nothing runs, so only the tensors' shapes, strides and dtypes matter.
    """
    from grader.playing import compile_only

    card, stages = compile_only(_name(function), _cells(function), arguments)
    if card:
        _show(card)
    return stages


def copy_answers(*names: str, folder: str | Path = ".") -> None:
    """Add your saved answers from other lessons to this cell's text, in front of this call.

    Nothing that the cell holds is changed. Run it again to define the copies.
    """
    if _shell is None:
        raise UsageError("`copy_answers` writes into a cell, so it needs a notebook.")
    cell = cells_so_far()[-1].source
    file_of = partial(copying.notebook_in, Path(folder))
    checked = partial(latest, folders.home(Path(folder)))
    copies = copying.find_copies([_name(name) for name in names], cell, file_of, checked)
    if any(copy.text for copy in copies):
        _shell.set_next_input(copying.with_copies(cell, copies), replace=True)
    _show(copies_card(copies))


def cells_so_far() -> list[Cell]:
    return _cells("any")


def _name(answer: Named) -> str:
    name = answer if isinstance(answer, str) else getattr(answer, "__name__", None)
    if not isinstance(name, str) or not name.isidentifier():
        raise UsageError(f"Pass the function itself, as in check(add), not {answer!r:.80}.")
    return name


def _cells(answer: Named) -> list[Cell]:
    """A function from a module is read from its file; any other, from the cells run so far."""
    module = sys.modules["__main__"] if isinstance(answer, str) else inspect.getmodule(answer)
    if _history and getattr(module, "__name__", "__main__") == "__main__":
        return _history.cells()
    if (file := getattr(module, "__file__", None)) is None:
        raise UsageError("Kernels need their source: define the answer in a notebook or a file.")
    return read_cells(Path(file))


def _show(card: Card) -> None:
    if _shell:
        display({"text/html": html.render(card), "text/plain": terminal.plain(card)}, raw=True)
    else:
        terminal.show(card)
