"""solutions/NN_topic.py -> the worked notebook beside it, and the blank one in notebooks/."""

import copy
import re
from collections import Counter
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

from grader import catalog
from grader.collect import copying
from grader.collect.statements import BLANK
from grader.errors import UsageError
from grader.files import digest

NOTEBOOKS = catalog.ROOT / "notebooks"
SOLUTION = re.compile(r"^( *)### BEGIN SOLUTION\n.*?^ *### END SOLUTION$", re.MULTILINE | re.DOTALL)
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def worked(lesson: str) -> NotebookNode:
    """A cell with solution markers is an answer. A cell that is `check(name)` is its test."""
    source = catalog.source(lesson)
    if not source.exists():
        raise UsageError(f"{source} is missing. Building needs a checkout with solutions/.")
    notebook = nbformat.v4.new_notebook(metadata=copy.deepcopy(METADATA))
    untested = {exercise.name: exercise for exercise in catalog.lessons().get(lesson, [])}
    cells = jupytext.reads(source.read_text("utf-8"), "py:percent").cells
    seen: Counter[str] = Counter()

    def unique(name: str) -> str:
        seen[name] += 1
        return name if seen[name] == 1 else f"{name}_{seen[name]}"

    for read in cells:
        new = (
            nbformat.v4.new_code_cell if read.cell_type == "code" else nbformat.v4.new_markdown_cell
        )
        cell = new(read.source)
        if re.search("(BEGIN|END) SOLUTION", SOLUTION.sub("", cell.source)):
            raise UsageError(f"{source} has a solution marker without its partner.")
        tested = re.fullmatch(r"check\((\w+)\)", cell.source.strip())
        if tested and tested[1] in untested:
            cell.id, points = tested[1], untested.pop(tested[1]).points
            cell.metadata.update(editable=False, deletable=False)
            cell.metadata.nbgrader = _nbgrader(cell.id, grade=True, locked=True, points=points)
        elif SOLUTION.search(cell.source):
            cell.id = unique(f"{next(iter(untested), 'extra')}_answer")
            cell.metadata.nbgrader = _nbgrader(cell.id, solution=True)
        else:
            cell.id = unique(digest(cell.source.encode())[:10])
            if cell.cell_type == "code" and copying.asked_for(cell.source):
                # The call rewrites its cell, and would replace whatever was typed while it waited.
                cell.metadata.editable = False
        notebook.cells.append(cell)
    if untested:
        raise UsageError(f"{source} has no cell `check({next(iter(untested))})`.")
    return notebook


def _nbgrader(name: str, **set_: bool | int) -> dict[str, object]:
    unset = dict.fromkeys(("grade", "solution", "locked", "task"), False)
    return {"schema_version": 3, "grade_id": name, **unset, **set_}


def blanked(notebook: NotebookNode) -> NotebookNode:
    blank = copy.deepcopy(notebook)
    for cell in blank.cells:
        cell.source = SOLUTION.sub(rf"\1{BLANK}", cell.source)
    return blank


def _with_earlier_solutions(notebook: NotebookNode) -> NotebookNode:
    """As `copy_answers` would leave it. No blank is made from this, so none can hold them."""
    whole = copy.deepcopy(notebook)
    for cell in whole.cells:
        if cell.cell_type == "code" and (names := copying.asked_for(cell.source)):
            copies = copying.find_copies(names, cell.source, catalog.source, lambda _: None)
            cell.source = copying.with_copies(cell.source, copies)
            cell.metadata.jupyter = {"source_hidden": True}
    return whole


def stale(lessons: list[str]) -> dict[Path, str]:
    """The generated files that differ from their sources, and what they should hold."""
    wanted = {}
    for lesson in lessons:
        notebook = worked(lesson)
        versions = {
            catalog.SOLUTIONS: _with_earlier_solutions(notebook),
            NOTEBOOKS: blanked(notebook),
        }
        for folder, version in versions.items():
            wanted[folder / f"{lesson}.ipynb"] = stamped(version)
    return {p: text for p, text in wanted.items() if not p.exists() or p.read_text("utf-8") != text}


def lay_out(notebooks: dict[str, NotebookNode], folder: Path) -> list[Path]:
    """Writes each lesson's notebook, but never over anyone's work. Returns those left alone."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {folder / f"{lesson}.ipynb": notebook for lesson, notebook in notebooks.items()}
    kept = list(filter(holds_work, paths))
    for path in paths.keys() - kept:
        path.write_text(stamped(paths[path]), "utf-8")
    return kept


def stamped(notebook: NotebookNode) -> str:
    """A notebook's text, with the fingerprint that `holds_work` compares."""
    notebook.metadata["kernel_ladder"] = {"built": _fingerprint(notebook)}
    return nbformat.writes(notebook) + "\n"


def _fingerprint(notebook: NotebookNode) -> str:
    return digest(repr([cell.source for cell in notebook.cells]).encode())


def holds_work(path: Path) -> bool:
    """Whether anyone has typed in a notebook since it was built."""
    if not path.exists():
        return False
    try:
        notebook = nbformat.read(path, 4)
        return notebook.metadata["kernel_ladder"]["built"] != _fingerprint(notebook)
    except (ValueError, KeyError, AttributeError, nbformat.ValidationError):
        return True
