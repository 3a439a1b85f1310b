"""How long a learner waits on this machine: `python -m benchmarks.grading`."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import nbformat
import psutil
import typer
from nbclient import NotebookClient

from benchmarks.memory import family_bytes
from grader import catalog
from grader.cli import Lessons
from grader.collect.cells import Cell, read_cells
from grader.grading import check_cells

LADDER = [sys.executable, "-m", "grader.cli"]
COMMANDS = [
    "--help",
    "list",
    "progress",
    "progress --json",
    "update",
    "reset 05",
    "reset 05 --blank",
    "doctor",
    "check add solutions/01_roofline.ipynb",
    "grade notebooks/05_softmax.ipynb",
]
CALLS = [
    "from grader import check, copy_answers, hint, progress, roofline, run, this_machine",
    "import torch, triton, triton.language as tl",
    "check(add)",
    "hint(add)",
    "run(add, torch.ones(5000), torch.ones(5000), torch.ones(5000))",
    "roofline(add)",
    "progress()",
    "from grader.figures.start import course_map; course_map()",
    "this_machine()",
    "from grader.notebook import disassemble; x = torch.ones(9); _ = disassemble(add, x, x, x)",
    "copy_answers('swiglu_fused', 'rms_norm_autograd', 'attention_causal', folder='../solutions')",
]


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def command(cache: str, *arguments: str) -> tuple[float, float]:
    """Wall seconds, and the peak megabytes of all its processes, shared pages counted once."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [*LADDER, *arguments],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TRITON_CACHE_DIR": cache},
    )
    while process.poll() is None:
        peak = max(peak, family_bytes(process))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.1)
    if process.returncode:
        raise SystemExit(f"ladder {' '.join(arguments)} failed")
    return time.perf_counter() - began, peak / 2**20


def time_commands(course: Path, repeats: int) -> None:
    """Cold is a command's first run in a new course folder, with an empty compile cache."""

    def run(arguments: str, cache: str) -> None:
        env = os.environ | {"TRITON_CACHE_DIR": cache}
        command = [*LADDER, *arguments.split()]
        subprocess.run(command, cwd=course, env=env, check=True, stdout=subprocess.DEVNULL)

    for arguments in ("init .", *COMMANDS):
        with TemporaryDirectory() as cache:
            cold, *warm = (seconds(partial(run, arguments, cache)) for _ in range(1 + repeats))
        print(f"ladder {arguments}: {cold:.2f} s cold, {statistics.median(warm):.2f} s warm")


def cell_times(sources: list[str], folder: Path) -> list[float]:
    """In a new kernel with an empty compile cache, and with no pause between cells."""
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    with TemporaryDirectory() as cache:
        client = NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}})
        client.execute(env=os.environ | {"TRITON_CACHE_DIR": cache})
    ends = ("iopub.status.busy", "iopub.status.idle")
    spans = (
        [datetime.fromisoformat(c.metadata.execution[e]) for e in ends] for c in notebook.cells
    )
    return [(end - start).total_seconds() for start, end in spans]


def time_calls(course: Path, repeats: int) -> None:
    lesson = read_cells(catalog.SOLUTIONS / "01_roofline.ipynb")
    answer = next(cell.source for cell in lesson if "def add(" in cell.source)
    times = cell_times([*CALLS[:2], answer, *CALLS[2:], *CALLS * repeats], course / "notebooks")
    del times[2]
    for number, call in enumerate(CALLS):
        cold, *warm = times[number :: len(CALLS)]
        print(f"{call}: {cold:.2f} s cold, {statistics.median(warm):.2f} s warm", flush=True)


def time_notebook(course: Path, page: str) -> None:
    sources = [cell.source for cell in read_cells(catalog.SOLUTIONS / f"{page}.ipynb")]
    times = cell_times(sources, course / "solutions")
    worst, source = max(zip(times, sources, strict=True))
    last = source.strip().splitlines()[-1].strip()
    print(f"{page}, all cells: {sum(times):.1f} s; slowest {worst:.1f} s, `{last:.60}`", flush=True)


def edited(cells: list[Cell]) -> list[Cell]:
    """The same kernels with new text, which no cache has seen."""
    mark = f"  # {time.time_ns()}\n"
    return [Cell(cell.label, cell.source.replace("):\n", f"):{mark}")) for cell in cells]


def time_grading(lessons: Iterable[str]) -> None:
    with TemporaryDirectory() as cold:
        for lesson in lessons:
            wall, megabytes = command(cold, "grade", str(catalog.SOLUTIONS / f"{lesson}.ipynb"))
            print(f"ladder grade {lesson}: {wall:.1f} s, {megabytes:,.0f} MB", flush=True)


def time_checks(lessons: Iterable[str]) -> None:
    times: dict[str, list[float]] = {"repeated": [], "after an edit": []}
    for lesson in lessons:
        cells = read_cells(catalog.SOLUTIONS / f"{lesson}.ipynb")
        for exercise in catalog.lessons()[lesson]:
            check = partial(check_cells, exercise)
            if (report := check(cells)).status not in ("passed", "needs_gpu"):
                raise SystemExit(f"{exercise.name}: {report.message}")
            times["repeated"].append(seconds(partial(check, cells)))
            times["after an edit"].append(seconds(partial(check, edited(cells))))
            print(
                f"check {exercise.name}:", ", ".join(f"{t[-1]:.2f} s {k}" for k, t in times.items())
            )
    for kind, values in times.items():
        print(f"check, {kind}: median {statistics.median(values):.2f} s, worst {max(values):.2f} s")


def main(lessons: Lessons = None, repeats: Annotated[int, typer.Option(min=1)] = 5) -> None:
    chosen = catalog.pick(lessons)
    with TemporaryDirectory() as course:
        time_commands(Path(course), repeats)
        time_calls(Path(course), repeats)
        for page in (catalog.START, *chosen):
            time_notebook(Path(course), page)
    time_grading(chosen)
    time_checks(chosen)


if __name__ == "__main__":
    typer.run(main)
