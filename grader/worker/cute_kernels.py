"""Compiles a CuTe DSL answer for the tensors at hand, with or without a GPU.

The first dimension of each tensor is a run-time value. The others are compile-time constants.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cutlass
import torch
from cutlass import cute

from grader.protocol import Fault
from grader.worker.faults import ANSWER_FILE, MAX_DETAIL, Stop, causes, line_of

DTYPES = {
    torch.float32: cutlass.Float32,
    torch.float16: cutlass.Float16,
    torch.bfloat16: cutlass.BFloat16,
    torch.int32: cutlass.Int32,
    torch.int64: cutlass.Int64,
}


class Launcher:
    def __init__(self, answer: Callable[..., Any], on_gpu: bool) -> None:
        self._answer, self._on_gpu = answer, on_gpu
        self._compiled: dict[str, Any] = {}
        self.ptx = ""

    def __call__(self, *arguments: Any) -> None:
        key = repr([(a.dtype, a.shape[1:]) if torch.is_tensor(a) else a for a in arguments])
        if key not in self._compiled:
            self._compiled[key] = self._compile(arguments)
        compiled, self.ptx = self._compiled[key]
        if self._on_gpu:
            compiled(*arguments)

    def _compile(self, arguments: tuple[Any, ...]) -> tuple[Any, str]:
        major, minor = torch.cuda.get_device_capability()
        arch = f"sm_{major}{minor}{'a' if major >= 9 else ''}"
        options = f"--enable-tvm-ffi --gpu-arch {arch} --keep-ptx --dump-dir {Path.cwd()}"
        try:
            compiled = cute.compile(self._answer, *map(_stand_in, arguments), options=options)
        except Exception as error:
            Stop.first = Stop.first or _compile_fault(error)
            raise
        return compiled, compiled.__ptx__ or ""


def _stand_in(argument: Any) -> Any:
    if not torch.is_tensor(argument):
        return argument
    return cute.runtime.make_fake_compact_tensor(
        DTYPES[argument.dtype],
        (cute.sym_int(), *argument.shape[1:]),
        stride_order=tuple(reversed(range(argument.ndim))),
        assumed_align=16,
    )


def _compile_fault(error: Exception) -> Fault:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(list(causes(error))[-1]))
    named = re.search(rf'{ANSWER_FILE}"?:(\d+)', text)
    line = int(named[1]) if named else line_of(error)
    text = re.sub(rf"\S*{ANSWER_FILE}\S*", "your code", text).strip()
    return Fault(kind="compile", detail=text[:MAX_DETAIL], line=line)
