from grader.lessons import l12_matmul_variants as lesson

CASES = {
    "matmul_epilogue": [
        lesson.layer(136, 72, 264, "leaky_relu", "bfloat16", transposed=True),
        lesson.layer(8, 24, 40, "gelu", std=100, trap=lesson.LARGE_Z),
    ],
    "matmul_epilogue_backward": [
        lesson.layer_backward(296, 8, 136, "leaky_relu", "bfloat16", transposed=True),
        lesson.layer_backward(8, 24, 40, "gelu", std=300, trap=lesson.LARGE_Z),
    ],
    "fused_mlp": [lesson.mlp(136, 24, 40, 8, "bfloat16", transposed=True)],
    "gram_symmetric": [lesson.gram(264, 8, "bfloat16", transposed=True)],
    "grouped_matmul": [
        lesson.grouped([1], 8, 8),
        lesson.grouped([0, 0, 129, 0, 0, 3, 0], 8, 24, "bfloat16"),
        lesson.grouped([2, *[0] * 254, 3], 8, 8),
    ],
}
