from grader.lessons import l02_fusion as lesson


def gates(make):
    return [
        make(1, values=lesson.positive),
        make(3, 5, 137, dtype="bfloat16"),
        make(1025, dtype="float16", about="a out to ±200", values=lesson.far, trap=lesson.OVERFLOW),
    ]


def matrices(make):
    return [make(1, 1), make(700, 3, "bfloat16"), make(3, 4096), make(9, 1025, "float16")]


CASES = {
    "bias_add": matrices(lesson.biased),
    "dequantise_rows": matrices(lesson.quantised),
    "swiglu_pieces": gates(lesson.forward),
    "swiglu_fused": gates(lesson.forward),
    "swiglu_backward": gates(lesson.backward),
}
