from answers import Wrong

GATHER = "    picked = tl.load(row_ptr + target, mask=counts).to(tl.float32)\n"
STORE_LOSS = "    tl.store(loss_ptr + row, tl.where(counts, lse - picked, 0.0))\n"
LAUNCH = "\ndef cross_entropy_fused("
GATHER_LAST = {GATHER: "", STORE_LOSS: "", LAUNCH: "\n" + GATHER + STORE_LOSS + LAUNCH}
ADD_TO_DW = "dw.addmm_(logits.T, x[rows])"

WRONG = [
    Wrong(
        "one_hot_scatter",
        "-100 as a column",
        "out_of_bounds",
        {"mask=targets != IGNORE": "mask=rows < n_rows"},
    ),
    Wrong("one_hot_scatter", "padding is class 0", "out_of_bounds", {"other=IGNORE": "other=0"}),
    Wrong("one_hot_scatter", "skips class 0", "edge_class", {"targets != IGNORE": "targets > 0"}),
    Wrong(
        "one_hot_scatter",
        "-100 clamped to class 0",
        "ignore_index",
        {"+ targets, 1.0, mask=targets != IGNORE": "+ tl.maximum(targets, 0), 1.0, rows < n_rows"},
    ),
    Wrong(
        "cross_entropy_one_hot",
        "multiplies -inf by 0",
        "minus_infinity",
        {"tl.where(y > 0, log_p, 0.0)": "y * log_p"},
    ),
    Wrong(
        "cross_entropy_one_hot",
        "ignored rows get a gradient",
        "ignore_index",
        {"tl.where(counts, tl.exp(log_p) - y, 0.0)": "tl.exp(log_p) - y"},
    ),
    Wrong("cross_entropy_one_hot", "log-likelihood", "loss_sign", {"loss -= ": "loss += "}),
    Wrong("cross_entropy_one_hot", "last tile's loss", "one_tile", {"loss -= ": "loss = -"}),
    Wrong("cross_entropy_fused", "the rung below", "budget_bytes", start="cross_entropy_one_hot"),
    Wrong("cross_entropy_fused", "gathers at -100", "out_of_bounds", {", mask=counts": ""}),
    Wrong("cross_entropy_fused", "softmax alone", "no_one_hot", {"p - 1, p": "p, p"}),
    Wrong(
        "cross_entropy_fused",
        "ignored rows get a loss",
        "ignore_index",
        {"tl.where(counts, lse - picked, 0.0)": "lse - picked"},
    ),
    Wrong(
        "cross_entropy_fused",
        "compares positions, not columns",
        "one_tile",
        {"cols == target": "tl.arange(0, BLOCK) == target"},
    ),
    Wrong(
        "linear_loss_in_place",
        "a tensor for the gradient",
        "budget_memory",
        {
            "    cross_entropy_fused(logits, target, loss, grad=logits)": (
                "    grad = torch.empty_like(logits)\n"
                "    cross_entropy_fused(logits, target, loss, grad)"
            ),
            "mm(logits": "mm(grad",
        },
    ),
    Wrong("linear_loss_in_place", "gathers after the loop", "overwritten", GATHER_LAST),
    Wrong(
        "linear_loss_in_place",
        "rebinds dx",
        "unwritten",
        {"torch.mm(logits, weight, out=dx)": "dx = logits @ weight"},
    ),
    Wrong(
        "linear_loss_in_place",
        "PyTorch's softmax",
        "host_work",
        {"torch.mm(logits, weight": "torch.mm(logits.softmax(1), weight"},
    ),
    Wrong("linear_loss_chunked", "the rung below", "budget_memory", start="linear_loss_in_place"),
    Wrong(
        "linear_loss_chunked",
        "a new tensor for each chunk",
        "budget_memory",
        {"torch.mm(x[rows], weight.T, out=logits)": "logits = x[rows] @ weight.T"},
    ),
    Wrong("linear_loss_chunked", "a token at a time", "budget_launches", {"min(hidden,": "min(1,"}),
    Wrong(
        "linear_loss_chunked",
        "keeps the last chunk's dw",
        "chunks",
        {ADD_TO_DW: "torch.mm(logits.T, x[rows], out=dw)"},
    ),
    Wrong("linear_loss_chunked", "the first targets again", "chunks", {"target[rows]": "target"}),
]
