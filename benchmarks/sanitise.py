"""compute-sanitizer on the CuTe DSL transposes and reductions: `python -m benchmarks.sanitise`.

Arguments choose among the lessons 15 to 18 and `kernels_ref`.
"""

import contextlib
import importlib
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import kernels_ref
from grader import catalog
from grader.cases import Buffer, buffers, map_buffers
from grader.collect.answers import Answer, Collector
from grader.collect.cells import read_cells

PARTS = ["15", "16", "17", "18", "kernels_ref"]
REFERENCE_SHAPES = [(41, 197), (3, 8192), (2, 50_257), (2, 1_600_003)]


def exact(_: str, buffer: Buffer) -> torch.Tensor:
    """With no guard band, so that the first byte out of bounds is an error."""
    if buffer.values is None:
        return torch.empty(buffer.shape, dtype=buffer.dtype, device="cuda")
    return buffer.values.cuda()


def launch_lesson(number: str) -> None:
    from grader.worker.cute_kernels import Launcher

    sys.path.insert(0, str(Path.cwd()))
    for lesson, exercises in catalog.lessons().items():
        collector = Collector(read_cells(catalog.SOLUTIONS / f"{lesson}.ipynb"))
        for exercise in exercises:
            if lesson[:2] != number or exercise.language != "cute":
                continue
            answer = collector.collect(exercise.name)
            assert isinstance(answer, Answer) and exercise.metered
            Path(f"{exercise.name}.py").write_text(answer.source)
            importlib.invalidate_caches()
            launch = Launcher(getattr(importlib.import_module(exercise.name), exercise.name), True)
            for case in (exercise.cases[-1], exercise.metered):
                arguments = case.draw(0)
                if not any(buffer.strides for _, buffer in buffers(arguments)):
                    launch(*map_buffers(arguments, exact).values())
                    torch.cuda.synchronize()
                    print(exercise.name, case.label, flush=True)


def launch_references() -> None:
    for shape in REFERENCE_SHAPES:
        x = torch.randn(shape, dtype=torch.bfloat16).cuda()
        weight = x[0].clone().requires_grad_()
        target = torch.zeros(len(x), dtype=torch.int64, device="cuda")
        kernels_ref.topk(x, 40), kernels_ref.transpose(x)
        x.requires_grad_()
        normed = kernels_ref.layer_norm(kernels_ref.softmax(x), weight, weight, 1e-5)
        kernels_ref.cross_entropy(normed, target).backward()
        kernels_ref.logsumexp(x).sum().backward()
        torch.cuda.synchronize()
        print("kernels_ref", shape, flush=True)
    x = torch.randn(64, 512, 256, dtype=torch.bfloat16).cuda()  # enough for a ring and a relay
    kernels_ref.topk(x.flatten(1), 40), kernels_ref.hgrn(x, -x.abs())
    torch.cuda.synchronize()
    print("kernels_ref", tuple(x.shape), flush=True)


def main(parts: list[str]) -> int:
    program = [sys.executable, "-m", __spec__.name, "launch"]
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    runs = [
        subprocess.Popen(
            ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--print-limit", "20"]
            + ["--report-api-errors", "no", *program, part],
            env=environment,
        )
        for tool in ("memcheck", "racecheck")
        for part in parts
    ]
    return max(abs(run.wait()) for run in runs)


if __name__ == "__main__":
    if sys.argv[1:2] != ["launch"]:
        sys.exit(main(sys.argv[1:] or PARTS))
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        launch_references() if sys.argv[2] == "kernels_ref" else launch_lesson(sys.argv[2])
