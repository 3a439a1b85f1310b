from grader.lessons.l11_matmul import product

EDGES = [product(1, 1, 1), product(17, 129, 259, "bfloat16")]

CASES = {
    "matmul_naive": EDGES,
    "matmul_tiled": [*EDGES, product(261, 7, 33)],
    "matmul_l2_order": [
        product(1, 1, 1),
        product(135, 9, 30, "bfloat16", tile=16),
        product(300, 9, 5, tile=16),
    ],
    "matmul_autotuned": [product(263, 5, 261), product(3, 131, 5)],
    "matmul_persistent": [*EDGES, product(1100, 5, 3)],
    "matmul_descriptors": [
        product(1, 8, 8),
        product(17, 136, 264, "bfloat16"),
        product(133 * 128 + 1, 8, 8),
    ],
}
