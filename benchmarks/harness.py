"""Check and time one op beside its peers. An op's benchmark supplies a `Suite` and its cases."""

import json
import multiprocessing
import os
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from grader.timing import gpu_time

OURS = "ours"
RATIO_CAP = 10.0
Op = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    op: str
    shape: tuple[int, ...]
    dtype: str = "bfloat16"
    target_us: float | None = None

    def __str__(self) -> str:
        return f"{self.op} {'x'.join(map(str, self.shape))} {self.dtype}"


@dataclass(frozen=True)
class Suite:
    """Module-level functions only: other processes must be able to import them."""

    inputs: Callable[[Case], tuple[Tensor, ...]]
    check: Callable[[Case, tuple[Tensor, ...], Any], None]  # raises AssertionError when wrong
    contenders: dict[str, Callable[[Case], Op]]  # OURS and the peers


@dataclass
class Result:
    case: Case
    microseconds: dict[str, float] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # who could not run, or ran wrongly

    @property
    def speedup(self) -> float | None:
        """Over the fastest peer, even an inexact one. None when our own result is wrong."""
        peers = [us for name, us in self.microseconds.items() if name != OURS]
        return None if OURS in self.notes or not peers else min(peers) / self.microseconds[OURS]


def compiled(op: Op) -> Op:
    torch.compiler.reset()  # or Dynamo would give up on `op` after a few shapes and run it eagerly
    return torch.compile(op, mode="max-autotune-no-cudagraphs", dynamic=False)


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {(str(error).strip().splitlines() or [''])[0][:120]}"


def warm(suite: Suite, case: Case) -> None:
    """Fill the peers' on-disk compile caches. `measure` reports whatever fails here."""
    inputs = suite.inputs(case)
    for name, build in suite.contenders.items():
        if name != OURS:
            try:
                build(case)(*inputs)
            except Exception:
                continue
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def warm_in_parallel(suite: Suite, cases: Sequence[Case], workers: int) -> None:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # the cores are already taken
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(warm, [suite] * len(cases), cases))
    # Autotuning on a shared GPU may have chosen badly. Keep its kernels, and let it choose again.
    for choice in Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).rglob("*.best_config"):
        choice.unlink()


def measure(suite: Suite, case: Case) -> Result:
    result, inputs = Result(case), suite.inputs(case)
    for name, build in suite.contenders.items():
        try:
            call = partial(build(case), *inputs)
            output = call()
        except Exception as error:
            result.notes[name] = f"cannot run: {first_line(error)}"
            continue
        try:
            suite.check(case, inputs, output)
        except AssertionError as error:
            result.notes[name] = f"outside tolerance: {first_line(error)}"
        result.microseconds[name] = gpu_time(call)
    return result


def table_row(label: str, cells: Sequence[float | str | None]) -> str:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell or "-") for cell in cells)
    return f"{label:<34}" + "".join(f"{text:>10}" for text in texts)


def run(suite: Suite, cases: Sequence[Case], workers: int, json_path: Path | None) -> bool:
    """Print a table, a row as soon as it is measured. True when all of our results are right."""
    if not torch.cuda.is_available():
        raise SystemExit("Benchmarks need an NVIDIA GPU, and PyTorch sees none.")
    gpu, results = torch.cuda.get_device_name(), []
    with TemporaryDirectory() as inductor_cache:
        # A cache of our own: the rankings in the user's are neither trusted nor deleted.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = inductor_cache
        if workers:
            warm_in_parallel(suite, cases, min(workers, len(cases)))
        print(table_row(f"{gpu}, us", [*suite.contenders, "target", "speedup"]))
        for case in cases:
            results.append(result := measure(suite, case))
            times = [result.microseconds.get(name) for name in suite.contenders]
            print(table_row(str(case), [*times, case.target_us, result.speedup]), flush=True)
            for name, note in result.notes.items():
                print(f"    {name} {note}", flush=True)
    if speedups := [min(r.speedup, RATIO_CAP) for r in results if r.speedup]:
        print(f"geometric mean over the best peer: {statistics.geometric_mean(speedups):.2f}x")
    if json_path:
        rows = [asdict(result) | {"speedup": result.speedup} for result in results]
        report = {"gpu": gpu, "torch": torch.__version__, "rows": rows}
        json_path.write_text(json.dumps(report, indent=1))
    return not any(OURS in result.notes for result in results)
