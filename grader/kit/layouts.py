"""A layout as plain numbers, which can leave a CuTe DSL trace to be judged and drawn.

There is no algebra here: lessons use CuTe DSL's, through `layouts_host`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Nested = Any  # an int, or a tuple of Nested


def leaves(nested: Nested) -> list[Any]:
    if isinstance(nested, tuple):
        return [leaf for part in nested for leaf in leaves(part)]
    return [nested]


def size(shape: Nested) -> int:
    return math.prod(leaves(shape))


def coordinate(index: int, shape: Nested) -> Nested:
    """The coordinate that comes at `index` when the leftmost part changes fastest."""
    if not isinstance(shape, tuple):
        return index
    parts = []
    for mode in shape[:-1]:
        index, within = divmod(index, size(mode))
        parts.append(coordinate(within, mode))
    return (*parts, coordinate(index, shape[-1]))


def written(nested: Nested) -> str:
    return f"({','.join(map(written, nested))})" if isinstance(nested, tuple) else str(nested)


@dataclass(frozen=True)
class PlainLayout:
    """`swizzle` is (bits, base, shift), and applies to `start` plus the strided offset."""

    shape: Nested
    stride: Nested
    swizzle: tuple[int, int, int] | None = None
    start: int = 0

    def __repr__(self) -> str:
        strided = f"{written(self.shape)}:{written(self.stride)}"
        if self.swizzle is None:
            return strided
        return f"S<{','.join(map(str, self.swizzle))}> o {self.start} o {strided}"

    @property
    def size(self) -> int:
        return size(self.shape)

    def at(self, index: int) -> int:
        digits = leaves(coordinate(index, self.shape))
        offset = self.start + sum(d * s for d, s in zip(digits, leaves(self.stride), strict=True))
        if self.swizzle is None:
            return offset
        bits, base, shift = self.swizzle
        source, target = base + max(shift, 0), base + max(-shift, 0)
        return offset ^ (offset >> source) % 2**bits << target

    def offsets(self) -> list[int]:
        return [self.at(index) for index in range(self.size)]


@dataclass(frozen=True)
class Wanted:
    """What the spec of a layout exercise returns: an offset for each coordinate of `shape`.

    An answer may split any number in `shape` further. Where `tile` is (rows, columns), this is a
    thread-value layout, whose offsets count down the columns of that tile.
    """

    shape: Nested
    offsets: list[int]
    tile: tuple[int, int] | None = None

    @classmethod
    def of(
        cls, shape: Nested, offset: Callable[..., int], tile: tuple[int, int] | None = None
    ) -> Wanted:
        """`offset` takes one argument for each number in `shape`."""
        return cls(shape, [offset(*leaves(coordinate(i, shape))) for i in range(size(shape))], tile)


def as_rows(offsets: list[Any], shape: Nested) -> list[list[Any]]:
    """The first mode runs down, and the others across. A single mode runs across."""
    height = size(shape[0]) if isinstance(shape, tuple) and len(shape) > 1 else 1
    return [offsets[row::height] for row in range(height)]


def owners(
    offsets: list[int], threads: int, tile: tuple[int, int]
) -> list[list[list[tuple[int, int]]]]:
    """For each row and column of the tile, every (thread, value) that lands there."""
    rows, columns = tile
    found: list[list[list[tuple[int, int]]]] = [[[] for _ in range(columns)] for _ in range(rows)]
    for index, offset in enumerate(offsets):
        if 0 <= offset < rows * columns:
            found[offset % rows][offset // rows].append((index % threads, index // threads))
    return found
