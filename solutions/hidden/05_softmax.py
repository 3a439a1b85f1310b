from functools import partial

from grader import mistakes
from grader.lessons import l05_softmax as lesson


def masked_and_negative(draw, count, width):
    """Far enough below 0 that a guard's stand-in for -inf cannot serve as the maximum."""
    return lesson.mostly_minus_infinity(draw, count, width) - 200


def cases(widest, reduced=False):
    rows = partial(lesson.rows, reduced=reduced)
    masked = {"about": "mostly -inf", "values": masked_and_negative}
    return [
        rows(1, 1),
        rows(19, 129, "bfloat16"),
        rows(3, 1025, about="row stride 2,048", stride=2048, trap=mistakes.STRIDES),
        rows(3, widest, about="one huge value per row", values=lesson.cliff, trap=lesson.OVERFLOW),
        rows(2, widest - 1, **masked, trap=lesson.MINUS_INFINITY),
    ]


def many_terms(reduced=False):
    return lesson.rows(
        1,
        70_001,
        "float16",
        about="nearly equal values",
        values=lesson.flat,
        trap=mistakes.LOW_PRECISION,
        reduced=reduced,
    )


CASES = {
    "softmax_three_pass": [*cases(17_000), many_terms()],
    "softmax_fused": cases(16_384),
    "softmax_online": [*cases(33_000), many_terms()],
    "logsumexp": [
        *cases(33_000, reduced=True),
        many_terms(reduced=True),
        lesson.rows(
            3,
            40,
            "bfloat16",
            about="row stride 2**30",
            stride=2**30,
            trap=mistakes.OFFSETS_32,
            reduced=True,
        ),
    ],
    "softmax_split": [*cases(40_000), many_terms()],
}
