"""What a row op is: a summary of each row, and a formula that uses it on each element."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add
from typing import ClassVar

import cutlass
from cutlass import Boolean, Float32, Int64, cute

from kernels_ref.rows.reduce import Values
from kernels_ref.rows.tile import Piece

Formula = Callable[[Piece], cute.TensorSSA]


class RowOp:
    """Each thread makes one for its row, as `Op(index, width, *extras)`, before it loads the row.

    So the constructor is the place to load what else the row needs. `index` is always a real row.
    """

    NOTHING: ClassVar[tuple[float, ...]]  # the summary of no elements
    LIGHT: ClassVar[bool] = True  # see `plan.Needs`
    ALONG_BATCH: ClassVar[bool] = False  # its one row has an element for each row of a batch

    def __init__(self, index: Int64, width: Int64) -> None:
        self.index, self.width = index, Float32(width)

    def summarise(self, pieces: list[Piece]) -> Values:
        """The summary of one thread's pieces."""
        raise NotImplementedError

    @classmethod
    def merge(cls, a: Values, b: Values) -> Values:
        return tuple(map(add, a, b))

    def record(self, summary: Values) -> None:
        """Store what is wanted of the row as a whole. One thread of its team does this."""

    def formula(self, summary: Values) -> Formula:
        raise NotImplementedError

    def column_terms(self, piece: Piece) -> tuple[cute.TensorSSA, ...]:
        """For `columns`: what a piece adds to each of the op's column sums."""
        raise NotImplementedError


def total(vectors: Iterable[cute.TensorSSA]) -> Float32:
    return reduce(add, (vector.reduce(cute.ReductionOp.ADD, -0.0, 0) for vector in vectors))


def either(condition: Boolean, value: Float32 | float, otherwise: Float32 | float) -> Float32:
    return Float32(cutlass.select_(condition, Float32(value), Float32(otherwise)))
