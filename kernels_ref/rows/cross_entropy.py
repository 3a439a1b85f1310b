"""Cross-entropy: softmax's pair, with the target's logit as a third value.

That logit comes from the registers that hold it. A second load would have to wait for the target,
and would race with the gradient where that overwrites the logits.
"""

from typing import ClassVar

import cutlass
from cutlass import Constexpr, Float32, Int32, Int64, cute

from kernels_ref.rows.access import Packed, as_vector, unpack
from kernels_ref.rows.op import Formula, RowOp, either, total
from kernels_ref.rows.reduce import Values
from kernels_ref.rows.softmax import Softmax
from kernels_ref.rows.tile import Piece

STRAY_LABEL = "cross-entropy: a target is neither a class nor ignore_index"


def at_label(
    label: Int32, piece: Piece, value: cute.TensorSSA, otherwise: cute.TensorSSA
) -> cute.TensorSSA:
    """Registers have no addresses, so each is asked whether it is the label's."""
    chosen, place = cute.make_rmem_tensor(piece.size, Float32), label - Int32(piece.column)
    for i in range(piece.size):
        chosen[i] = either(place == i, value[i], otherwise[i])
    return chosen.load()


@cute.jit
def pick(label: Int32, piece: Constexpr, picked: Float32) -> Float32:
    """The label's logit if this piece has it, as only one in the row does; or else `picked`."""
    place = label - Int32(piece.column)
    if piece.present & (cutlass.Uint32(place) < piece.size):
        picked = element(piece, place)
    return picked


def element(piece: Piece, place: Int32) -> Float32:
    words, dtype, _ = piece.loaded[0]
    bit, word = place * dtype.width, words[0]
    for i in range(1, len(words)):
        word = Int32(cutlass.select_(bit >= 32 * i, words[i], word))
    return unpack(Packed([word >> (bit & 31)], dtype, 1))[0]


class CrossEntropy(Softmax):
    """Stores the row's loss and its pair. The formula is the gradient of loss / divisor."""

    NOTHING, LIGHT = (*Softmax.NOTHING, 0.0), False

    def __init__(
        self,
        index: Int64,
        width: Int64,
        losses: cute.Tensor,
        pairs: cute.Tensor,
        target: cute.Tensor,
        ignore_index: Int64,
        divisor: cute.Tensor | None,
    ) -> None:
        self.index, self.losses, self.pairs, self.upstream = index, losses, pairs, Float32(1)
        self.read_target(target[index], ignore_index, divisor)

    def read_target(self, label: Int64, ignore_index: Int64, divisor: cute.Tensor | None) -> None:
        self.label, self.counts = Int32(label), label != ignore_index
        self.divisor = Float32(1) if divisor is None else divisor[0]

    def summarise(self, pieces: list[Piece]) -> Values:
        pair, picked = super().summarise(pieces), Float32(0)
        for piece in pieces:
            picked = pick(self.label, piece, picked)
        return *pair, picked

    @classmethod
    def merge(cls, a: Values, b: Values) -> Values:
        return *super().merge(a[:-1], b[:-1]), a[-1] + b[-1]

    def record(self, summary: Values) -> None:
        (peak, terms), picked = self.as_pair(summary[:-1]), summary[-1]
        loss = either(self.counts, (peak - picked) + cute.math.log(terms), 0.0)
        self.losses[self.index] = loss.to(self.losses.element_type)
        self.pairs[self.index, 0], self.pairs[self.index, 1] = peak, terms

    def formula(self, summary: Values) -> Formula:
        factor = either(self.counts, self.upstream / self.divisor, 0.0)
        peak, terms, *others = summary  # an ignored row may be all -inf, with a total of 0
        shares = self.scaled((peak, either(self.counts, terms, 1.0), *others), factor)

        def gradient(piece: Piece) -> cute.TensorSSA:
            share = shares(piece)
            return at_label(self.label, piece, share - factor, share)

        return gradient


class CrossEntropyGradient(CrossEntropy):
    """The gradient from the pair that was kept, for any factor from above."""

    NOTHING = ()

    def __init__(
        self,
        index: Int64,
        width: Int64,
        pairs: cute.Tensor,
        upstream: cute.Tensor,
        target: cute.Tensor,
        ignore_index: Int64,
        divisor: cute.Tensor | None,
    ) -> None:
        self.read_target(target[index], ignore_index, divisor)
        self.pair, self.upstream = (pairs[index, 0], pairs[index, 1]), upstream[index].to(Float32)

    def formula(self, summary: Values) -> Formula:
        return super().formula(self.pair)


@cute.jit
def stop_if(wrong: cutlass.Boolean, message: Constexpr) -> None:
    if wrong:
        cute.printf(message)
        cute.arch.inline_ptx("trap;")


class CountKept(RowOp):
    """The input is the target. Stores how many labels are not ignored.

    A label out of range stops the GPU with a message, as in PyTorch, so that the host need not
    wait for the answer.
    """

    NOTHING, ALONG_BATCH = (0.0, 0.0), True

    def __init__(
        self, index: Int64, width: Int64, kept: cute.Tensor, classes: Int64, ignore_index: Int64
    ) -> None:
        self.kept, self.classes, self.ignore_index = kept, classes, ignore_index

    def summarise(self, pieces: list[Piece]) -> Values:
        kept, stray = Float32(0), Float32(0)
        for piece in pieces:
            labels = as_vector(piece.loaded[0].words).bitcast(Int64)
            for label in (labels[i] for i in range(piece.size)):
                counts = piece.present & (label != self.ignore_index)
                kept += either(counts, 1.0, 0.0)
                stray += either(counts & ((label < 0) | (label >= self.classes)), 1.0, 0.0)
        return kept, stray

    def record(self, summary: Values) -> None:
        self.kept[0] = summary[0]
        stop_if(summary[1] > 0, STRAY_LABEL)


class TotalLoss(RowOp):
    """The input is the rows' losses. Stores their sum, over `divisor` if there is one."""

    NOTHING: ClassVar[tuple[float, ...]] = (0.0,)
    ALONG_BATCH = True

    def __init__(
        self, index: Int64, width: Int64, loss: cute.Tensor, divisor: cute.Tensor | None
    ) -> None:
        self.loss, self.divisor = loss, Float32(1) if divisor is None else divisor[0]

    def summarise(self, pieces: list[Piece]) -> Values:
        return (total(map(Piece.floats, pieces)),)

    def record(self, summary: Values) -> None:
        self.loss[0] = (summary[0] / self.divisor).to(self.loss.element_type)
