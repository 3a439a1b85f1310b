"""Two GPUs for lesson 01's timing exercise: a toy on a simulated clock, and the real one.

Both offer `event()`, `synchronize()`, `flush_l2()` and `hold()`.
"""

from collections.abc import Callable
from typing import Any


class ToyEvent:
    def __init__(self, gpu: "ToyGpu") -> None:
        self._gpu = gpu
        self._reached: float | None = None

    def record(self) -> None:
        self._reached = self._gpu._queue(host=1, gpu=0)

    def elapsed_time(self, end: "ToyEvent") -> float:
        """Milliseconds, as from `torch.cuda.Event`."""
        if self._reached is None or end._reached is None:
            raise RuntimeError("record both events before asking for the time between them")
        if max(self._reached, end._reached) > self._gpu._host_clock:
            raise RuntimeError("the GPU has not reached this event yet: synchronize first")
        return (end._reached - self._reached) / 1000


class ToyGpu:
    """A host and a GPU with a clock each, in microseconds, and a queue between them.

    Its one kernel takes `cold` with an empty L2 cache and `warm` otherwise. Launching it costs the
    host `launch`, and the first launch also `compile`. Every fifth run is slowed by `hiccup`.
    """

    def __init__(
        self,
        cold: float = 40,
        warm: float = 15,
        launch: float = 25,
        compile: float = 300_000,
        hiccup: float = 200,
    ) -> None:
        self._cold, self._warm, self._launch = cold, warm, launch
        self._compile, self._hiccup = compile, hiccup
        self._host_clock = self._gpu_clock = 0.0
        self._cached, self._runs = False, 0

    def _queue(self, host: float, gpu: float) -> float:
        self._host_clock += host
        self._gpu_clock = max(self._gpu_clock, self._host_clock) + gpu
        return self._gpu_clock

    def kernel(self) -> None:
        self._runs += 1
        host = self._launch + (self._compile if self._runs == 1 else 0)
        hiccup = self._hiccup if self._runs % 5 == 0 else 0
        self._queue(host, (self._warm if self._cached else self._cold) + hiccup)
        self._cached = True

    def event(self) -> ToyEvent:
        return ToyEvent(self)

    def flush_l2(self) -> None:
        self._queue(host=5, gpu=10)
        self._cached = False

    def hold(self) -> None:
        self._queue(host=5, gpu=1000)

    def synchronize(self) -> None:
        self._host_clock = max(self._host_clock, self._gpu_clock) + 5

    def host_clock(self) -> float:
        """What `time.perf_counter` would read, in microseconds."""
        return self._host_clock


class RealGpu:
    def __init__(self) -> None:
        import torch

        from grader import timing

        self.event = lambda: torch.cuda.Event(enable_timing=True)
        self.synchronize = torch.cuda.synchronize
        self.flush_l2 = timing.flush_l2
        self.hold = lambda: timing.hold(1e-3)


def time_on_toy(answer: Callable[..., Any], repeats: int, *quirks: float) -> Any:
    gpu = ToyGpu(*quirks)
    return answer(gpu, gpu.kernel, repeats)
