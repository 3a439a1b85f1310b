"""GPU time of a call: the one method behind checks, recorded figures and benchmarks."""

import statistics
import time
from collections.abc import Callable
from functools import cache

import torch
from cuda.bindings.driver import cuCtxResetPersistingL2Cache

REPEATS = 15
CYCLES_PER_SECOND = 2e9
MAX_HOLD_SECONDS = 0.1

# Bound before any answer is loaded, so that replacing them on `torch.cuda` changes nothing.
_Event = torch.cuda.Event
_record = torch._C._CudaEventBase.record
_reached = torch._C._CudaEventBase.query
_elapsed_ms = torch._C._CudaEventBase.elapsed_time
_synchronize = torch.cuda.synchronize
_median = statistics.median


@cache
def _larger_than_l2() -> torch.Tensor:
    l2_bytes = torch.cuda.get_device_properties().L2_cache_size
    return torch.empty(4 * l2_bytes, dtype=torch.uint8, device="cuda")


def flush_l2() -> None:
    """Queue a write that pushes everything else out of the L2 cache."""
    _larger_than_l2().zero_()


def hold(seconds: float) -> None:
    """Queue a kernel that spins, so that the host can get ahead of the GPU."""
    torch.cuda._sleep(int(seconds * CYCLES_PER_SECOND))


def gpu_time(
    call: Callable[[], object],
    before: Callable[[int], object] = lambda repeat: None,
    after: Callable[[int], object] = lambda repeat: None,
) -> float:
    """Median microseconds that the GPU spends on `call`, with a cold L2 and no host time.

    `before` and `after` queue untimed work around each of the REPEATS timed calls.
    """
    call()  # compiles
    _synchronize()
    began = time.perf_counter()
    call()
    head_start = 2 * (time.perf_counter() - began) + 5e-4
    stream = torch.cuda.current_stream()
    samples = []
    for repeat in range(REPEATS):
        start, end = _Event(enable_timing=True), _Event(enable_timing=True)
        before(repeat)
        _synchronize()
        cuCtxResetPersistingL2Cache()  # or lines that were marked `evict_last` outlive the flush
        hold(min(head_start, MAX_HOLD_SECONDS))
        flush_l2()
        _record(start, stream)
        call()
        _record(end, stream)
        if _reached(start):  # the GPU caught up with the host, so this sample may be too long
            head_start *= 2
        after(repeat)
        _synchronize()
        samples.append(_elapsed_ms(start, end) * 1e3)
    return _median(samples)
