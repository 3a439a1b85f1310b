from grader import mistakes
from grader.lessons import l10_topk as lesson
from grader.lessons.l10_topk import rows


def cases(width, k):
    return [
        rows(1, 1, 1),
        rows(2, 37, 5, "bfloat16", about="row stride 50", stride=50, trap=mistakes.STRIDES),
        rows(2, width, k, about="infinities", values=lesson.infinities),
        rows(2, width, k, about="neighbouring floats", values=lesson.neighbours),
    ]


CASES = {
    "topk_argmax": [*cases(2047, 6), rows(1, 19, 19, "float16")],
    "topk_keys": [
        lesson.floats(1, lesson.normal),
        lesson.floats(300, lesson.infinities, "infinities"),
        lesson.floats(300, lesson.normal, dtype="bfloat16"),
        lesson.floats(70_000, lesson.normal, dtype="float16"),
    ],
    "topk_bitonic": [*cases(2047, 6), rows(1, 7, 7, "float16")],
    "compact_keys": [lesson.sieve(1, 1), lesson.sieve(1500, 1500), lesson.sieve(9000, 2)],
    "topk_radix": [*cases(4100, 6)[:3], rows(1, 3000, 256)],
}
