from grader.lessons.l03_coalescing import images, matrix, view

MATRICES = [matrix(1, 1), matrix(1, 70), matrix(70, 1, "float16"), matrix(3, 1030, "bfloat16")]
IMAGES = [
    images(1, 1, 1, 1),
    images(1, 2, 1, 9),
    images(2, 1, 9, 1, "float16"),
    images(1, 1, 2, 1025, "bfloat16"),
    images(1, 1, 19, 6),
]

CASES = {
    "copy_view": [
        view(1, 1, 1, 1),
        view(5, 9, 1, 0, "float16"),
        view(2, 1030, 3, 7, "bfloat16"),
        view(70, 1, 5, 1),
    ],
    "transpose_naive": MATRICES,
    "transpose_tiled": [*MATRICES, matrix(129, 65, "float16"), matrix(63, 257)],
    "resize2x_gather": IMAGES,
    "resize2x_interleaved": IMAGES,
}
