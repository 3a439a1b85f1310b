from answers import Wrong

LAST_STEP = {"tl.dot(a, b, total)": "tl.dot(a, b)"}
OUTER_LOOP = "tl.program_id(0), tiles_m * tiles_n, tl.num_programs(0)"
CONFIGS = "(128, 256, 64, 8, 4), (128, 128, 64, 4, 3), (64, 64, 128, 4, 4)"

WRONG = [
    Wrong("matmul_naive", "last step only", "steps", {"total +=": "total ="}),
    Wrong("matmul_naive", "multiplies in 16 bits", "narrow", {".to(tl.float32)": ""}),
    Wrong("matmul_naive", "no mask on a", "out_of_bounds", {", mask=ks < K, other=0.0": ""}),
    Wrong("matmul_naive", "b transposed", "transposed", {"* N + cols[None, :]": "+ cols * K"}),
    Wrong("matmul_tiled", "the rung below", "budget_reuse", start="matmul_naive"),
    Wrong("matmul_tiled", "last step only", "steps", LAST_STEP),
    Wrong("matmul_tiled", "no mask along K", "out_of_bounds", {" & (ks[None, :] < K)": ""}),
    Wrong(
        "matmul_tiled",
        "converts to float32 first",
        "budget_tensor_cores",
        {"tl.dot(a, b,": "tl.dot(a.to(tl.float32), b.to(tl.float32),"},
    ),
    Wrong(
        "matmul_tiled",
        "rounds each step",
        "narrow",
        {"total = tl.dot(a, b, total)": "total += tl.dot(a, b).to(a.dtype)"},
    ),
    Wrong("matmul_l2_order", "the rung below", "budget_wave", start="matmul_tiled"),
    Wrong(
        "matmul_l2_order",
        "column by column",
        "budget_wave",
        {"band * BAND + within % height, within // height": "number % tiles_m, number // tiles_m"},
    ),
    Wrong(
        "matmul_l2_order",
        "no short band",
        "unwritten",
        {"tl.minimum(BAND, tiles_m - band * BAND)": "BAND"},
    ),
    Wrong("matmul_l2_order", "sides mixed up", "unwritten", {"BAND * tiles_n": "BAND * tiles_m"}),
    Wrong(
        "matmul_l2_order",
        "ignores the tile size",
        "budget_scale_model",
        {"    grid = ": "    tile = 128\n    grid = "},
    ),
    Wrong("matmul_autotuned", "the rung below", "budget_configs", start="matmul_l2_order"),
    Wrong(
        "matmul_autotuned",
        "one configuration three times",
        "budget_configs",
        {CONFIGS: "(128, 128, 64, 4, 3), " * 3},
    ),
    Wrong(
        "matmul_autotuned",
        "a grid for one configuration",
        "unwritten",
        {'config["BLOCK_M"]': "128", 'config["BLOCK_N"]': "128"},
    ),
    Wrong("matmul_autotuned", "a side of 96", "exception", {"(64, 64, 128,": "(96, 64, 128,"}),
    Wrong("matmul_persistent", "the rung below", "budget_programs", start="matmul_autotuned"),
    Wrong(
        "matmul_persistent",
        "one tile each",
        "unwritten",
        {OUTER_LOOP: "tl.program_id(0), tl.program_id(0) + 1"},
    ),
    Wrong(
        "matmul_persistent",
        "drops the last round",
        "unwritten",
        {"tiles_m * tiles_n, tl.num": "min(tiles_m * tiles_n, 132), tl.num"},
    ),
    Wrong(
        "matmul_persistent",
        "too short a step",
        "budget_stores",
        {"tl.num_programs(0)": "tl.cdiv(tl.num_programs(0), 2)"},
    ),
    Wrong("matmul_persistent", "one program", "budget_parallelism", {"min(tiles, sms)": "1"}),
    Wrong(
        "matmul_descriptors",
        "the rung below",
        "instruction_engine_loads",
        start="matmul_persistent",
    ),
    Wrong("matmul_descriptors", "last step only", "steps", {"left]), total)": "left]))"}),
    Wrong("matmul_descriptors", "a tile's number", "corner", {"load([top,": "load([tile_m,"}),
    Wrong(
        "matmul_descriptors",
        "one tile each",
        "unwritten",
        {OUTER_LOOP: "tl.program_id(0), tl.program_id(0) + 1"},
    ),
]
