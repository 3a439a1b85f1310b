"""How long checking and grading take on this machine: `python -m benchmarks.grading`."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from tempfile import TemporaryDirectory

import psutil
import typer

from grader import catalog
from grader.cli import Lessons
from grader.collect.cells import Cell, read_cells
from grader.grading import check_cells

LADDER = [sys.executable, "-m", "grader.cli"]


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
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.1)
    if process.returncode:
        raise SystemExit(f"ladder {' '.join(arguments)} failed")
    return time.perf_counter() - began, peak / 2**20


def edited(cells: list[Cell]) -> list[Cell]:
    """The same kernels with new text, which no cache has seen."""
    mark = f"  # {time.time_ns()}\n"
    return [Cell(cell.label, cell.source.replace("):\n", f"):{mark}")) for cell in cells]


def main(lessons: Lessons = None) -> None:
    chosen = {n: e for n, e in catalog.lessons().items() if not lessons or {n, n[:2]} & {*lessons}}
    with TemporaryDirectory() as cold:
        print(f"ladder list: {command(cold, 'list')[0]:.2f} s")
        for lesson in chosen:
            wall, megabytes = command(cold, "grade", str(catalog.SOLUTIONS / f"{lesson}.ipynb"))
            print(f"ladder grade {lesson}: {wall:.1f} s, {megabytes:,.0f} MB", flush=True)
    times: dict[str, list[float]] = {"repeated": [], "after an edit": []}
    for lesson, exercises in chosen.items():
        cells = read_cells(catalog.SOLUTIONS / f"{lesson}.ipynb")
        for exercise in exercises:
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


if __name__ == "__main__":
    typer.run(main)
