from grader import mistakes
from grader.lessons import l07_cross_entropy as lesson

LOSS = [
    lesson.scores(19, 129, "bfloat16", ignored=3),
    lesson.scores(3, 20, ignored=1, trap=lesson.IGNORED),
    lesson.scores(2, 16_385, about="row stride 20,000", stride=20_000, trap=mistakes.STRIDES),
    lesson.scores(2, 33_000, about="mostly -inf", forbid=True, trap=lesson.FORBIDDEN),
    lesson.scores(1, 70_001, "float16", std=0.01, trap=mistakes.LOW_PRECISION),
]
LINEAR = [
    lesson.layer(1, 8, 33),
    lesson.layer(11, 5, 130, "float16", ignored=4),
    lesson.layer(5, 4, 20, ignored=1, trap=lesson.IGNORED),
]

CASES = {
    "one_hot_scatter": [
        lesson.labels(1, 1),
        lesson.labels(513, 3, "bfloat16", ignored=5),
        lesson.labels(4, 5000, "float16", ignored=1),
    ],
    "cross_entropy_one_hot": LOSS,
    "cross_entropy_fused": LOSS,
    "linear_loss_in_place": LINEAR,
    "linear_loss_chunked": LINEAR,
}
