from answers import Wrong

OFFSETS, SHAPE = "layout_offsets", "layout_shape"
MERGES = "stride == merged[-1][0] * merged[-1][1]"
PICK = "stride=(width, (1, threads * width))"
TILER = "cute.make_layout(2, stride=dim // 2)"
STRIDES = ", stride=(across, 1, down * across)"

WRONG = [
    Wrong("offset_at", "PyTorch's order", "rightmost_fastest", {"in modes:": "in modes[::-1]:"}),
    Wrong("offset_at", "keeps the whole index", "wrong_values", {"index //= size": "pass"}),
    Wrong("offset_at", "divides by the stride", "wrong_values", {"//= size": "//= stride"}),
    Wrong("split_heads", "forgets K and V", "only_q", {"3 * heads": "heads"}),
    Wrong("split_heads", "packed by head", OFFSETS, {"stride=(dim,": "stride=(3 * dim,"}),
    Wrong("split_heads", "no return", "not_a_layout", {"return ": ""}),
    Wrong("split_heads", "too few strides", "exception", {" * dim, 1)": " * dim)"}),
    Wrong(
        "split_heads",
        "tokens first",
        OFFSETS,
        {"((heads, tokens,": "((tokens, heads,", "(dim, 3 * heads * dim": "(3 * heads * dim, dim"},
    ),
    Wrong(
        "shared_heads",
        "repeat, not repeat_interleave",
        "heads_take_turns",
        {"= (group, kv_heads)": "= (kv_heads, group)", "(0, dim)": "(dim, 0)"},
    ),
    Wrong(
        "shared_heads",
        "not nested",
        SHAPE,
        {"= (group, kv_heads)": "= group, kv_heads", "(0, dim)": "0, dim"},
    ),
    Wrong(
        "shared_heads", "a copied K's rows", OFFSETS, {"kv_heads * dim": "group * kv_heads * dim"}
    ),
    Wrong("merge_modes", "changes nothing", "not_fewest", {"return merged": "return modes"}),
    Wrong("merge_modes", "keeps size 1", "not_fewest", {"size > 1": "size > 0"}),
    Wrong("merge_modes", "stride 1 only", "not_fewest", {MERGES: "merged[-1] == (stride, 1)"}),
    Wrong("merge_modes", "over a gap", OFFSETS, {"stride ==": "stride >="}),
    Wrong("merge_modes", "sorts", OFFSETS, {"in modes:": "in sorted(modes, key=lambda m: m[1]):"}),
    Wrong("merge_modes", "adds sizes", SHAPE, {"[0] * size": "[0] + size"}),
    Wrong("widest_load", "no merging", "not_merged", {"= merge_modes(modes)": "= modes"}),
    Wrong("widest_load", "no alignment", "misaligned", {"in rest)": "in [])"}),
    Wrong("widest_load", "second stride only", "misaligned", {"in rest)": "in rest[:1])"}),
    Wrong("widest_load", "any stride", "wrong_values", {"stride == 1": "True"}),
    Wrong("widest_load", "bytes", "wrong_values", {"return width": "return width * itemsize"}),
    Wrong("deal_row", "no composition", "pick_only", {"cute.composition(row, pick)": "pick"}),
    Wrong("deal_row", "chunks", "one_piece_each", {PICK: "stride=(width * turns, (1, width))"}),
    Wrong("deal_row", "singly", OFFSETS, {PICK: "stride=(1, (threads, threads * width))"}),
    Wrong("deal_row", "composed backwards", SHAPE, {"(row, pick)": "(pick, row)"}),
    Wrong("fit_layout", "allows a short run", "no_such_layout", {"len(starts) % size": "False"}),
    Wrong("fit_layout", "trusts the modes", "no_such_layout", {"if fits": "if True"}),
    Wrong("fit_layout", "never fits", "layout_missed", {"if fits": "if False"}),
    Wrong(
        "fit_layout",
        "refuses a stride of 0",
        "layout_missed",
        {"if len(starts) % size": "if not stride or len(starts) % size"},
    ),
    Wrong("fill_gaps", "does not sort", "unsorted", {"mode: mode[1]": "mode: 0"}),
    Wrong("fill_gaps", "no last mode", SHAPE, {"[*gaps, (total // covered, covered)]": "gaps"}),
    Wrong("fill_gaps", "only the last mode", SHAPE, {"[*gaps, ": "["}),
    Wrong(
        "fill_gaps",
        "steps of 1",
        OFFSETS,
        {"(stride // covered, covered)": "(stride // covered, 1)"},
    ),
    Wrong("rotary_pairs", "neighbours", "neighbours_paired", {TILER: "cute.make_layout(2)"}),
    Wrong("rotary_pairs", "whole row", "row_halved", {"=dim // 2": "=cute.size(row) // 2"}),
    Wrong("rotary_pairs", "tiles are halves", SHAPE, {TILER: "cute.make_layout(dim // 2)"}),
    Wrong(
        "rotary_pairs", "no row", "pick_only", {"(row, cute": "(cute.make_layout(row.shape), cute"}
    ),
    Wrong(
        "banded_corners", "no order", "no_bands", {"cute.composition(corners, order)": "corners"}
    ),
    Wrong("banded_corners", "no corners", OFFSETS, {"cute.composition(corners, order)": "order"}),
    Wrong(
        "banded_corners",
        "indices by row",
        "exception",
        {"(1, down, band)": "(across, 1, band * across)"},
    ),
    Wrong(
        "banded_corners",
        "rounds down",
        SHAPE,
        {"= corners.shape": "= corners.shape[0], matrix.shape[1] // tile[1]"},
    ),
    Wrong("blocked_buffer", "default strides", "blocks_by_column", {STRIDES: ""}),
    Wrong("blocked_buffer", "raked", "raked", {"blocked_product": "raked_product"}),
    Wrong("blocked_buffer", "not regrouped", SHAPE, {"blocked_product": "logical_product"}),
    Wrong("blocked_buffer", "stages in elements", OFFSETS, {"down * across": "rows * columns"}),
]
