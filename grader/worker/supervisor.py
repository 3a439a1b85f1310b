"""Forks the process that runs a job, and holds it to its limits from outside."""

import contextlib
import os
import select
import signal
import socket
import time
import traceback
from pathlib import Path

import psutil

from grader.protocol import NEXT_CASE, Ending, Fault
from grader.worker.runner import run_job

PRINTED_BYTES = 4000  # per case
MAX_PROCESSES = 8  # compilers run as child processes
POLL_SECONDS = 0.03
GRACE_SECONDS = 0.5  # for a timed-out answer to say which line it is on


class _Printed:
    """Keeps the start of each case's output and discards the rest."""

    def __init__(self, cases: int) -> None:
        self._cases, self._parts = cases, [b""]

    def add(self, chunk: bytes) -> None:
        first, *later = chunk.split(NEXT_CASE, self._cases - len(self._parts) + 1)
        self._parts[-1] = (self._parts[-1] + first)[: PRINTED_BYTES + 1]
        self._parts += [part[: PRINTED_BYTES + 1] for part in later]

    def texts(self) -> list[str]:
        return [
            part[:PRINTED_BYTES].decode(errors="replace")
            + ("\n[further output dropped]" if len(part) > PRINTED_BYTES else "")
            for part in self._parts
        ]


class _Clock:
    """Seconds that a process has run or slept. Queuing for a busy machine's cores is free."""

    def __init__(self, process: psutil.Process) -> None:
        self._process = process
        self._wall, self._cpu, self._seconds = time.monotonic(), 0.0, 0.0

    def read(self) -> float:
        wall, cpu = time.monotonic(), sum(self._process.cpu_times()[:2])
        runnable = self._process.status() == psutil.STATUS_RUNNING
        self._seconds += cpu - self._cpu if runnable else wall - self._wall
        self._wall, self._cpu = wall, cpu
        return self._seconds


def supervise(channel: socket.socket, folder: str, tasks: int, seconds: float, memory: int) -> None:
    output, sink = os.pipe()
    pid = os.fork()
    if pid == 0:
        channel.close()
        _become_runner(Path(folder), sink)
    os.close(sink)
    printed = _Printed(tasks)
    fault = _watch(pid, channel, output, printed, Path(folder), tasks, seconds, memory)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    if fault is None:
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        cause = signal.strsignal(-code) if code < 0 else f"Exit code {code}"
        fault = Fault(kind="crash", detail=f"{cause}.")
    channel.sendall(Ending(fault=fault, printed=printed.texts()).model_dump_json().encode())


def _become_runner(folder: Path, sink: int) -> None:
    try:
        os.setsid()
        os.dup2(sink, 1)
        os.dup2(sink, 2)
        os.chdir(folder)
        run_job(folder)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _watch(
    pid: int,
    channel: socket.socket,
    output: int,
    printed: _Printed,
    folder: Path,
    tasks: int,
    seconds: float,
    memory: int,
) -> Fault | None:
    """Returns the limit that was broken, or None when the runner ended or the parent left."""
    runner = psutil.Process(pid)
    clock = _Clock(runner)
    done, deadline, next_look, warned = 0, seconds, 0.0, False
    while True:
        ready, _, _ = select.select([output, channel.fileno()], [], [], POLL_SECONDS)
        if channel.fileno() in ready:
            return None
        if output in ready:
            chunk = os.read(output, 1 << 16)
            if not chunk:
                return None
            printed.add(chunk)
        if time.monotonic() < next_look:
            continue
        next_look, now = time.monotonic() + POLL_SECONDS, clock.read()
        while done < tasks and (folder / f"{done}.json").exists():
            done, deadline = done + 1, now + seconds
        if now > deadline + GRACE_SECONDS:
            return Fault(kind="time_limit", detail=f"One case may take {seconds:g} s.")
        if now > deadline and not warned:
            os.kill(pid, signal.SIGALRM)
            warned = True
        with contextlib.suppress(psutil.Error):
            family = [runner, *runner.children(recursive=True)]
            if len(family) > MAX_PROCESSES:
                return Fault(kind="processes")
            if max(member.memory_info().rss for member in family) > memory:
                return Fault(kind="memory_limit", detail=f"The limit is {memory >> 20:,} MB.")
