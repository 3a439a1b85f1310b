"""Test cases: the arguments of one call, drawn afresh for every check."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from grader.lazy import torch
from grader.mistakes import Mistake

Arguments = dict[str, Any]
"""By parameter name, in order: tensors, `Buffer`s, lists of those, or plain Python values."""


@dataclass(frozen=True)
class Buffer:
    """A tensor argument before it has an address."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    role: Literal["in", "out", "inout"] = "in"
    values: torch.Tensor | None = None
    strides: tuple[int, ...] | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def span_bytes(self) -> int:
        """From the first element to the last, gaps included."""
        if self.strides is None or not self.nbytes:
            return self.nbytes
        steps = zip(self.shape, self.strides, strict=True)
        return (1 + sum((size - 1) * stride for size, stride in steps)) * self.dtype.itemsize

    @classmethod
    def of(cls, values: torch.Tensor) -> Buffer:
        return cls(tuple(values.shape), values.dtype, "in", values.contiguous())


class Draw:
    """What a case is built from. Floating tensors get the case's dtype unless one is named."""

    def __init__(self, seed: int, dtype: str, device: str = "cpu", dry: bool = False) -> None:
        self.dtype: torch.dtype = getattr(torch, dtype)
        self.device, self.dry = device, dry
        self.generator = torch.Generator(device).manual_seed(seed)

    def _dtype(self, name: str | None) -> torch.dtype:
        return self.dtype if name is None else getattr(torch, name)

    def randn(
        self, *shape: int, mean: float = 0, std: float = 1, dtype: str | None = None
    ) -> torch.Tensor:
        values = torch.empty(shape, dtype=self._dtype(dtype), device=self.device)
        return values if self.dry else values.normal_(mean, std, generator=self.generator)

    def rand(
        self, *shape: int, low: float = 0, high: float = 1, dtype: str | None = None
    ) -> torch.Tensor:
        values = torch.empty(shape, dtype=self._dtype(dtype), device=self.device)
        return values if self.dry else values.uniform_(low, high, generator=self.generator)

    def randint(self, *shape: int, low: int = 0, high: int, dtype: str = "int64") -> torch.Tensor:
        values = torch.empty(shape, dtype=self._dtype(dtype), device=self.device)
        return values.random_(low, high, generator=self.generator)

    def number(self, low: int, high: int) -> int:
        """A Python int with low <= n < high."""
        return int(self.randint(low=low, high=high))

    def out(self, *shape: int, dtype: str | None = None, strides: Any = None) -> Buffer:
        """An output for the answer to fill. It starts as garbage."""
        return Buffer(shape, self._dtype(dtype), "out", strides=strides)

    def inout(self, values: torch.Tensor) -> Buffer:
        """A tensor that the answer updates in place."""
        return replace(Buffer.of(values), role="inout")

    def strided(self, values: torch.Tensor, *strides: int) -> Buffer:
        """An input laid out with these strides. The gaps are out of bounds and take no memory."""
        return replace(Buffer.of(values), strides=strides)


@dataclass(frozen=True)
class Case:
    """Cases run in order, simplest first, and each should add one difficulty.

    `trap` names that difficulty: it is reported when this is the first case with wrong values
    or an access out of bounds.
    """

    label: str
    make: Callable[[Draw], Arguments]
    dtype: str = "float32"
    trap: Mistake | None = None
    hidden: bool = False

    def draw(self, seed: int, device: str = "cpu", dry: bool = False) -> Arguments:
        """Fresh arguments. A dry draw leaves out the floating values, which cost time to make."""
        arguments = as_buffers(self.make(Draw(seed, self.dtype, device, dry)))
        return without_values(arguments) if dry else arguments


def as_buffers(arguments: Arguments) -> Arguments:
    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return [convert(item) for item in value]
        return Buffer.of(value) if isinstance(value, torch.Tensor) else value

    return {name: convert(value) for name, value in arguments.items()}


def map_buffers(arguments: Arguments, change: Callable[[str, Buffer], Any]) -> Arguments:
    def visit(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [visit(f"{name}[{i}]", item) for i, item in enumerate(value)]
        return change(name, value) if isinstance(value, Buffer) else value

    return {name: visit(name, value) for name, value in arguments.items()}


def buffers(arguments: Arguments) -> Iterator[tuple[str, Buffer]]:
    found: list[tuple[str, Buffer]] = []
    map_buffers(arguments, lambda name, buffer: found.append((name, buffer)))
    return iter(found)


def without_values(arguments: Arguments) -> Arguments:
    """Integer tensors stay, because launch code may read them."""
    return map_buffers(
        arguments, lambda _, b: replace(b, values=None) if b.dtype.is_floating_point else b
    )


def inputs(arguments: Arguments, dtype: torch.dtype | None = None) -> list[Any]:
    """What a spec is called with: copies of all but the outputs, optionally in another dtype."""

    def values(_: str, buffer: Buffer) -> torch.Tensor | None:
        if buffer.values is None:
            return None
        floating = buffer.dtype.is_floating_point
        return buffer.values.to(dtype if dtype and floating else buffer.dtype, copy=True)

    given = {
        name: value
        for name, value in arguments.items()
        if not any(buffer.role == "out" for _, buffer in buffers({name: value}))
    }
    return list(map_buffers(given, values).values())


def least_bytes(arguments: Arguments) -> int:
    """Each input read once and each output written once."""
    return sum(b.nbytes * (2 if b.role == "inout" else 1) for _, b in buffers(arguments))
