from answers import Wrong

ORDERED = "tl.where(bits < 2**31, bits + 2**31, 2**32 - 1 - bits)"
MAX_OF_FREE = 'tl.where(free, x, -float("inf"))'
ARGMAX = {"tl.min(tl.where(free & (x == best), cols, BLOCK)": f"tl.argmax({MAX_OF_FREE}"}
COUNTS_AGAIN = {
    "    while (above": (
        "    for _ in range(k):\n"
        "        for begin in range(0, width, BLOCK):\n"
        "            load_keys(row_ptr, begin + tl.arange(0, BLOCK), width)\n"
        "    while (above"
    )
}

WRONG = [
    Wrong("topk_argmax", "strikes every tie", "ties", {"(cols != col)": "(x != best)"}),
    Wrong("topk_argmax", "a struck tie wins", "repeated", {"free & (x == best)": "x == best"}),
    Wrong("topk_argmax", "strikes with -inf", "repeated", ARGMAX),
    Wrong("topk_argmax", "strikes with 0", "padding", {'x, -float("inf"))': "x, 0.0)"}),
    Wrong("topk_argmax", "ignores the stride", "strides", {"x.stride(0)": "width"}),
    Wrong("topk_keys", "raw bits", "sign", {ORDERED: "bits"}),
    Wrong("topk_keys", "flips only the sign", "negatives", {ORDERED: "bits ^ 2**31"}),
    Wrong("topk_keys", "no column", "column", {" | cols": ""}),
    Wrong("topk_keys", "overwrites low bits", "close", {"ordered << 23": "ordered >> 8 << 31"}),
    Wrong("topk_keys", "signed keys", "key_range", {"(ordered <<": "(ordered - 2**31 <<"}),
    Wrong("topk_bitonic", "the rung below", "budget_reductions", start="topk_argmax"),
    Wrong("topk_bitonic", "every run falls", "not_largest", {"(first == falling)": "first"}),
    Wrong("topk_bitonic", "runs rise first", "unsorted", {"first == falling": "first != falling"}),
    Wrong("topk_bitonic", "both keep one key", "repeated", {"(first == falling)": "falling"}),
    Wrong("topk_bitonic", "keeps the losers", "not_largest", {"tl.max(runs": "tl.min(runs"}),
    Wrong("compact_keys", "slots start at 1", "out_of_bounds", {"axis=0) - 1": "axis=0)"}),
    Wrong("compact_keys", "strictly above", "unwritten", {"keys >= bar": "keys > bar"}),
    Wrong("compact_keys", "each tile starts at 0", "unwritten", {"slots = filled +": "slots ="}),
    Wrong("compact_keys", "no store mask", "race", {", mask=survives": ""}),
    Wrong("topk_radix", "the rung below", "budget_tile", start="topk_bitonic"),
    Wrong("topk_radix", "a pass for each winner", "budget_bytes", COUNTS_AGAIN),
    Wrong("topk_radix", "counts every key", "padding", {"(head >> 5) == prefix": "keys >= 0"}),
    Wrong(
        "topk_radix", "a 64-bit histogram", "exception", {"(head & 31).to(tl.int32)": "head & 31"}
    ),
    Wrong("topk_radix", "forgets those above", "out_of_bounds", {"= above + tl.cum": "= tl.cum"}),
    Wrong("topk_radix", "from the bottom", "padding", {", reverse=True": ""}),
    Wrong("topk_radix", "forgets the prefix", "out_of_bounds", {"prefix * 32 +": "prefix * 0 +"}),
]
