from answers import Wrong

ZERO_PADDING = {'other=-float("inf")': "other=0.0"}
NO_STRIDE = {"x.stride(0)": "width"}
NO_RESCALE = {"row_sum * tl.exp(row_max - shift)": "row_sum"}
NO_GUARD = {'tl.where(new_max == -float("inf"), 0.0, new_max)': "new_max"}
GUARD_AS_MAX = {"row_max = new_max": "row_max = shift"}

WRONG = [
    Wrong("softmax_three_pass", "pads with 0", "padding", ZERO_PADDING),
    Wrong("softmax_three_pass", "ignores the stride", "strides", NO_STRIDE),
    Wrong("softmax_three_pass", "no maximum", "no_max", {" - row_max": ""}),
    Wrong("softmax_three_pass", "last tile's sum", "first_tile_only", {"row_sum +=": "row_sum ="}),
    Wrong(
        "softmax_three_pass",
        "maximum starts at 0",
        "zero_as_max",
        {'row_max = -float("inf")': "row_max = 0.0"},
    ),
    Wrong("softmax_fused", "the rung below", "budget_bytes", start="softmax_three_pass"),
    Wrong("softmax_fused", "pads with 0", "padding", ZERO_PADDING),
    Wrong("softmax_fused", "no maximum", "no_max", {"x - tl.max(x, axis=0)": "x"}),
    Wrong("softmax_fused", "x's stride for out", "strides", {"row * width": "row * stride"}),
    Wrong("softmax_fused", "no store mask", "race", {"0), mask=cols < width)": "0))"}),
    Wrong("softmax_online", "the rung below", "budget_tile", start="softmax_fused"),
    Wrong("softmax_online", "three passes", "budget_bytes", start="softmax_three_pass"),
    Wrong("softmax_online", "no rescaling", "rescale", NO_RESCALE),
    Wrong("softmax_online", "no guard for -inf", "minus_infinity", NO_GUARD),
    Wrong("softmax_online", "keeps the guard's 0", "minus_infinity", GUARD_AS_MAX),
    Wrong(
        "softmax_online",
        "this tile's maximum only",
        "no_max",
        {"tl.maximum(row_max, tl.max(x, axis=0))": "tl.max(x, axis=0)"},
    ),
    Wrong("logsumexp", "maximum not added", "max_not_added", {"row_max + tl.log": "tl.log"}),
    Wrong("logsumexp", "32-bit offsets", "offsets_32", {".to(tl.int64)": ""}),
    Wrong("logsumexp", "no rescaling", "rescale", NO_RESCALE),
    Wrong(
        "logsumexp",
        "a pass for each",
        "budget_bytes",
        {
            "    row_max, row_sum = max_and_sum(": (
                "    row_max, _ = max_and_sum(x_ptr + row * stride, 0, width, BLOCK)\n"
                "    _, row_sum = max_and_sum("
            )
        },
    ),
    Wrong("softmax_split", "the rung below", "budget_parallelism", start="softmax_online"),
    Wrong("softmax_split", "adds the sums", "rescale", {" * tl.exp(maxes - row_max)": ""}),
    Wrong("softmax_split", "rows share slots", "race", {" + row * chunks": ""}),
    Wrong("softmax_split", "no guard for -inf", "minus_infinity", NO_GUARD),
    Wrong(
        "softmax_split",
        "pads the maxima with 0",
        "zero_as_max",
        {'< chunks, other=-float("inf")': "< chunks, other=0.0"},
    ),
    Wrong("softmax_split", "no mask on the pairs", "out_of_bounds", {"< chunks": "< PAIRS"}),
]
