from grader.lessons import l13_attention as lesson
from grader.lessons.l13_attention import heads, keys


def exact():
    return [
        heads(2, 1, causal=True),
        heads(1, 70, about="scores near -300", values=lesson.opposed, trap=lesson.ZERO_AS_MAX),
        heads(2, 129, 128, "bfloat16", causal=True),
        heads(
            1, 257, 128, "bfloat16", about="one huge score", values=lesson.sink, trap=lesson.FALLS
        ),
    ]


CASES = {
    "attention_materialised": exact(),
    "attention_online": exact(),
    "attention_causal": [*exact(), heads(1, 383, causal=True)],
    "quantise_keys": [
        keys(2, 1),
        keys(3, 129, 128, "bfloat16", about="a shared offset", values=lesson.offset),
        keys(1, 384, about="groups of different sizes", values=lesson.uneven_keys),
    ],
    "attention_int8": [
        heads(2, 1, causal=True),
        heads(1, 70, about="some queries are zero", values=lesson.silent, trap=lesson.NO_SPREAD),
        heads(2, 257, 128, "bfloat16", causal=True, about="uneven rows", values=lesson.uneven),
    ],
}
