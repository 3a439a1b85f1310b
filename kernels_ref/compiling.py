"""Compile a CuTe DSL function once, and keep it on disk for later processes.

A recipe is a plain function that returns a `cute.jit` function and stand-ins for its arguments:

    def doubling(dtype: torch.dtype, threads: int) -> Recipe:
        return launch, fake_tensor(dtype, (cute.sym_int64(),), (1,)), current_stream(), threads

    compiled(doubling, x.get_device(), x.dtype, 256)(x)

The compiled function takes PyTorch's tensors through TVM-FFI, by position. The stream and any
`Constexpr` arguments are left out of the call.
"""

import hashlib
import inspect
import platform
import tempfile
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from typing import Any

import cutlass
import platformdirs
import torch
import tvm_ffi
from cutlass import cute
from cutlass.cute.runtime import load_module, make_fake_stream, make_fake_tensor

from kernels_ref.gpu import properties

Recipe = tuple[Any, ...]

DTYPES = {
    torch.float32: cutlass.Float32,
    torch.float16: cutlass.Float16,
    torch.bfloat16: cutlass.BFloat16,
    torch.int8: cutlass.Int8,
    torch.int32: cutlass.Int32,
    torch.int64: cutlass.Int64,
}
# Read on import, as the kernels are: a later edit must not lend its name to the older code.
SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
).hexdigest()


def fake_tensor(dtype: torch.dtype, shape: Any, stride: Any, align: int | None = None) -> Any:
    """A tensor's stand-in. `align` is the bytes that its address will be a multiple of."""
    return make_fake_tensor(DTYPES[dtype], shape, stride, assumed_align=align)


def current_stream() -> Any:
    """A stream's stand-in: each call will launch on PyTorch's current stream."""
    return make_fake_stream(use_tvm_ffi_env_stream=True)


def build(recipe: Callable[..., Recipe], arch: str, *key: Hashable, options: str = "") -> Any:
    """Compile `recipe(*key)` for an architecture such as "sm_90a". Needs no GPU, keeps nothing."""
    return cute.compile(*recipe(*key), options=f"--enable-tvm-ffi --gpu-arch {arch} {options}")


def stored(recipe: Callable[..., Recipe], arch: str, *key: Hashable) -> Path:
    """The object file of `recipe(*key)`, built if no process has built it yet."""
    tools = cutlass.__version__, tvm_ffi.__version__, platform.machine(), arch
    code = SOURCES, Path(inspect.getfile(recipe)).read_bytes(), recipe.__qualname__
    name = hashlib.sha256(repr((tools, code, key)).encode()).hexdigest()
    folder = platformdirs.user_cache_path("kernel-ladder", ensure_exists=True)
    path = folder / f"{name}.o"
    if not path.exists():
        # Renaming is atomic, so nobody loads half a file. Two processes may both build it.
        with tempfile.TemporaryDirectory(dir=folder) as private:
            draft = Path(private, path.name)
            # Generic host code, because machines that differ may share a home folder.
            cpu = "x86-64" if platform.machine() == "x86_64" else "generic"
            build(recipe, arch, *key).export_to_c(str(draft), "call", host_cpu=cpu)
            draft.replace(path)
    return path


@cache
def compiled(recipe: Callable[..., Recipe], device: int, *key: Hashable) -> Callable[..., None]:
    """`recipe(*key)` for GPU number `device`. The `repr` of `key` must say all that it means."""
    major, minor = properties(device).major, properties(device).minor
    arch = f"sm_{major}{minor}{'a' if major >= 9 else ''}"
    return load_module(str(stored(recipe, arch, *key)), enable_tvm_ffi=True)["call"]
