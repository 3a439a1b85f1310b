"""The body of a row: `vectors` 16-byte vectors, which start `head` elements in.

Both are run-time values, and the body must start at a multiple of 16 bytes. It is dealt out as in
`rows`. A share here has one element more at its front: the thread's edge, which the lesson loads
and stores.
"""

from typing import NamedTuple

import cutlass
from cutlass import Float32, Int32, cute

from grader.kit.rows import VECTOR_BYTES
from grader.kit.rows_columns import as_share

WORDS = VECTOR_BYTES // 4


class Body(NamedTuple):
    head: Int32
    vectors: Int32
    member: Int32
    team: int


def _length(line: cute.Tensor) -> int:
    return VECTOR_BYTES * 8 // line.element_type.width


def _turns(line: cute.Tensor, body: Body) -> int:
    return max(-(cute.size(line) // _length(line) // -body.team), 1)


def _own_words(line: cute.Tensor, body: Body) -> cute.Tensor:
    """This thread's vectors, indexed (word, turn)."""
    first = line.iterator + (body.head + body.member * _length(line))
    pointer = cute.make_ptr(Int32, first.toint(), first.memspace, assumed_align=VECTOR_BYTES)
    layout = cute.make_layout((WORDS, _turns(line, body)), stride=(1, WORDS * body.team))
    return cute.make_tensor(pointer, layout)


@cute.jit
def _copy_if(wanted: cutlass.Boolean, source: cute.Tensor, target: cute.Tensor) -> None:
    if wanted:
        cute.autovec_copy(source, target)


def _copy(source: cute.Tensor, target: cute.Tensor, body: Body) -> None:
    """Whole words, because unpacking 16-bit values inside an `if` would wait for each load."""
    for turn in range(source.shape[1]):
        wanted = turn * body.team < body.vectors - body.member
        _copy_if(wanted, source[None, turn], target[None, turn])


def load_with_edge(
    line: cute.Tensor, body: Body, edge: cutlass.Numeric, padding: float
) -> cute.TensorSSA:
    """`edge` and then this thread's part of the body, as Float32."""
    source, dtype = _own_words(line, body), line.element_type
    words = cute.make_rmem_tensor(source.shape, Int32)
    if dtype.width == 32:
        words.fill(dtype(padding).bitcast(Int32))
    else:
        half = Int32(dtype(padding).bitcast(cutlass.Uint16))
        words.fill(half << 16 | half)
    _copy(source, words, body)
    elements = words.load().bitcast(dtype)
    count = _length(line) * _turns(line, body)
    return as_share([edge.to(Float32), *(elements[n].to(Float32) for n in range(count))], count + 1)


def columns_with_edge(line: cute.Tensor, body: Body, column: Int32) -> cute.TensorSSA:
    """The columns of such a share. `column` is the edge's."""
    length = _length(line)
    own, step = body.head + body.member * length, body.team * length
    columns = [own + (turn * step + n) for turn in range(_turns(line, body)) for n in range(length)]
    return as_share([Int32(column), *columns], len(columns) + 1)


def store_body(line: cute.Tensor, body: Body, share: cute.TensorSSA) -> None:
    """Round and store all of such a share but its edge and its padding."""
    target = _own_words(line, body)
    words = cute.make_rmem_tensor(target.shape, Int32)
    elements = cute.recast_tensor(words, line.element_type)
    for n in range(cute.size(elements)):
        elements[n] = share[n + 1].to(line.element_type)
    _copy(words, target, body)
