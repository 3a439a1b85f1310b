"""Modelled bank conflicts beside Nsight Compute's: `python -m benchmarks.bank_conflicts`.

Needs `ncu`. Exits with 1 unless the two rank lesson 15's transposes alike.
"""

import csv
import itertools
import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

from grader import catalog
from grader.collect.answers import Answer, Collector
from grader.collect.cells import read_cells
from grader.kit.banks import Swizzle, column_reads, passes
from grader.kit.threads.launching import recording
from grader.lessons.l15_thread_value_layouts import on_the_model

LESSON = "15_thread_value_layouts"
HEIGHT, WIDTH = 64, 128
METRICS = [f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st")]


class Tile(NamedTuple):
    """A layout for the lesson's CuTe kernel, and the thread model's rung that has the same."""

    label: str
    rung: str | None  # None where there are vectors, which the thread model lacks
    side: int = 32
    vector: int = 1
    padding: int = 0
    swizzle: Swizzle = (0, 0, 0)

    @property
    def dtype(self) -> torch.dtype:
        return torch.float32 if self.side == 32 else torch.bfloat16


TILES = [
    Tile("plain", "model_transpose"),
    Tile("padded", "model_transpose_padded", padding=1),
    Tile("swizzled", "model_transpose_swizzled", swizzle=(5, 0, 5)),
    Tile("vectors, plain", None, 64, 8),
    Tile("vectors, swizzle (2, 3, 6)", None, 64, 8, swizzle=(2, 3, 6)),
    Tile("vectors, swizzle (3, 3, 6)", None, 64, 8, swizzle=(3, 3, 6)),
]


def solution(name: str, folder: str) -> dict[str, Any]:
    answer = Collector(read_cells(catalog.SOLUTIONS / f"{LESSON}.ipynb")).collect(name)
    assert isinstance(answer, Answer)
    path = Path(folder, f"{name}.py")
    path.write_text(answer.source)
    return runpy.run_path(str(path))


def launch_all(folder: str) -> None:
    from cutlass import const_expr, cute

    from grader.worker.cute_kernels import Launcher

    os.chdir(folder)  # the compiler leaves its PTX in the working directory
    launch_transpose = solution("transpose_shared", folder)["launch_transpose"]

    def through(tile: Tile) -> Launcher:
        @cute.jit
        def transpose(x: cute.Tensor, out: cute.Tensor) -> None:
            layout = cute.make_layout((tile.side, tile.side), stride=(tile.side + tile.padding, 1))
            if const_expr(tile.swizzle[0]):
                layout = cute.make_composed_layout(cute.make_swizzle(*tile.swizzle), 0, layout)
            launch_transpose(x, out, layout, tile.vector)

        return Launcher(transpose, on_gpu=True)

    for tile in TILES:
        x = torch.randn(HEIGHT, WIDTH, dtype=tile.dtype)
        out = torch.empty(WIDTH, HEIGHT, dtype=tile.dtype, device="cuda")
        through(tile)(x.cuda(), out)
        if not torch.equal(out.cpu(), x.T):
            raise SystemExit(f"The transpose is wrong with the tile: {tile.label}.")


def profiled() -> list[int]:
    options = ["--csv", "--page", "raw", "--clock-control", "none", "--metrics", ",".join(METRICS)]
    only_ours = ["--kernel-name", "regex:transpose_kernel"]
    program = [sys.executable, "-m", __spec__.name, "launch"]
    code, output = subprocess.getstatusoutput(shlex.join(["ncu", *options, *only_ours, *program]))
    if code:
        raise SystemExit(f"ncu failed:\n{output[-2000:]}")
    table = list(csv.DictReader(line for line in output.splitlines() if line.startswith('"')))
    return [sum(int(row[m].replace(",", "")) for m in METRICS) for row in table[1:]]


def modelled(tile: Tile, folder: str) -> int:
    if tile.rung is None:
        reads = column_reads(tile.side, tile.vector)
        extra = sum(passes(read, tile.side, tile.swizzle) - 1 for read in reads)
        return extra * HEIGHT * WIDTH // tile.side**2
    with recording() as launches:
        on_the_model(solution(tile.rung, folder)[tile.rung], [[0.0] * WIDTH] * HEIGHT)
    return launches[0].trace.counts["conflicts"]


def main(folder: str) -> None:
    counts = list(zip((modelled(tile, folder) for tile in TILES), profiled(), strict=True))
    print("| Tile | dtype | Model | Nsight Compute |\n|---|---|--:|--:|")
    for tile, (ours, theirs) in zip(TILES, counts, strict=True):
        print(
            f"| {tile.label} | {str(tile.dtype).removeprefix('torch.')} | {ours:,} | {theirs:,} |"
        )
    if any(a[0] < b[0] and a[1] >= b[1] for a, b in itertools.permutations(counts, 2)):
        raise SystemExit("The model and Nsight Compute rank these differently.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        (launch_all if sys.argv[1:] == ["launch"] else main)(scratch)
