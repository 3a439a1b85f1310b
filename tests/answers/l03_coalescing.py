from answers import Wrong

STRIDED_STORES = """
@triton.jit
def quarters(x_ptr, out_ptr, height, width):
    row, cols = tl.program_id(0), tl.program_id(1) * 256 + tl.arange(0, 256)
    x_ptr += tl.program_id(2) * height * width
    out_ptr += tl.program_id(2) * 4 * height * width
    here = widened(x_ptr + row * width, cols, width)
    for half in tl.static_range(2):
        far = tl.minimum(tl.maximum(row + 2 * half - 1, 0), height - 1)
        blend = 0.75 * here + 0.25 * widened(x_ptr + far * width, cols, width)
        even, odd = tl.split(tl.reshape(blend, (256, 2)))
        tl.store(out_ptr + (2 * row + half) * 2 * width + 2 * cols, even, cols < width)
        tl.store(out_ptr + (2 * row + half) * 2 * width + 2 * cols + 1, odd, cols < width)

def resize2x_interleaved(x, out):
    batch, channels, height, width = x.shape
    grid = (height, triton.cdiv(width, 256), batch * channels)
    quarters[grid](x, out, height, width)
"""

WRONG = [
    Wrong("copy_view", "assumes rows touch", "strides", {"row * row_stride": "row * width"}),
    Wrong("copy_view", "no column stride", "strides", {"cols * col_stride": "cols"}),
    Wrong("copy_view", "x's stride for out", "strides", {"row * width": "row * row_stride"}),
    Wrong(
        "copy_view",
        "copies in Python",
        "host_work",
        {"    height, w": "    x = x.contiguous()\n    height, w"},
    ),
    Wrong(
        "transpose_naive", "a copy", "not_transposed", {"cols * height + row": "row * width + cols"}
    ),
    Wrong(
        "transpose_naive", "x's width for out", "out_of_bounds", {"cols * height": "cols * width"}
    ),
    Wrong("transpose_naive", "one run a row", "unwritten", {"triton.cdiv(width, 1024)": "1"}),
    Wrong("transpose_tiled", "the rung below", "budget_sectors", start="transpose_naive"),
    Wrong("transpose_tiled", "no tl.trans", "not_transposed", {"tl.trans(tile)": "tile"}),
    Wrong("transpose_tiled", "the load's mask", "race", {"mask=in_out": "mask=in_x"}),
    Wrong("transpose_tiled", "x's width for out", "out_of_bounds", {"] * height": "] * width"}),
    Wrong(
        "transpose_tiled",
        "runs shorter than a sector",
        "budget_sectors",
        {", 64)": ", 8)", "TILE=64": "TILE=8"},
    ),
    Wrong("resize2x_gather", "leans the wrong way", "far_side", {"-1, 1)": "1, -1)"}),
    Wrong("resize2x_gather", "no clamp at the end", "out_of_bounds", {"height - 1)": "height)"}),
    Wrong(
        "resize2x_gather",
        "weights swapped",
        "weights_swapped",
        {"blend = 9 /": "blend = 1 /", "+= 1 /": "+= 9 /"},
    ),
    Wrong("resize2x_interleaved", "the rung below", "budget_loads", start="resize2x_gather"),
    Wrong("resize2x_interleaved", "stores apart", "budget_sectors", source=STRIDED_STORES),
    Wrong(
        "resize2x_interleaved",
        "masks for clamps",
        "dark_edges",
        {
            "tl.maximum(cols - 1, 0), mask=mask": "cols - 1, mask=mask & (cols > 0), other=0",
            "tl.minimum(cols + 1, width - 1), mask=mask": (
                "cols + 1, mask=mask & (cols + 1 < width), other=0"
            ),
        },
    ),
    Wrong(
        "resize2x_interleaved",
        "halves swapped",
        "far_side",
        {"left, 0.75 * centre + 0.25 * right": "right, 0.75 * centre + 0.25 * left"},
    ),
]
