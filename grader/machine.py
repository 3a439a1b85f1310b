"""This machine's GPU: whether there is one, its roofs, and how fast the rivals run on it."""

import functools
import platform
from collections.abc import Callable
from importlib.metadata import version

import torch

import kernels_ref
from grader.cases import Arguments, inputs, least_bytes
from grader.exercise import Exercise, Ladder
from grader.model import Roofs
from grader.timing import gpu_time

JUDGING_COPIES = 24  # a 16-bit case takes this many times its size to judge in float64

_rivals: dict[tuple[str, str], dict[str, float]] = {}


def can_run(capability: int = 8) -> bool:
    return (
        torch.version.cuda is not None
        and torch.cuda.is_available()
        and torch.cuda.get_device_capability()[0] >= capability
    )


def suits(exercise: Exercise) -> bool:
    return can_run(exercise.capability) and (
        exercise.or_higher or not can_run(exercise.capability + 1)
    )


def gpu_name() -> str:
    return torch.cuda.get_device_name()


def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("torch", "triton", "nvidia-cutlass-dsl")}
    return {"python": platform.python_version(), "cuda": str(torch.version.cuda), **packages}


def fits(arguments: Arguments) -> bool:
    torch.cuda.empty_cache()
    return JUDGING_COPIES * least_bytes(arguments) < torch.cuda.mem_get_info()[0]


def least_microseconds(nbytes: int) -> float:
    """Half of what the memory bus needs, because outputs may still sit in the L2 cache."""
    gpu = torch.cuda.get_device_properties()
    bytes_per_microsecond = 2 * gpu.memory_clock_rate / 1e3 * gpu.memory_bus_width / 8
    return nbytes / bytes_per_microsecond / 2


def rivals(ladder: Ladder, workload: str, arguments: Arguments) -> dict[str, float]:
    """Microseconds for PyTorch and, where it is installed, the reference kernel."""
    if (ladder.name, workload) not in _rivals:
        calls = {"PyTorch": ladder.pytorch}
        if ladder.reference in kernels_ref.OPS:
            op = getattr(kernels_ref, ladder.reference)
            calls["kernels_ref"] = functools.partial(ladder.call_reference, op)
        given = inputs(arguments)
        _rivals[ladder.name, workload] = {
            name: gpu_time(functools.partial(call, *given)) for name, call in calls.items()
        }
    return _rivals[ladder.name, workload]


@functools.cache
def roofs() -> Roofs:
    from grader import probes

    def rate(amount: float, call: Callable[[], object]) -> float:
        return amount / gpu_time(call) * 1e6

    source = torch.randn(1 << 27, device="cuda")
    target = torch.empty_like(source)
    square = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    sms = torch.cuda.get_device_properties().multi_processor_count
    return Roofs(
        bandwidth=rate(2 * source.nbytes, functools.partial(target.copy_, source)),
        program_bandwidth=rate(
            8 << 20, functools.partial(probes.copy_in_one_program, source[: 1 << 20], target)
        ),
        program_rate=rate(1 << 20, functools.partial(probes.nothing, 1 << 20)),
        float32=rate(
            probes.FLOPS_PER_PROGRAM * 32 * sms,
            functools.partial(probes.multiply_add, source, 32 * sms),
        ),
        tensor=rate(2 * 8192**3, functools.partial(torch.mm, square, square)),
        launch_microseconds=gpu_time(probes.nothing),
        sms=sms,
        l2_bytes=torch.cuda.get_device_properties().L2_cache_size,
    )
