from grader import mistakes
from grader.lessons import l05_softmax as softmax
from grader.lessons import l16_block_reduce as lesson
from grader.lessons.model_16 import team

SUMS = [
    lesson.sums(1, 1),
    lesson.sums(131, 4099, "float16", trap=mistakes.LOW_PRECISION),
]

CASES = {
    "warp_merge": [team(1, "min")],
    "block_merge": [team(1, "add"), team(5, "min"), team(32, "add")],
    "block_merge_rows": [team(1, "add", rows=1), team(3, "min", rows=5)],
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
