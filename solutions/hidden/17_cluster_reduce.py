from grader.lessons import l05_softmax as softmax
from grader.lessons import l16_block_reduce as block
from grader.lessons import l17_cluster_reduce as lesson

SOFTMAX = [
    softmax.rows(
        4,
        50_257,
        "float16",
        about="mostly -inf",
        values=softmax.mostly_minus_infinity,
        trap=lesson.EMPTY_SHARE,
    ),
    softmax.rows(
        8, 262_144, about="one huge value per row", values=softmax.cliff, trap=block.ROW_MAX
    ),
]

CASES = {
    "row_sum_cluster": [block.sums(1, 1), block.sums(100, 20_001, "float16")],
    "softmax_cluster": SOFTMAX,
    "softmax_cluster_online": SOFTMAX,
}
