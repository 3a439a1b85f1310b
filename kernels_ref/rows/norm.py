"""RMSNorm, LayerNorm and their gradients. A norm's inputs are x, the weight and any bias.

`rstds` and `means`, where given, keep each row's 1 / deviation and mean for the gradient.
"""

from typing import ClassVar

from cutlass import Float32, Int64, cute

from kernels_ref.rows.op import Formula, RowOp, either, total
from kernels_ref.rows.reduce import Values
from kernels_ref.rows.tile import Piece, afresh


class RmsNorm(RowOp):
    NOTHING: ClassVar[tuple[float, ...]] = (0.0,)

    def __init__(
        self,
        index: Int64,
        width: Int64,
        eps: Float32,
        rstds: cute.Tensor | None = None,
        means: cute.Tensor | None = None,
    ) -> None:
        super().__init__(index, width)
        self.eps, self.rstds, self.means = eps, rstds, means

    def summarise(self, pieces: list[Piece]) -> Values:
        return (total(x * x for x in map(Piece.floats, pieces)),)

    def rstd(self, summary: Values) -> Float32:
        return cute.math.rsqrt(summary[-1] / self.width + self.eps)

    def record(self, summary: Values) -> None:
        if self.rstds is not None:
            self.rstds[self.index] = self.rstd(summary)
        if self.means is not None:
            self.means[self.index] = summary[1]

    def formula(self, summary: Values) -> Formula:
        rstd = self.rstd(summary)
        return lambda piece: piece.floats() * rstd * piece.floats(1)


class LayerNorm(RmsNorm):
    """The summary is (count, mean, spread), where spread is the sum of (x - mean)^2. Only
    differences are squared, so a large mean cancels no digits."""

    NOTHING: ClassVar[tuple[float, ...]] = 0.0, 0.0, 0.0
    LIGHT = False

    def summarise(self, pieces: list[Piece]) -> Values:
        count = sum(either(piece.present, piece.size, 0.0) for piece in pieces)
        mean = total(map(Piece.floats, pieces)) / cute.arch.fmax(count, 1.0)
        pieces[:] = afresh(pieces, mean)
        # An absent piece is zeros, and stays so.
        centred = (piece.floats() - either(piece.present, mean, 0.0) for piece in pieces)
        return count, mean, total(x * x for x in centred)

    @classmethod
    def merge(cls, a: Values, b: Values) -> Values:
        (count_a, mean_a, spread_a), (count_b, mean_b, spread_b) = a, b
        count, gap = count_a + count_b, mean_b - mean_a
        move = gap * (count_b * cute.arch.rcp_approx(cute.arch.fmax(count, 1.0)))
        return count, mean_a + move, spread_a + spread_b + move * count_a * gap

    def formula(self, summary: Values) -> Formula:
        mean, rstd = summary[1], self.rstd(summary)
        return lambda piece: (piece.floats() - mean) * rstd * piece.floats(1) + piece.floats(2)


class RmsNormGradient(RowOp):
    """The inputs are x, dy and the weight. With n the normalised row and g = dy * weight,
    dx = rstd * (g - n * mean(g * n)), and the weight's gradient is the column sum of dy * n."""

    NOTHING: ClassVar[tuple[float, ...]] = (0.0,)

    def __init__(self, index: Int64, width: Int64, rstds: cute.Tensor) -> None:
        super().__init__(index, width)
        self.rstd = rstds[index]

    def normed(self, piece: Piece) -> cute.TensorSSA:
        return piece.floats() * self.rstd

    def slope(self, piece: Piece) -> cute.TensorSSA:
        return piece.floats(1) * piece.floats(2)

    def summarise(self, pieces: list[Piece]) -> Values:
        return (total(self.slope(piece) * self.normed(piece) for piece in pieces),)

    def formula(self, summary: Values) -> Formula:
        along = summary[0] * cute.arch.rcp_approx(self.width)
        return lambda piece: (self.slope(piece) - self.normed(piece) * along) * self.rstd

    def column_terms(self, piece: Piece) -> tuple[cute.TensorSSA, ...]:
        return (piece.floats(1) * self.normed(piece),)


class LayerNormGradient(RmsNormGradient):
    """g also loses its mean, and the bias's gradient is the column sum of dy."""

    NOTHING = 0.0, 0.0

    def __init__(self, index: Int64, width: Int64, rstds: cute.Tensor, means: cute.Tensor) -> None:
        super().__init__(index, width, rstds)
        self.mean = means[index]

    def normed(self, piece: Piece) -> cute.TensorSSA:
        return (piece.floats() - self.mean) * self.rstd

    def summarise(self, pieces: list[Piece]) -> Values:
        return *super().summarise(pieces), total(map(self.slope, pieces))

    def formula(self, summary: Values) -> Formula:
        along, level = (value * cute.arch.rcp_approx(self.width) for value in summary)
        return lambda piece: (self.slope(piece) - level - self.normed(piece) * along) * self.rstd

    def column_terms(self, piece: Piece) -> tuple[cute.TensorSSA, ...]:
        return *super().column_terms(piece), piece.floats(1)
