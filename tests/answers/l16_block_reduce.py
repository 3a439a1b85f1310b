from answers import Wrong

ROW = "cute.arch.block_idx()[0] * 128 + cute.arch.thread_idx()[0]"
BARRIER = "    cute.arch.sync_threads()  # nobody reads until everybody has written\n"
WRITE = "    if lane == 0:\n        slots[warp] = value\n"
BLOCK_MAX = "block_reduce(share.reduce(MAX, -inf, 0), cute.arch.fmax, -inf, threads)"
BLOCK_SUM = "block_reduce(terms.reduce(ADD, 0.0, 0), add, 0.0, threads)"
MEET = "    me.barrier()  # every slot is written before any is read\n"
STEP = "value = op(value, me.shuffle(value, me.lane ^ distance))"
THROUGH_A_LIST = """
from functools import reduce
board = [0] * 32
def warp_merge(me, value, op):
    board[me.lane] = value
    me.shuffle(0, 0)
    return reduce(op, board)
"""
ASK_EVERY_LANE = """
def warp_merge(me, value, op):
    merged = value
    for distance in range(1, 32):
        merged = op(merged, me.shuffle(value, me.lane ^ distance))
    return merged
"""

WRONG = [
    Wrong("row_sum_thread", "an integer total", "compile", {"Float32(0)": "0"}),
    Wrong("row_sum_thread", "no guard", "instruction_guard", {"row < x.shape[0]": "True"}),
    Wrong(
        "row_sum_thread", "a row a block", "instruction_thread", {ROW: "cute.arch.block_idx()[0]"}
    ),
    Wrong("row_sum_thread", "no block", "instruction_block", {ROW: "cute.arch.thread_idx()[0]"}),
    Wrong(
        "row_sum_thread",
        "adds in 16 bits",
        "instruction_low_precision",
        {"Float32(0)": "x.element_type(0)", ".to(Float32)": ""},
    ),
    Wrong("row_sum_thread", "one row too many", "out_of_bounds", {"row < x": "row <= x"}, gpu=True),
    Wrong("row_sum_warp", "the rung below", "instruction_shuffles", start="row_sum_thread"),
    Wrong("row_sum_warp", "four steps", "instruction_shuffles", {"constexpr(5)": "constexpr(4)"}),
    Wrong("row_sum_warp", "distances 1 to 5", "instruction_shuffles", {"1 << step": "1 + step"}),
    Wrong("row_sum_warp", "six steps", "instruction_own_lane", {"constexpr(5)": "constexpr(6)"}),
    Wrong("row_sum_warp", "swaps, never adds", "wrong_values", {"op(value, ": "("}, gpu=True),
    Wrong("row_sum_block", "the rung below", "instruction_shared", start="row_sum_warp"),
    Wrong("row_sum_block", "no barrier", "instruction_barrier", {BARRIER: ""}),
    Wrong("row_sum_block", "barrier in the if", "instruction_barrier", {BARRIER: "    " + BARRIER}),
    Wrong(
        "row_sum_block", "barrier first", "instruction_barrier", {WRITE + BARRIER: BARRIER + WRITE}
    ),
    Wrong("row_sum_block", "no return", "compile", {"return warp_reduce": "warp_reduce"}),
    Wrong("row_sum_block", "own slot", "some_warps", {"slots[lane]": "slots[warp]"}, gpu=True),
    Wrong(
        "row_sum_block",
        "a slot for each thread",
        "gpu_fault",
        {"slots[warp] =": "slots[cute.arch.thread_idx()[0]] ="},
        gpu=True,
    ),
    Wrong("softmax_block", "no maximum", "instruction_no_max", {BLOCK_MAX: "0.0"}),
    Wrong(
        "softmax_block",
        "the thread's own maximum",
        "instruction_shared",
        {BLOCK_MAX: "share.reduce(MAX, -inf, 0)"},
    ),
    Wrong(
        "softmax_block",
        "the warp's sum",
        "instruction_shared",
        {BLOCK_SUM: "warp_reduce(terms.reduce(ADD, 0.0, 0), add)"},
    ),
    Wrong(
        "softmax_block",
        "reads the row again",
        "instruction_second_read",
        {"exp(share -": "exp(load_share(x, row, thread, threads, -inf) -"},
    ),
    Wrong("softmax_block", "shuffles a share", "compile", {"share.reduce(MAX, -inf, 0)": "share"}),
    Wrong("softmax_block", "pads with 0", "padding", {"threads, -inf)": "threads, 0.0)"}, gpu=True),
    Wrong("softmax_block", "neutral 0", "zero_as_max", {"fmax, -inf": "fmax, 0.0"}, gpu=True),
    Wrong("warp_merge", "asks every lane", "budget_shuffles", source=ASK_EVERY_LANE),
    Wrong("warp_merge", "a global list", "budget_heard", source=THROUGH_A_LIST),
    Wrong("warp_merge", "four steps", "half_a_warp", {", 16)": ")"}),
    Wrong("warp_merge", "always adds", "own_op", {"op(value, me": "value + (me"}),
    Wrong("warp_merge", "runs off the warp", "out_of_bounds", {"lane ^": "lane +"}),
    Wrong("warp_merge", "some sit out", "deadlock", {STEP: f"if me.lane < 16: {STEP}"}),
    Wrong("block_merge", "no barrier", "thread_race", {MEET: ""}),
    Wrong("block_merge", "barrier in the branch", "deadlock", {MEET: "    " + MEET}),
    Wrong("block_merge", "every lane writes", "thread_race", {"me.lane == 0": "True"}),
    Wrong("block_merge", "one writer", "unwritten_read", {"me.lane == 0": "me.thread == 0"}),
    Wrong("block_merge", "no guard", "out_of_bounds", {"me.lane < me.warps": "True"}),
    Wrong("block_merge", "neutral 0", "own_op", {"else neutral": "else 0"}),
    Wrong("block_merge", "stops at the warp", "own_warp", {MEET: "    return value\n"}),
    Wrong("block_merge", "two barriers", "budget_barriers", {MEET: MEET * 2}),
    Wrong("block_merge_rows", "one set", "thread_race", {"row % 2": "0"}),
    Wrong("block_merge_rows", "one name", "thread_race", {'"odd"': '"even"'}),
    Wrong(
        "block_merge_rows",
        "a second barrier",
        "budget_barriers",
        {"row % 2]))": "0])); me.barrier()"},
    ),
    Wrong(
        "block_merge_rows",
        "new slots",
        "budget_shared_words",
        {"sets[row % 2]": "me.shared(str(row), me.warps)"},
    ),
]
