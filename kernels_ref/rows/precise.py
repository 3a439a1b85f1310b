"""The row ops for float32, where a summary needs more digits than the elements have.

The error of a summary reaches every element of its row, and in a few rows it does not average out.
So these ops keep their sums as `Split` numbers, which take two of a summary's values each.
"""

import math
from collections.abc import Iterable
from functools import reduce
from typing import ClassVar

from cutlass import Float32, cute

from kernels_ref.rows import cross_entropy, norm, softmax, split
from kernels_ref.rows.op import Formula, RowOp, either
from kernels_ref.rows.reduce import Values
from kernels_ref.rows.split import Split, product, sum_of_fractions
from kernels_ref.rows.tile import Piece

STEP = 64.0  # between anchors


def elements(vectors: Iterable[cute.TensorSSA]) -> list[Float32]:
    """The first of each vector, then the second. In their own order, the compiler would hold back
    the last loads until a sum had reached them."""
    lists = [[vector[i] for i in range(cute.size(vector.shape))] for vector in vectors]
    return [each[i] for i in range(4) for each in lists if i < len(each)]


def steps(peak: Float32) -> Float32:
    """From 0 to the anchor that is nearest to `peak`."""
    return cute.math.roundeven(peak * (1 / STEP))


def lift(peak: Float32) -> Split:
    """exp(peak - its anchor)"""
    return split.exp(peak - steps(peak) * STEP)


def fade(gap: Float32) -> Float32:
    """The factor for an anchor `gap` steps up. Past one step, too little is left to count."""
    return either(gap <= 0, 1.0, either(gap <= 1, math.exp(-STEP), 0.0))


class Sums(RowOp):
    """The summary is one sum, or several."""

    NOTHING: ClassVar[tuple[float, ...]] = 0.0, 0.0

    @classmethod
    def merge(cls, a: Values, b: Values) -> Values:
        rest = Sums.merge(a[2:], b[2:]) if a[2:] else ()
        return *Split(*a[:2]).plus(Split(*b[:2])), *rest


class Softmax(softmax.Softmax):
    """The total is of exp(x - anchor), where the anchor is the multiple of 64 nearest to the peak.
    Threads then nearly always agree on it, and merging them takes no exp that could be off."""

    NOTHING: ClassVar[tuple[float, ...]] = softmax.LOWEST, 0.0, 0.0

    @staticmethod
    def terms(piece: Piece, peak: Float32) -> cute.TensorSSA:
        return softmax.exp_below(piece.floats(), either(piece.present, peak, math.inf))

    def add_terms(self, pieces: list[Piece], peak: Float32) -> Values:
        terms = elements(self.terms(piece, peak) for piece in pieces)
        return tuple(sum_of_fractions(terms).times(lift(peak)))

    @classmethod
    def merge(cls, a: Values, b: Values) -> Values:
        gap = steps(b[0]) - steps(a[0])
        total = Split(*a[1:]).scaled(fade(gap)).plus(Split(*b[1:]).scaled(fade(-gap)))
        return cute.arch.fmax(a[0], b[0], nan=True), *total

    def as_pair(self, summary: Values) -> Values:
        return summary[0], Split(*summary[1:]).over(lift(summary[0])).rounded()

    def scaled(self, summary: Values, factor: Float32) -> Formula:
        own = summary[0] if self.own_peak is None else self.own_peak
        if self.NOTHING:
            gap = steps(summary[0]) - steps(own)
            share = lift(own).over(Split(*summary[1:3])).times(Split(factor))
            # A share from two steps below can still be a Float32, though the factor is not.
            share = share.scaled(fade(cute.arch.fmin(gap, 1.0))).scaled(fade(gap - 1))
        else:  # a gradient, from the pair that was kept
            share = Split(factor).over(Split(summary[1]))

        def shares(piece: Piece) -> cute.TensorSSA:
            terms = self.terms(piece, own)
            return cute.math.fma(terms, cute.full_like(terms, share.high), terms * share.low)

        return shares


class KeepingLogSumExp(softmax.KeepingLogSumExp, Softmax):
    LIGHT = False


class LogSumExpGradient(softmax.LogSumExpGradient, Softmax):
    NOTHING = ()


class CrossEntropy(cross_entropy.CrossEntropy, Softmax):
    NOTHING = *Softmax.NOTHING, 0.0


class CrossEntropyGradient(cross_entropy.CrossEntropyGradient, Softmax):
    NOTHING = ()


class SoftmaxGradient(Sums):
    """Rounded probabilities do not add up to 1, so sum(p * g) is divided by their sum. Otherwise
    the rounding of a probability near 1 would swamp its small gradient."""

    NOTHING = Sums.NOTHING * 2

    def summarise(self, pieces: list[Piece]) -> Values:
        p, g = (elements(piece.floats(which) for piece in pieces) for which in range(2))
        return *reduce(Split.plus, map(product, p, g)), *sum_of_fractions(p)

    def formula(self, summary: Values) -> Formula:
        high, low = Split(*summary[:2]).over(Split(*summary[2:]))

        def gradient(piece: Piece) -> cute.TensorSSA:
            p, g = piece.floats(0), piece.floats(1)
            return cute.math.fma(p, g - high, p * -low)

        return gradient


class RmsNorm(Sums, norm.RmsNorm):
    def summarise(self, pieces: list[Piece]) -> Values:
        return *super().summarise(pieces), Float32(0)  # the threads' own errors do average out

    def rstd(self, summary: Values) -> Float32:
        """A guess, and a Newton step."""
        share = cute.arch.rcp_approx(self.width)
        guess = cute.math.rsqrt(summary[-2] * share + self.eps)
        squares = Split(*summary[-2:]).plus(product(self.width, self.eps))
        high, low = squares.times(Split(guess)).times(Split(guess))
        return Split(guess, ((self.width - high) - low) * (0.5 * share * guess)).rounded()


class LayerNorm(RmsNorm, norm.LayerNorm):
    NOTHING = *norm.LayerNorm.NOTHING, 0.0

    @classmethod
    def merge(cls, a: Values, b: Values) -> Values:
        *centre, between = norm.LayerNorm.merge((*a[:2], -0.0), (*b[:2], -0.0))
        return *centre, *Split(*a[2:]).plus(Split(*b[2:])).plus(Split(between))


class TotalLoss(Sums, cross_entropy.TotalLoss):
    def summarise(self, pieces: list[Piece]) -> Values:
        losses = map(Split, elements(map(Piece.floats, pieces)))
        return (*reduce(Split.plus, losses),)

    def record(self, summary: Values) -> None:
        mean = Split(*summary).over(Split(self.divisor)).rounded()
        self.loss[0] = mean.to(self.loss.element_type)


# A logsumexp's own rounding outweighs its total's, so only its gradient gains from a better one.
FOR_FLOAT32: dict[type[RowOp], type[RowOp]] = {
    softmax.Softmax: Softmax,
    softmax.SoftmaxGradient: SoftmaxGradient,
    softmax.KeepingLogSumExp: KeepingLogSumExp,
    softmax.LogSumExpGradient: LogSumExpGradient,
    cross_entropy.CrossEntropy: CrossEntropy,
    cross_entropy.CrossEntropyGradient: CrossEntropyGradient,
    cross_entropy.TotalLoss: TotalLoss,
    norm.RmsNorm: RmsNorm,
    norm.LayerNorm: LayerNorm,
}
