from answers import Wrong

TEAM, CLUSTER, LAYER = "rms_norm_team", "rms_norm_cluster", "layer_norm_cluster"
HELD, FAST, EDGES, HUGE = (f"cross_entropy_{n}" for n in ("held", "fast", "edges", "huge"))
NETWORK, TOPK = "topk_network", "topk_registers"

SQUARES = "(share * share).reduce(ADD, 0.0, 0)"
MEET = "    cute.arch.cluster_wait()  # from here on, every peer's mailbox is ready\n"
ONE_EXCHANGE = "    count, mean, spread = row_reduce(own, merge_moments, team, mailbox)\n"
TWO_EXCHANGES = """\
    count, add, share = x.shape[1], lambda a, b: a + b, unpack(held)
    mean = row_reduce(share.reduce(ADD, 0.0, 0), add, team, mailbox) / count
    centred = (share - mean) * in_row(x, member, team.size)
    spread = row_reduce((centred * centred).reduce(ADD, 0.0, 0), add, team, open_mailbox(team, 1))
"""
SHORTCUT = {
    "(centred * centred).reduce(ADD, 0.0, 0)": f"{SQUARES} - count * mean * mean",
}
INDEXED = """
@cute.jit
def gradient(p, columns, word):
    held = cute.make_rmem_tensor(p.shape, Float32)
    held.store(p)
    turn, n = (word - columns[0]) // 4096, (word - columns[0]) & 4095
    if word >= columns[0] and n < 8:
        held[n, turn] = held[n, turn] - 1.0
    return held.load() * Float32(word >= 0)
"""
LOGSUMEXP_FIRST = "row_max + cute.math.log(row_sum) - line[word].to(Float32)"
REPAIRED = "terms * (fast_exp(own_max - row_max) / row_sum)"
SCALE_FIRST = "cute.math.exp2(share * log2(e) - own_max * log2(e), fastmath=True)"
STORE = "    if column < cute.size(line):\n        line[column] = edge\n"
LINE = "matrix[Int64(row), None]"
BUTTERFLY = "team.size.bit_length() - 1"


def at(offset):
    return f"cute.make_tensor(matrix.iterator + {offset}, cute.make_layout(matrix.shape[1]))"


WRONG = [
    Wrong(
        TEAM,
        "always the block",
        "instruction_barrier",
        {"warp_reduce(value, op, team.threads)": "block_reduce(value, op, 128)"},
    ),
    Wrong(
        TEAM,
        "all 32 lanes",
        "instruction_whole_warp",
        {"warp_reduce(value, op, team.threads)": "warp_reduce(value, op)"},
    ),
    Wrong(
        TEAM,
        "the thread's sum",
        "instruction_shuffles",
        {f"local_reduce({SQUARES}, add, team)": SQUARES},
    ),
    Wrong(
        TEAM,
        "never the block",
        "teams",
        {"block_reduce(value, op, team.threads)": "warp_reduce(value, op)"},
        gpu=True,
    ),
    Wrong(CLUSTER, "the rung below", "instruction_cluster", start=TEAM),
    Wrong(CLUSTER, "the cluster never meets", "instruction_early_send", {MEET: ""}),
    Wrong(CLUSTER, "keeps the floats", "instruction_packed", {"unpack(held) * ": "share * "}),
    Wrong(
        CLUSTER,
        "the weights come last",
        "instruction_late_load",
        {"unpack(weights)": "unpack(load_packed_weights(weight, x, member, team.size))"},
    ),
    Wrong(CLUSTER, "always the cluster", "compile", {"team.blocks == 1": "False"}),
    Wrong(
        CLUSTER,
        "no local step",
        "instruction_shared",
        {"local_reduce(value, op, team)\n": "value\n"},
    ),
    Wrong(
        LAYER,
        "two exchanges",
        "instruction_waits",
        {ONE_EXCHANGE: TWO_EXCHANGES, "(team, 3)": "(team, 1)"},
    ),
    Wrong(LAYER, "spreads just add", "merge", {" + gap * gap * count_a * part_b": ""}, gpu=True),
    Wrong(LAYER, "0 / 0", "empty_share", {"cute.arch.fmax(count, 1.0)": "count"}, gpu=True),
    Wrong(LAYER, "the shortcut", "cancellation", SHORTCUT, gpu=True),
    Wrong(HELD, "indexes its registers", "instruction_local_memory", source=INDEXED),
    Wrong(HELD, "ignores nothing", "ignore_index", {" * Float32(word >= 0)": ""}, gpu=True),
    Wrong(
        HELD,
        "logsumexp first",
        "far_logits",
        {"(row_max - line[word].to(Float32)) + cute.math.log(row_sum)": LOGSUMEXP_FIRST},
        gpu=True,
    ),
    Wrong(FAST, "the rung below", "instruction_library_exp", start=HELD),
    Wrong(
        FAST,
        "a second exp",
        "instruction_second_exp",
        {REPAIRED: "fast_exp(share - row_max) * (1.0 / row_sum)"},
    ),
    Wrong(
        FAST,
        "no brackets",
        "instruction_divisions",
        {REPAIRED: "terms * fast_exp(own_max - row_max) / row_sum"},
    ),
    Wrong(FAST, "no log2(e)", "repair", {"x * log2(e)": "x"}, gpu=True),
    Wrong(FAST, "scales first", "far_logits", {"fast_exp(share - own_max)": SCALE_FIRST}, gpu=True),
    Wrong(EDGES, "the rung below", "instruction_narrow_loads", start=FAST),
    Wrong(
        EDGES, "always stores", "instruction_unguarded_edge", {STORE: "    line[column] = edge\n"}
    ),
    Wrong(EDGES, "no tail", "edges", {"* vectors * length": "* width"}, gpu=True),
    Wrong(
        EDGES, "the head is the remainder", "gpu_fault", {"-address & 15": "address & 15"}, gpu=True
    ),
    Wrong(HUGE, "the rung below", "instruction_offsets_32", start=EDGES),
    Wrong(
        HUGE,
        "widens too late",
        "instruction_offsets_32",
        {LINE: at("Int64(row * matrix.stride[0])")},
    ),
    Wrong(
        HUGE, "width for stride", "strides", {LINE: at("Int64(row) * matrix.shape[1]")}, gpu=True
    ),
    Wrong(NETWORK, "not reversed", "not_the_best", {"a, b[::-1]": "a, b"}),
    Wrong(
        NETWORK,
        "winners unsorted",
        "not_falling",
        {"sort_bitonic(best_eight, order)": "best_eight"},
    ),
    Wrong(
        NETWORK,
        "sorts afresh",
        "comparisons",
        {"sort_bitonic(best_eight,": "sort_keys(best_eight,"},
    ),
    Wrong(
        NETWORK,
        "Python's sort",
        "exception",
        {"sort_bitonic(best_eight, order)": "sorted(best_eight)"},
    ),
    Wrong(TOPK, "no butterfly", "instruction_shuffles", {BUTTERFLY: "0"}),
    Wrong(TOPK, "all 32 lanes", "instruction_whole_warp", {BUTTERFLY: "5"}),
    Wrong(TOPK, "turn 0 twice", "repeated", {"range(1, runs_for": "range(0, runs_for"}, gpu=True),
]
