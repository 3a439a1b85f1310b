from grader.lessons import l05_softmax as softmax
from grader.lessons import l16_block_reduce as block
from grader.lessons import l17_cluster_reduce as lesson
from grader.lessons import model_17 as model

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

CLUSTERS = [model.blocks(2, 3, "add"), model.blocks(5, 1, "min"), model.blocks(16, 1, "add")]

CASES = {
    "cluster_pull": CLUSTERS,
    "cluster_push": CLUSTERS,
    "cluster_push_pairs": [
        model.scores(2, 1, "near -2,000", lambda row: row - 2000, model.FAR_FROM_ZERO),
        model.scores(5, 1, "near 5,000", lambda row: row + 5000, model.FAR_FROM_ZERO),
    ],
    "row_sum_cluster": [block.sums(1, 1), block.sums(100, 20_001, "float16")],
    "softmax_cluster": SOFTMAX,
    "softmax_cluster_online": SOFTMAX,
}
