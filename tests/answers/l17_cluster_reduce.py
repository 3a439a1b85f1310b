from answers import Wrong

WAIT = "    cute.arch.mbarrier_wait(barrier, 0)\n"
MEET = "    cute.arch.cluster_wait()  # from here on, every peer's mailbox is ready\n"
EXPECT = "        cute.arch.mbarrier_arrive_and_expect_tx(barrier, 4 * floats * blocks)\n"
SEND_PAIR = "cute.arch.store_async_dsmem(slots[rank, None].iterator, message, barrier, thread)"
SEND_HALVES = (
    "for n in (0, 1): "
    "cute.arch.store_async_dsmem(slots.iterator + 2 * rank + n, message[n], barrier, thread)"
)
SUM, TWICE, ONLINE = "row_sum_cluster", "softmax_cluster", "softmax_cluster_online"

WRONG = [
    Wrong(SUM, "the rung below", "instruction_cluster", start="row_sum_block"),
    Wrong(SUM, "counts floats", "instruction_expected_bytes", {"4 * floats": "floats"}),
    Wrong(SUM, "expects nothing", "instruction_expected_bytes", {EXPECT: ""}),
    Wrong(SUM, "no bitcast", "instruction_rounded", {".bitcast(Int32)": ""}),
    Wrong(SUM, "no wait", "instruction_no_wait", {WAIT: "    cute.arch.sync_threads()\n"}),
    Wrong(SUM, "only senders wait", "instruction_no_wait", {WAIT: "    " + WAIT}),
    Wrong(SUM, "phase 1", "instruction_phase", {"(barrier, 0)": "(barrier, 1)"}),
    Wrong(SUM, "the cluster never meets", "instruction_early_send", {MEET: ""}),
    Wrong(SUM, "a value for a pointer", "compile", {"[rank, None].iterator": "[rank, 0]"}),
    Wrong(SUM, "own value only", "some_blocks", {"reduce_slots(slots, op)": "value"}, gpu=True),
    Wrong(SUM, "sends to one peer", "time_limit", {"thread < blocks": "thread == 0"}, gpu=True),
    Wrong(TWICE, "the rung below", "instruction_cluster", start="softmax_block"),
    Wrong(
        TWICE,
        "the block's maximum",
        "instruction_cluster",
        {"cluster_reduce(block_max, cute.arch.fmax, max_mailbox)": "block_max"},
    ),
    Wrong(
        TWICE,
        "the thread's sum",
        "instruction_shared",
        {"block_reduce(terms.reduce(ADD, 0.0, 0), add, threads)": "terms.reduce(ADD, 0.0, 0)"},
    ),
    Wrong(TWICE, "one mailbox", "instruction_phase", {"add, sum_mailbox": "add, max_mailbox"}),
    Wrong(TWICE, "maximum starts at 0", "zero_as_max", {"MAX, -inf": "MAX, 0.0"}, gpu=True),
    Wrong(ONLINE, "the rung below", "instruction_waits", start=TWICE),
    Wrong(ONLINE, "two messages", "instruction_packed", {SEND_PAIR: SEND_HALVES}),
    Wrong(ONLINE, "one float each", "instruction_expected_bytes", {"4 * floats *": "4 *"}),
    Wrong(ONLINE, "no bitcast", "instruction_rounded", {".bitcast(Int32)": ""}),
    Wrong(ONLINE, "no repair", "rescale", {"exp(own_max - row_max)": "1.0"}, gpu=True),
    Wrong(ONLINE, "starts from -inf", "minus_infinity", {"MAX, LOWEST": "MAX, -inf"}, gpu=True),
]
