"""A number with about twice Float32's digits, kept as the sum of two.

Float64 would be simpler. But converting to it is slow on every GPU, and its arithmetic on most.
"""

import math
from functools import reduce
from typing import NamedTuple

from cutlass import Float32, cute
from cutlass.cute.math import RoundingMode, fma

from kernels_ref.rows.op import either

LN2 = 0.693147182464599609375  # the nearest Float32


class Split(NamedTuple):
    """`high` is what Float32 arithmetic would give, and `low` is what it would have lost."""

    high: Float32
    low: Float32 = Float32(-0.0)

    def plus(self, other: "Split") -> "Split":
        """Knuth's two-sum."""
        high = self.high + other.high
        arrived = high - self.high
        lost = (self.high - (high - arrived)) + (other.high - arrived)
        return Split(high, lost + (self.low + other.low))

    def times(self, other: "Split") -> "Split":
        high, lost = product(self.high, other.high)
        return Split(high, lost + self.high * other.low + self.low * other.high)

    def scaled(self, factor: Float32) -> "Split":
        """Exact only for a power of two."""
        return Split(self.high * factor, self.low * factor)

    def over(self, other: "Split") -> "Split":
        inverse = cute.arch.rcp_approx(other.high + other.low)
        high = self.rounded() * inverse
        left = fma(-high, other.high, self.high) + fma(-high, other.low, self.low)
        return Split(high, left * inverse)

    def rounded(self) -> Float32:
        """Beside an infinite `high`, `low` is NaN."""
        return either(cute.math.isnan(self.low), self.high, self.high + self.low)


def product(a: Float32, b: Float32) -> Split:
    high = cute.math.mul(a, b, rounding=RoundingMode.NEAREST_EVEN)  # or a later sum may absorb it
    return Split(high, fma(a, b, -high))


def sum_of_fractions(values: list[Float32]) -> Split:
    """Of values from 0 to 1. A sum that starts from 1 is never the smaller of the two numbers
    added, which halves the work of finding what it loses."""
    high, low = Float32(1), Float32(-0.0)
    for value in values:
        before, high = high, high + value
        low += value - (high - before)
    return Split(high - 1, low)


def exp(x: Float32) -> Split:
    """To a tenth of Float32's last place: 2^n times the Taylor series of what is left."""
    n = cute.math.roundeven(x * (1 / LN2))
    left = fma(n, Float32(-LN2), x)  # exact
    factors = [Float32(1 / math.factorial(power)) for power in range(8, 1, -1)]
    curve = reduce(lambda terms, factor: terms * left + factor, factors) * left * left
    high, low = Split(Float32(1)).plus(Split(left)).plus(Split(curve))
    low += high * n * (LN2 - math.log(2))
    return Split(high, low).scaled(cute.math.exp2(n, fastmath=True))
