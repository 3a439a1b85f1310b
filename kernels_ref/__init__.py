"""Tuned GPU kernels, one per op. `kernels_ref.spec` says in plain PyTorch what each op means.

Op NAME lives in `kernels_ref/ops/NAME.py` and is imported on first use: the compilers behind
the ops take seconds to load, and `spec` needs neither.
"""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

from kernels_ref import spec as spec

OPS = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("ops"))])
    if not module.name.startswith("_")
]


def __getattr__(name: str) -> Any:
    if name not in OPS:
        raise AttributeError(f"kernels_ref has no op {name!r}; it has {', '.join(OPS)}")
    op = globals()[name] = getattr(importlib.import_module(f"{__name__}.ops.{name}"), name)
    return op


def __dir__() -> list[str]:
    return [*OPS, "spec"]
