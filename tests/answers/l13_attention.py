from answers import Wrong

NO_SCALE = {"tl.trans(k)) * scale": "tl.trans(k))"}
CLEAR = "tl.min(seen, axis=0) // KEYS * KEYS"
END = "end = tl.max(seen, axis=0)"
ROUND = "tl.floor(x * (1 / step) + 0.5)"
NOT_CENTRED = {"k - centre[None, :]": "k"}
MAXIMUM_FIRST = {
    "    for start in range(0, length, KEYS):\n": """\
    for start in range(0, length, KEYS):
        keys = start + tl.arange(0, KEYS)
        scores = score_tile(q, load_rows(k_ptr + base, keys, length, D), scale)
        row_max = tl.maximum(row_max, tl.max(hide_unseen(scores, keys, seen), axis=1))
    for start in range(0, length, KEYS):
"""
}

WRONG = [
    Wrong("attention_materialised", "no scale", "no_scale", NO_SCALE),
    Wrong("attention_materialised", "keys in rows", "not_transposed", {"tl.trans(k)": "k"}),
    Wrong("attention_materialised", "one key too many", "causal_mask", {"< seen[": "<= seen["}),
    Wrong(
        "attention_materialised",
        "hides with 0",
        "causal_mask",
        {'scores, -float("inf"))': "scores, 0.0)"},
    ),
    Wrong("attention_materialised", "last tile only", "across_tiles", {"D), mixed)": "D))"}),
    Wrong("attention_online", "the rung below", "budget_memory", start="attention_materialised"),
    Wrong("attention_online", "mixed not repaired", "rescale", {" * repair[:, None]": ""}),
    Wrong("attention_online", "sum not repaired", "rescale", {"row_sum * repair": "row_sum"}),
    Wrong("attention_online", "exp for exp2", "wrong_base", {"tl.exp2": "tl.exp"}),
    Wrong(
        "attention_online",
        "one maximum for the tile",
        "no_max",
        {"tl.max(scores, axis=1)": "tl.max(scores)"},
    ),
    Wrong(
        "attention_online",
        "float32 operands",
        "budget_operands",
        {"terms.to(v.dtype), v,": "terms, v.to(tl.float32),"},
    ),
    Wrong("attention_online", "a pass for the maximum", "budget_dot_flops", MAXIMUM_FIRST),
    Wrong("attention_causal", "the rung below", "budget_dot_flops", start="attention_online"),
    Wrong("attention_causal", "clear not rounded", "padding", {CLEAR: "tl.min(seen, axis=0)"}),
    Wrong("attention_causal", "clear from the most", "causal_mask", {"tl.min(seen": "tl.max(seen"}),
    Wrong(
        "attention_causal", "end from the fewest", "causal_mask", {END: END.replace("ax(", "in(")}
    ),
    Wrong("quantise_keys", "cuts towards zero", "truncated", {ROUND: "(x / step)"}),
    Wrong("quantise_keys", "adds a half and cuts", "truncated", {ROUND: "(x / step + 0.5)"}),
    Wrong("quantise_keys", "no centre", "not_centred", NOT_CENTRED),
    Wrong("quantise_keys", "a centre for each group", "not_centred", {"sum(first": "sum(k"}),
    Wrong("quantise_keys", "no abs", "wrong_step", {"tl.abs(centred)": "centred"}),
    Wrong(
        "quantise_keys",
        "padding in the peak",
        "padded_peak",
        {"tl.where(keys[:, None] < length, k - centre[None, :], 0.0)": "k - centre[None, :]"},
    ),
    Wrong("quantise_keys", "no least peak", "zero_step", {"tl.maximum(peak, 1e-12)": "peak"}),
    Wrong("attention_int8", "the rung below", "budget_operands", start="attention_causal"),
    Wrong("attention_int8", "no scale", "steps", {"k_step * scale)": "k_step)"}),
    Wrong("attention_int8", "no step for the keys", "steps", {"* k_step * scale)": "* scale)"}),
    Wrong("attention_int8", "no centre", "not_centred", NOT_CENTRED),
    Wrong(
        "attention_int8",
        "multiplies the codes as floats",
        "budget_operands",
        {"(q_codes, tl.trans(k_codes)": "(q_codes.to(tl.float16), k_codes.to(tl.float16).T"},
    ),
]
