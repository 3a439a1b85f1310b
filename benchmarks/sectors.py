"""The meter's sectors beside Nsight Compute's: `python -m benchmarks.sectors`. Needs `ncu`."""

import csv
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from grader import catalog
from grader.cases import Arguments, map_buffers
from grader.collect.answers import Answer, Collector
from grader.collect.cells import read_cells
from grader.lessons.l05_softmax import rows
from grader.protocol import Job, Task
from grader.worker.client import execute
from grader.worker.placing import Placed

LESSON = "05_softmax"
SHAPES = [
    (8, 8192, "bfloat16"),
    (8, 16_000, "float32"),
    (8, 5001, "float32"),
    (8, 5001, "bfloat16"),
]
METRICS = [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st")]


def calls() -> list[tuple[str, str, str, Arguments]]:
    collector = Collector(read_cells(catalog.SOLUTIONS / f"{LESSON}.ipynb"))
    found = []
    for exercise in catalog.lessons()[LESSON]:
        answer = collector.collect(exercise.name)
        assert isinstance(answer, Answer)
        for shape in SHAPES:
            case = rows(*shape, reduced=exercise.name == "logsumexp")
            found.append((exercise.name, answer.source, f"{case.label} {case.dtype}", case.draw(0)))
    return found


def launch_all() -> None:
    with TemporaryDirectory() as folder:
        for name, source, _, arguments in calls():
            path = Path(folder, f"{name}.py")
            path.write_text(source)
            placed = map_buffers(arguments, lambda n, b: Placed(n, b, "cuda", dry=False).tensor)
            runpy.run_path(str(path))[name](*placed.values())
    torch.cuda.synchronize()


def profiled() -> list[tuple[int, ...]]:
    """Sectors loaded and stored by each launch of a lesson's kernel, in order."""
    options = ["--csv", "--page", "raw", "--clock-control", "none", "--metrics", ",".join(METRICS)]
    only_ours = ["--kernel-name", "regex:^(row_|normalise|softmax_|logsumexp|chunk_|merge_)"]
    program = [sys.executable, "-m", __spec__.name, "launch"]
    code, output = subprocess.getstatusoutput(shlex.join(["ncu", *options, *only_ours, *program]))
    if code:
        raise SystemExit(f"ncu failed:\n{output[-2000:]}")
    table = list(csv.DictReader(line for line in output.splitlines() if line.startswith('"')))
    return [tuple(int(row[m].replace(",", "")) for m in METRICS) for row in table[1:]]


def main() -> None:
    launches = iter(profiled())
    print("| Rung | Case | Meter | Nsight Compute | Difference |\n|---|---|--:|--:|--:|")
    for name, source, label, arguments in calls():
        (result,) = execute(Job("interpret", "triton", name, source), [(Task(), arguments)])
        traffic = result.outcome.traffic
        ours, theirs = traffic.total("sectors"), sum(sum(next(launches)) for _ in traffic.launches)
        print(f"| `{name}` | {label} | {ours:,} | {theirs:,} | {ours / theirs - 1:+.1%} |")


if __name__ == "__main__":
    launch_all() if sys.argv[1:] == ["launch"] else main()
