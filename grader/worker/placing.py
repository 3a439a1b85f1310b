"""Gives each tensor argument memory of its own, poisoned and fenced by guard bands."""

import math
import mmap

import torch

from grader.cases import Buffer
from grader.worker.faults import Stop

POISON = 0xFF  # in every byte, this is NaN in each floating type and -1 in each integer type
FENCE = 0xA5  # around outputs, so that copying an input's poison past their end shows
GUARD_BYTES = 1 << 16
SPARSE_BYTES = 1 << 26  # wider gaps than this are left untouched, so they take no host memory


class Placed:
    def __init__(self, name: str, buffer: Buffer, device: str, dry: bool) -> None:
        self.name, self.buffer = name, buffer
        shape = buffer.shape
        strides = buffer.strides or [math.prod(shape[i + 1 :]) for i in range(len(shape))]
        nbytes = buffer.span_bytes
        total = nbytes + 2 * GUARD_BYTES
        if device == "cpu":
            pages = mmap.mmap(-1, total, flags=mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0))
            self._bytes = torch.frombuffer(pages, dtype=torch.uint8)
        else:
            self._bytes = torch.empty(total, dtype=torch.uint8, device=device)
        start = GUARD_BYTES // buffer.dtype.itemsize
        self._own = self._bytes.view(buffer.dtype).as_strided(shape, strides, start)
        # The answer gets a tensor that is no view of ours, and may do as it likes with it.
        self.tensor = self._own.new_empty(0).set_(
            self._own.untyped_storage(), start, shape, strides
        )
        sparse = nbytes - buffer.nbytes > SPARSE_BYTES
        self._fenced = (
            [self._bytes[:GUARD_BYTES], self._bytes[-GUARD_BYTES:]] if sparse else [self._bytes]
        )
        self._values = None if buffer.values is None else buffer.values.to(device)
        self._fence = POISON if buffer.role == "in" else FENCE
        if not dry:
            for part in self._fenced:
                part.fill_(self._fence)
        if not dry or self._values is not None:
            self.reset()

    def reset(self, rolled: int = 0) -> None:
        """Restore the starting contents. Floating values can be rolled to make other inputs."""
        if self._values is None:
            self._fill(POISON)
            return
        values = self._values
        if rolled and values.is_floating_point():
            values = values.roll(rolled)
        self._stored(self._own).copy_(self._stored(values))

    def _stored(self, tensor: torch.Tensor) -> torch.Tensor:
        """Without the repeats that a stride of 0 makes."""
        return tensor[tuple(slice(None if stride else 1) for stride in self._own.stride())]

    def _fill(self, byte: int) -> None:
        word = int.from_bytes(bytes([byte]) * self._own.element_size(), signed=True)
        bits(self._stored(self._own)).fill_(word)

    def contents(self) -> torch.Tensor:
        return self._own.clone(memory_format=torch.contiguous_format)

    def inspect(self, inputs_too: bool) -> None:
        """Look for damage once the answer has run. This uses up the contents."""
        if inputs_too and self.buffer.role == "in" and self._values is not None:
            now, then = self._stored(self._own), self._stored(self._values)
            if not torch.equal(bits(now), bits(then)):
                raise Stop("input_changed", f"`{self.name}` differs after the call.")
        self._fill(self._fence)
        if any(int(end) != self._fence for part in self._fenced for end in part.aminmax()):
            raise Stop("out_of_bounds", f"Memory next to `{self.name}` was overwritten.")


def bits(tensor: torch.Tensor) -> torch.Tensor:
    integers = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    return tensor.view(integers[tensor.element_size()])
