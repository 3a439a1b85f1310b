from grader import mistakes
from grader.lessons import l05_softmax as softmax
from grader.lessons import l16_block_reduce as lesson

SUMS = [
    lesson.sums(1, 1),
    lesson.sums(131, 4099, "float16", trap=mistakes.LOW_PRECISION),
]

CASES = {
    "row_sum_thread": SUMS,
    "row_sum_warp": SUMS,
    "row_sum_block": SUMS,
    "softmax_block": [
        softmax.rows(5, 1025, "float16", about="mostly -inf", values=softmax.mostly_minus_infinity),
        softmax.rows(
            3, 40_000, about="one huge value per row", values=softmax.cliff, trap=lesson.ROW_MAX
        ),
    ],
}
