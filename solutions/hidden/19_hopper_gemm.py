from grader.lessons.l19_hopper_gemm import LATER_TILES, copy, product

TINY = product(1, 8, 8, "float16")
ONE_LAP = product(2200, 256, 264, "float16")  # with a short last band of tiles
SHORT_TILES = product(52_000, 40, 72, "float16", trap=LATER_TILES)

CASES = {
    "tma_copy": [copy(1001, 328, "float16")],
    "gemm_wgmma": [TINY, ONE_LAP],
    "gemm_multistage": [TINY, ONE_LAP],
    "gemm_specialised": [TINY, ONE_LAP],
    "gemm_persistent": [TINY, SHORT_TILES],
    "gemm_staged": [TINY, SHORT_TILES],
    "gemm_bias_gelu": [product(1, 8, 768, "float16", bias=True)],
}
