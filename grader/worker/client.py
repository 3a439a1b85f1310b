"""The parent's side: starts the fork server once, and hands it jobs."""

from __future__ import annotations

import json
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import IO

from grader import settings
from grader.cases import Arguments, buffers
from grader.catalog import ROOT
from grader.lazy import torch
from grader.protocol import Ending, Fault, Job, Outcome, Task

GPU_TIME_FACTOR = 3  # a case on a GPU also compiles and autotunes
SKIPPABLE_BYTES = 2**26  # a GPU may be too full for a case this large; no smaller one is excused
GPU_MEMORY_BYTES = 6 * 2**30  # CUDA's libraries count as the worker's memory

# Imported by the server when a job first needs them, so that no later job waits for them.
SLOW_IMPORTS: dict[str, Callable[[Job], bool]] = {
    "grader.worker.cute_kernels": lambda job: job.language == "cute" or "cutlass" in job.source,
    "torch.fx.experimental.symbolic_shapes": lambda job: "autograd" in job.source,
}

_server: tuple[subprocess.Popen[bytes], socket.socket] | None = None


class WorkerError(RuntimeError):
    """The grader failed, not the answer."""


@cache
def _server_log() -> IO[bytes]:
    """Keeps the server's warnings out of a notebook: nbgrader scores a cell with stderr as 0."""
    return tempfile.TemporaryFile()


def start_server() -> socket.socket:
    """Returns at once. The server imports PyTorch and Triton while the caller goes on."""
    global _server
    if _server is None or _server[0].poll() is not None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        shown = {name: v for name, v in os.environ.items() if not name.startswith("LADDER_")}
        search_path = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-Pu", "-m", "grader.worker.server", str(theirs.fileno())],
                env=shown
                | {"PYTHONPATH": os.pathsep.join(search_path), "TRITON_INTERPRET": "0"}
                # Unset, CuTe DSL asks the driver, and takes many seconds to accept "no GPU".
                | {"CUTE_DSL_ARCH": "sm_90a"}
                | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=_server_log(),
                start_new_session=True,
            )
        _server = process, ours
    return _server[1]


@dataclass
class Result:
    """What came of one task."""

    outcome: Outcome
    printed: str = ""
    tensors: list[torch.Tensor] = field(default_factory=list)


class Submission:
    """A job under way. Leaving the `with` block stops it and removes its files."""

    def __init__(self, job: Job, tasks: Sequence[tuple[Task, Arguments]]) -> None:
        server = start_server()
        on_gpu = job.mode == "gpu"
        largest = max(sum(b.nbytes for _, b in buffers(arguments)) for _, arguments in tasks)
        request = {
            "preload": [module for module, needed in SLOW_IMPORTS.items() if needed(job)],
            "tasks": len(tasks),
            "seconds": settings.seconds_per_case() * (GPU_TIME_FACTOR if on_gpu else 1),
            "memory": settings.memory_bytes() + (GPU_MEMORY_BYTES + 3 * largest if on_gpu else 0),
        }
        self._may_skip = [
            on_gpu and sum(b.span_bytes for _, b in buffers(arguments)) >= SKIPPABLE_BYTES
            for _, arguments in tasks
        ]
        self._scratch = tempfile.TemporaryDirectory(prefix="ladder-", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        (self._folder / "job").write_bytes(pickle.dumps((job, [task for task, _ in tasks])))
        for number, (_, arguments) in enumerate(tasks):
            torch.save(arguments, self._folder / f"{number}.in")
        self._channel, theirs = socket.socketpair()
        with theirs:
            message = json.dumps(request | {"folder": str(self._folder)}).encode()
            socket.send_fds(server, [message], [theirs.fileno()])

    def __enter__(self) -> Submission:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()
        self._scratch.cleanup()

    def results(self) -> list[Result]:
        """One per task, up to and including the first with a fault."""
        with self._channel.makefile("rb") as stream:
            reply = stream.read()
        if not reply:
            log = os.pread(_server_log().fileno(), 1 << 20, 0).decode(errors="replace")
            raise WorkerError(f"the worker could not start:\n{log[-2000:]}")
        ending = Ending.model_validate_json(reply)
        if not (self._folder / "started").exists():
            raise WorkerError(
                "the worker failed before it ran the answer:\n" + "".join(ending.printed)
            )
        results = []
        for number in range(len(self._may_skip)):
            result = self._read(number, ending.fault or Fault(kind="crash"))
            result.printed = "".join(ending.printed[number : number + 1])
            results.append(result)
            if result.outcome.fault:
                break
        return results

    def _read(self, number: int, otherwise: Fault) -> Result:
        try:
            outcome = Outcome.model_validate_json((self._folder / f"{number}.json").read_bytes())
            if outcome.skipped and not self._may_skip[number]:
                return Result(Outcome(fault=Fault(kind="memory_limit")))
            if outcome.fault:
                return Result(outcome)
            tensors = torch.load(self._folder / f"{number}.out", weights_only=True)
            return Result(outcome, tensors=[torch.Tensor.detach(tensor) for tensor in tensors])
        except (OSError, ValueError, TypeError, RuntimeError, EOFError, pickle.UnpicklingError):
            return Result(Outcome(fault=otherwise))


def execute(job: Job, tasks: Sequence[tuple[Task, Arguments]]) -> list[Result]:
    with Submission(job, tasks) as submission:
        return submission.results()
