"""Estimates an answer's time at a real size from its metered traffic, for want of a GPU."""

import math

from pydantic import BaseModel

from grader.cases import Arguments, buffers, least_bytes
from grader.exercise import Exercise
from grader.protocol import Traffic
from grader.report import Rung


class Roofs(BaseModel):
    """Measured limits of one GPU, in bytes and FLOPs per second."""

    bandwidth: float
    program_bandwidth: float  # of one program alone, with one tile in flight
    program_rate: float  # empty programs started per second
    float32: float
    tensor: float
    launch_microseconds: float
    sms: int
    l2_bytes: int


def scaled_up(
    exercise: Exercise, traffic: Traffic, small: Arguments, real: Arguments, programs: list[int]
) -> Rung:
    """The bytes that the op needs grow with its arguments; any beyond those, with its FLOPs."""
    ladder = exercise.ladder
    assert ladder
    growth = least_bytes(real) / least_bytes(small)
    size = ladder.size or ladder.flops
    work = [size(given) / _elements(given) for given in (small, real)]
    extra_growth = growth * work[1] / work[0] if work[0] else growth

    def scaled(counts: list[int], extra_growth: float) -> list[float]:
        total = max(sum(counts), 1)
        needed = min(total, least_bytes(small))
        return [n / total * (needed * growth + (total - needed) * extra_growth) for n in counts]

    products = traffic.dot_flops() - traffic.dot_flops("int8") / 2
    return Rung(
        flops=products * size(real) / size(small) if ladder.size else 0,
        requested_bytes=scaled([32 * launch.sectors for launch in traffic.launches], extra_growth),
        unique_bytes=scaled(
            [launch.unique_bytes for launch in traffic.launches],
            growth if exercise.linear_scratch else extra_growth,
        ),
        programs=programs,
    )


def _elements(arguments: Arguments) -> int:
    return sum(math.prod(buffer.shape) for _, buffer in buffers(arguments))


def modelled_microseconds(
    nbytes: list[float], programs: list[int], flops: float, roofs: Roofs, peak: float
) -> float:
    """Each launch moves its bytes as fast as its programs can be started, and can pull them."""
    widths = programs if len(programs) == len(nbytes) else [max(programs, default=1)] * len(nbytes)
    memory = sum(
        max(
            size / min(roofs.bandwidth, max(width, 1) * roofs.program_bandwidth),
            width / roofs.program_rate,
        )
        for size, width in zip(nbytes, widths, strict=True)
    )
    return max(memory, flops / peak) * 1e6 + len(programs) * roofs.launch_microseconds
