from functools import partial

from grader import mistakes
from grader.lessons import l04_reductions as lesson


def sums(dim):
    case = partial(lesson.matrix, dim=dim)
    long = (2, 70_001) if dim else (9_001, 3)
    return [
        case(1, 1),
        case(1, 131),
        case(67, 1),
        case(33, 129, "bfloat16", trap=mistakes.LOW_PRECISION),
        case(9, 70, strides=(211, 3), trap=mistakes.STRIDES),
        case(*long, "float16", mean=30, trap=mistakes.LOW_PRECISION),
    ]


CASES = {
    "sum_rows": sums(1),
    "sum_columns": sums(0),
    "sum_columns_atomic": sums(0),
    "sum_columns_two_stage": sums(0),
    "mul_sum_strided": [
        lesson.pair(1, 1, 1),
        lesson.pair(70, 70, 1, trap=lesson.WRONG_DIM),
        lesson.pair(67, 131, 0, a=(401, 3), b=(1, 0), trap=mistakes.STRIDES),
        lesson.pair(131, 67, 1, "bfloat16", a=(1, 140), trap=mistakes.LOW_PRECISION),
        lesson.pair(3, 4_100, 1, "float16", mean=300, trap=mistakes.LOW_PRECISION),
    ],
}
