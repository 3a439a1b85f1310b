import math

from grader.cases import Case
from grader.kit.layouts import PlainLayout as L
from grader.lessons.l14_layouts import from_modes, given


def chain(d, count, gaps=(1, 1, 2, 3), smallest=1):
    """Modes whose strides rise, and which often touch."""
    modes, covered = [], 1
    for _ in range(count):
        modes.append((d.number(smallest, 5), covered * gaps[d.number(0, len(gaps))]))
        covered = math.prod(modes[-1])
    return modes


def shuffled(d, modes):
    return sorted(modes, key=lambda _: d.number(0, 1000))


def several(label, make, count=4):
    return [Case(label, make) for _ in range(count)]


def some_index(d):
    modes = [(d.number(1, 6), d.number(0, 50)) for _ in range(d.number(2, 6))]
    return {"modes": modes, "index": d.number(0, from_modes(modes).size)}


def some_run(d):
    run = [(2 ** d.number(1, 3), 1)]
    run.append((d.number(1, 9), run[0][0]))
    return {"modes": [*run, (3, 2 * d.number(16, 32))], "itemsize": 2 ** d.number(0, 4)}


def some_offsets(d, spoil=0):
    offsets = from_modes(shuffled(d, chain(d, 3, smallest=2))).offsets()
    offsets[d.number(1, len(offsets))] += spoil
    return {"offsets": offsets}


def some_pattern(d):
    modes = chain(d, 3, smallest=2)
    return {"modes": shuffled(d, modes), "total": math.prod(modes[-1]) * d.number(1, 4)}


def some_row(d):
    threads, width = d.number(2, 7), d.number(2, 5)
    row = L(threads * width * d.number(2, 5), d.number(1, 9))
    return {"row": row, "threads": threads, "width": width}


def some_heads(d):
    dim = 2 * d.number(2, 9)
    return {"row": L((dim, d.number(2, 6)), (1, dim + d.number(1, 9))), "dim": dim}


def some_matrix(d):
    tile, band = (d.number(2, 6), d.number(2, 6)), d.number(2, 5)
    shape = tile[0] * band * d.number(2, 4) - 1, d.number(12, 30)
    return {"matrix": L(shape, (d.number(60, 90), 2)), "tile": tile, "band": band}


def some_block(d):
    height, width = d.number(2, 5), d.number(2, 5)
    sizes = {"rows": height * d.number(2, 5), "columns": width * d.number(2, 5)}
    return {"block": L((height, width), (width, 1)), **sizes, "stages": d.number(2, 5)}


CASES = {
    "offset_at": several("random modes", some_index, 8),
    "split_heads": [
        Case("random sizes", lambda d: {n: d.number(2, 12) for n in ("heads", "tokens", "dim")}),
        given("one head", heads=1, tokens=3, dim=8),
    ],
    "shared_heads": [
        Case(
            "random sizes",
            lambda d: {n: d.number(2, 7) for n in ("group", "kv_heads", "tokens", "dim")},
        ),
        given("groups of one", group=1, kv_heads=3, tokens=2, dim=4),
    ],
    "merge_modes": [
        given("modes of size 1 at both ends", modes=[(1, 9), (3, 2), (2, 6), (1, 1)]),
        given("modes that touch but are not neighbours", modes=[(2, 1), (3, 10), (2, 2)]),
        *several("random modes", lambda d: {"modes": chain(d, 4)}, 6),
    ],
    "widest_load": [
        given("bytes", modes=[(48, 1)], itemsize=1),
        given("a first mode of size 1", modes=[(1, 5), (8, 1)], itemsize=4),
        given("a mode of size 1 with an odd stride", modes=[(8, 1), (1, 3)], itemsize=4),
        given("a broadcast run", modes=[(4, 1), (3, 0)], itemsize=2),
        given("a broadcast element", modes=[(4, 0), (4, 1)], itemsize=4),
        given("an odd length", modes=[(9, 1)], itemsize=8),
        *several("random runs", some_run),
    ],
    "deal_row": [
        Case("random sizes", some_row),
        given("one turn", row=L(32, 1), threads=8, width=4),
        given("a warp on a row in pieces", row=L((64, 8), (1, 192)), threads=32, width=8),
    ],
    "fit_layout": [
        given("a later mode that is cut short", offsets=[0, 1, 4, 5, 20, 21]),
        given("a carry", offsets=[0, 1, 2, 1, 2, 3, 2, 3, 6]),
        given("one offset for all", offsets=[0, 0, 0, 0, 0]),
        *several("a random layout", some_offsets),
        *several("a random layout with one offset moved", lambda d: some_offsets(d, 1)),
    ],
    "fill_gaps": several("a random pattern", some_pattern),
    "rotary_pairs": [
        Case("random heads", some_heads),
        given("one head", row=L(64, 1), dim=64),
        given("heads of two", row=L(10, 3), dim=2),
    ],
    "banded_corners": [
        Case("random sizes", some_matrix),
        given("one band", matrix=L((8, 12), (12, 1)), tile=(2, 4), band=4),
        given("bands of one", matrix=L((6, 12), (1, 6)), tile=(2, 3), band=1),
    ],
    "blocked_buffer": [
        Case("random sizes", some_block),
        given("one block across", block=L((2, 4), (4, 1)), rows=6, columns=4, stages=2),
    ],
}
