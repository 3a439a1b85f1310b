from answers import Wrong

THREAD = "cute.arch.thread_idx()[0]"
INSIDE = "cute.elem_less(where[0, n, 0], x.shape)"
LOAD = "\n            cute.copy(plan, source"
ACROSS_FIRST = "((across, height), vector), stride=((vector * height, 1), height)"
BARRIER = "    me.barrier()  # a column holds a word from every warp\n"
STORE = "out[left + col, top + me.lane] = tile[me.lane, col]"
SYNC = "    cute.arch.sync_threads()\n"
SWIZZLE = "offset ^ ((offset >> shift) & changed)"
FIELDS = "col_bits - vector_bits, vector_bits, col_bits"
PICKED = "*swizzle_for_vectors(side, vector)"

WRONG = [
    Wrong("copy_scalar", "no guard", "instruction_guard", {"col < x.shape[1]": "True"}),
    Wrong("copy_scalar", "no thread", "instruction_thread", {f" + {THREAD}": ""}),
    Wrong("copy_scalar", "the first run only", "instruction_block", {"part * 256 + ": ""}),
    Wrong("copy_scalar", "adds a tuple", "compile", {THREAD: "cute.arch.thread_idx()"}),
    Wrong("copy_scalar", "one too many", "out_of_bounds", {"col < x": "col <= x"}, gpu=True),
    Wrong("tv_vectors", "offsets", "along_rows", {"height, 1), height)": "1, width), 1)"}),
    Wrong(
        "tv_vectors",
        "threads go down",
        "threads_downwards",
        {ACROSS_FIRST: "((height, across), vector), stride=((1, vector * height), height)"},
    ),
    Wrong("tv_vectors", "threads overlap", "layout_offsets", {"vector * height": "height"}),
    Wrong(
        "tv_vectors",
        "three modes",
        "layout_shape",
        {ACROSS_FIRST: "(across, height, vector), stride=(vector * height, 1, height)"},
    ),
    Wrong("tv_accumulator", "values go down first", "layout_offsets", {"(16, 8, ": "(8, 16, "}),
    Wrong("tv_accumulator", "one width", "layout_shape", {"width // 8": "1"}),
    Wrong(
        "tv_accumulator",
        "offsets",
        "along_rows",
        {"(32, 1), (16, 8, 128)": "(2, width), (1, 8 * width, 8)"},
    ),
    Wrong("copy_tiled", "the rung below", "instruction_narrow", start="copy_scalar"),
    Wrong("copy_tiled", "always thread 0", "instruction_thread", {THREAD: "0"}),
    Wrong("copy_tiled", "always tile 0", "instruction_block", {"(i, j)": "(0, 0)"}),
    Wrong("copy_tiled", "a whole tile", "compile", {"target = mine.partition_D(": "target = ("}),
    Wrong("copy_predicated", "the rung below", "instruction_guard", start="copy_tiled"),
    Wrong("copy_predicated", "scalar", "instruction_last_row", start="copy_scalar"),
    Wrong(
        "copy_predicated",
        "guards only the stores",
        "instruction_guard",
        {f"{INSIDE}:{LOAD}": f"True:{LOAD}"},
    ),
    Wrong(
        "copy_predicated",
        "rows only",
        "instruction_last_column",
        {INSIDE: "where[0, n, 0][0] < x.shape[0]"},
    ),
    Wrong(
        "copy_predicated",
        "columns only",
        "instruction_last_row",
        {INSIDE: "where[0, n, 0][1] < x.shape[1]"},
    ),
    Wrong(
        "copy_predicated",
        "the first round speaks for both",
        "out_of_bounds",
        {"where[0, n, 0]": "where[0, 0, 0]"},
        gpu=True,
    ),
    Wrong("model_transpose", "no barrier", "thread_race", {BARRIER: ""}),
    Wrong("model_transpose", "reads a row", "unturned", {"[me.lane, col]": "[col, me.lane]"}),
    Wrong(
        "model_transpose",
        "the same corner",
        "out_of_bounds",
        {"left + col, top + me.lane": "top + col, left + me.lane"},
    ),
    Wrong(
        "model_transpose",
        "stores a column",
        "budget_sectors",
        {STORE: "out[left + me.lane, top + col] = tile[col, me.lane]"},
    ),
    Wrong("transpose_shared", "no barrier", "instruction_barrier", {SYNC: ""}),
    Wrong("transpose_shared", "not turned", "instruction_unturned", {"S(turned(tile))": "S(tile)"}),
    Wrong(
        "transpose_shared",
        "never read back",
        "instruction_shared",
        {"copy_singly(mine.partition_S(turned(tile)), held)": "pass"},
    ),
    Wrong("transpose_shared", "the same tile", "wrong_tile", {"(j, i)": "(i, j)"}, gpu=True),
    Wrong("model_transpose_padded", "the rung below", "budget_conflicts", start="model_transpose"),
    Wrong("model_transpose_padded", "a spare row", "budget_conflicts", {"32, 33": "33, 32"}),
    Wrong("model_transpose_padded", "an even length", "budget_conflicts", {"32, 33": "32, 34"}),
    Wrong("model_transpose_padded", "too long", "budget_shared_words", {"32, 33": "32, 37"}),
    Wrong(
        "model_transpose_swizzled", "padded", "budget_shared_words", start="model_transpose_padded"
    ),
    Wrong("model_transpose_swizzled", "plain", "budget_conflicts", start="model_transpose"),
    Wrong("model_transpose_swizzled", "only writes", "wrong_values", {"col ^ me.lane": "col"}),
    Wrong(
        "model_transpose_swizzled",
        "three bits",
        "budget_conflicts",
        {"^ row": "^ row % 8", "^ me.lane": "^ me.lane % 8"},
    ),
    Wrong("swizzle_offset", "no mask", "no_mask", {" & changed": ""}),
    Wrong("swizzle_offset", "no base", "no_base", {" << base": ""}),
    Wrong(
        "swizzle_offset", "upwards", "upwards", {SWIZZLE: "offset ^ (offset & changed) << shift"}
    ),
    Wrong("swizzle_offset", "or", "wrong_values", {"offset ^": "offset |"}),
    Wrong("transpose_swizzled", "the rung below", "instruction_swizzle", start="transpose_shared"),
    Wrong("transpose_swizzled", "four bits", "instruction_conflicts", {"(5, 0, 5)": "(4, 0, 5)"}),
    Wrong("transpose_swizzled", "no bits", "instruction_swizzle", {"(5, 0, 5)": "(0, 5, 5)"}),
    Wrong(
        "transpose_swizzled",
        "padded",
        "instruction_padded",
        {"stride=(32, 1)": "stride=(33, 1)", "out, layout, vector=1": "out, rows, vector=1"},
    ),
    Wrong("swizzle_for_vectors", "col ^ row", "split_vector", {FIELDS: "5, 0, 5"}),
    Wrong(
        "swizzle_for_vectors",
        "the row's low bits",
        "conflicts",
        {FIELDS: FIELDS + " - vector_bits"},
    ),
    Wrong("swizzle_for_vectors", "too many bits", "bad_fields", {"col_bits - vector_bits": "5"}),
    Wrong("swizzle_for_vectors", "floats", "not_a_swizzle", {FIELDS: FIELDS + " / 1"}),
    Wrong(
        "transpose_vectorised", "the rung below", "instruction_narrow", start="transpose_swizzled"
    ),
    Wrong("transpose_vectorised", "low bits", "instruction_conflicts", {PICKED: "3, 3, 3"}),
    Wrong("transpose_vectorised", "no swizzle", "instruction_swizzle", {PICKED: "0, 3, 3"}),
    Wrong("transpose_vectorised", "a small base", "instruction_split_vector", {PICKED: "5, 1, 6"}),
    Wrong(
        "transpose_vectorised",
        "reads a column as vectors",
        "compile",
        {"copy_singly(mine": "cute.copy(plan, mine"},
    ),
]
