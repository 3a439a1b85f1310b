from grader.lessons import l12_matmul_variants as lesson

CASES = {
    "matmul_epilogue": [
        lesson.layer(1, 1, 1, "gelu"),
        lesson.layer(33, 70, 150, "leaky_relu", "bfloat16", transposed=True),
        lesson.layer(9, 20, 30, "gelu", std=100, trap=lesson.LARGE_Z),
    ],
    "matmul_epilogue_backward": [
        lesson.layer_backward(1, 1, 1, "gelu"),
        lesson.layer_backward(300, 9, 21, "leaky_relu", "bfloat16", transposed=True),
        lesson.layer_backward(9, 20, 30, "gelu", std=300, trap=lesson.LARGE_Z),
    ],
    "fused_mlp": [lesson.mlp(130, 21, 35, 19, "bfloat16", transposed=True)],
    "gram_symmetric": [
        lesson.gram(1, 1),
        lesson.gram(259, 9, "bfloat16", transposed=True),
    ],
    "grouped_matmul": [
        lesson.grouped([1], 1, 1),
        lesson.grouped([0, 0, 129, 0, 0, 3, 0], 9, 21, "bfloat16", transposed=True),
        lesson.grouped([2, *[0] * 254, 3], 9, 5),
    ],
}
