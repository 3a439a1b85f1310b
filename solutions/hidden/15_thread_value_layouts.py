from grader.lessons import l15_thread_value_layouts as lesson
from grader.lessons.l03_coalescing import matrix

TALL = [lesson.numbers(64, 32, lesson.WRONG_TILE)]

CASES = {
    "copy_scalar": [lesson.same_shape(1, 1), lesson.same_shape(300, 257, "float16")],
    "tv_vectors": [
        lesson.given(height=5, width=6, vector=1),
        lesson.given(height=1, width=16, vector=8),
        lesson.given(height=16, width=8, vector=8),
    ],
    "tv_accumulator": [lesson.given(width=24), lesson.given(width=128)],
    "copy_tiled": [lesson.same_shape(160, 768, "float16")],
    "copy_predicated": [lesson.same_shape(1, 1), lesson.same_shape(75, 134, "float16")],
    "model_transpose": TALL,
    "transpose_shared": [matrix(224, 96)],
    "model_transpose_padded": TALL,
    "model_transpose_swizzled": TALL,
    "swizzle_offset": [
        lesson.given(bits=0, base=2, shift=3),
        lesson.given(bits=1, base=4, shift=1),
        lesson.given(bits=3, base=3, shift=3),
    ],
    "transpose_swizzled": [matrix(224, 96)],
    "swizzle_for_vectors": [
        lesson.given(side=32, vector=2),
        lesson.given(side=64, vector=2),
        lesson.given(side=64, vector=4),
    ],
    "transpose_vectorised": [matrix(320, 128, "float16")],
}
