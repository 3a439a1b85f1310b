"""Softmax, logsumexp and their gradients.

The summary is the pair (peak, total), where total is the sum of exp(x - peak). Pairs merge in any
order, so a row needs one reduction and not one for each of the two.
"""

import math
from typing import ClassVar

from cutlass import Float32, Int64, cute

from kernels_ref.rows.access import largest
from kernels_ref.rows.op import Formula, RowOp, either, total
from kernels_ref.rows.reduce import Values
from kernels_ref.rows.tile import Piece

# A peak never falls below the lowest finite Float32. Were it -inf, a thread that holds only
# masked elements would compute exp(-inf + inf), and that NaN would spread over its row.
LOWEST = -3.4028234663852886e38


def exp_below(x: cute.TensorSSA, peak: Float32) -> cute.TensorSSA:
    """exp(x - peak). Subtract first: near -1e7, scaling first rounds the difference away."""
    return cute.math.exp2((x - peak) * math.log2(math.e), fastmath=True)


class Softmax(RowOp):
    NOTHING: ClassVar[tuple[float, ...]] = LOWEST, 0.0
    own_peak: Float32 | None = None

    def summarise(self, pieces: list[Piece]) -> Values:
        peak = Float32(LOWEST)
        for piece in pieces:
            peak = either(
                piece.present, cute.arch.fmax(peak, largest(piece.loaded[0]), nan=True), peak
            )
        self.own_peak = peak
        return peak, *self.add_terms(pieces, peak)

    def add_terms(self, pieces: list[Piece], peak: Float32) -> Values:
        sums = (either(p.present, total([exp_below(p.floats(), peak)]), 0.0) for p in pieces)
        return (sum(sums, Float32(-0.0)),)

    @classmethod
    def merge(cls, a: Values, b: Values) -> Values:
        (peak_a, total_a), (peak_b, total_b) = a, b
        peak = cute.arch.fmax(peak_a, peak_b, nan=True)
        return peak, total_a * exp_below(peak_a, peak) + total_b * exp_below(peak_b, peak)

    def formula(self, summary: Values) -> Formula:
        return self.scaled(summary, Float32(1))

    def as_pair(self, summary: Values) -> Values:
        """(peak, total), for a subclass whose summary is longer."""
        return summary

    def scaled(self, summary: Values, factor: Float32) -> Formula:
        """The softmax times `factor`. Measured from the thread's own peak, the terms are those that
        it has already added up, and the compiler keeps them: one exp for each element."""
        own = summary[0] if self.own_peak is None else self.own_peak
        scale = factor * cute.arch.rcp_approx(summary[1]) * exp_below(own, summary[0])
        return lambda piece: exp_below(piece.floats(), own) * scale


class LogSumExp(Softmax):
    """Writes no row."""

    def __init__(self, index: Int64, width: Int64, logs: cute.Tensor) -> None:
        self.index, self.logs = index, logs

    def record(self, summary: Values) -> None:
        peak, terms = summary
        # A row with +inf has a NaN total (inf - inf), and yet its logsumexp is +inf.
        log = either(peak == math.inf, peak, peak + cute.math.log(terms))
        self.logs[self.index] = log.to(self.logs.element_type)


class KeepingLogSumExp(LogSumExp):
    """Also keeps each row's pair, for the gradient."""

    def __init__(self, index: Int64, width: Int64, logs: cute.Tensor, pairs: cute.Tensor) -> None:
        self.index, self.logs, self.pairs = index, logs, pairs

    def record(self, summary: Values) -> None:
        pair = self.as_pair(summary)
        super().record(pair)
        self.pairs[self.index, 0], self.pairs[self.index, 1] = pair


class SoftmaxGradient(RowOp):
    """The inputs are the probabilities p and their gradient g. dx = p * (g - sum(p * g))."""

    NOTHING = (0.0,)

    def summarise(self, pieces: list[Piece]) -> Values:
        return (total(piece.floats(0) * piece.floats(1) for piece in pieces),)

    def formula(self, summary: Values) -> Formula:
        return lambda piece: piece.floats(0) * (piece.floats(1) - summary[0])


class LogSumExpGradient(Softmax):
    """The softmax again, from the pair that was kept, times the row's gradient."""

    NOTHING = ()

    def __init__(
        self, index: Int64, width: Int64, pairs: cute.Tensor, upstream: cute.Tensor
    ) -> None:
        self.pair, self.upstream = (pairs[index, 0], pairs[index, 1]), upstream[index].to(Float32)

    def formula(self, summary: Values) -> Formula:
        return self.scaled(self.pair, self.upstream)
