from answers import Wrong

WRONG = [
    Wrong("matmul_cost", "one FLOP per product", "half_the_flops", {"2 * m": "m"}),
    Wrong("matmul_cost", "forgets the output", "no_output", {" + m * n)": ")"}),
    Wrong("matmul_cost", "forgets itemsize", "elements", {" * itemsize": ""}),
    Wrong("time_floor", "adds", "no_overlap", {"max(flops / peak, ": "(flops / peak + "}),
    Wrong("time_floor", "takes the minimum", "one_limit", {"max(": "min("}),
    Wrong("time_floor", "memory only", "one_limit", {"flops / peak": "0"}),
    Wrong("add_scalar", "no offset", "unwritten", {"tl.program_id(0)": "0"}),
    Wrong("add_scalar", "offset in bytes", "out_of_bounds", {"id(0)": "id(0) * 4"}),
    Wrong("add_scalar", "stores to x", "input_changed", {"store(out_ptr": "store(x_ptr"}),
    Wrong("add_scalar", "one output for all", "race", {"out_ptr + i": "out_ptr"}),
    Wrong("add", "the rung below", "budget_sectors", start="add_scalar"),
    Wrong("add", "store without a mask", "out_of_bounds", {"total, mask=mask": "total"}),
    Wrong("add", "mask off by one", "out_of_bounds", {"offsets < n": "offsets <= n"}),
    Wrong("add", "grid rounds down", "unwritten", {"triton.cdiv(n, block)": "n // block"}),
    Wrong("add", "tiles overlap", "unwritten", {"(0) * BLOCK": "(0)"}),
    Wrong(
        "add",
        "lanes a grid apart",
        "budget_sectors",
        {"* BLOCK + tl.arange(0, BLOCK)": "+ tl.arange(0, BLOCK) * tl.num_programs(0)"},
    ),
    Wrong(
        "time_kernel", "no warm-up", "timed_compile", {"    kernel()\n    samples": "    samples"}
    ),
    Wrong("time_kernel", "no flush", "warm_cache", {"gpu.flush_l2()": "pass"}),
    Wrong("time_kernel", "no hold", "launch_cost", {"gpu.hold()": "pass"}),
    Wrong("time_kernel", "mean", "outliers", {"median": "mean"}),
    Wrong("time_kernel", "milliseconds", "milliseconds", {" * 1000": ""}),
    Wrong("time_kernel", "no wait", "exception", {"gpu.synchronize()": "pass"}),
    Wrong(
        "time_kernel",
        "times the flush",
        "timed_region",
        {"start.record()": "start.record(); gpu.flush_l2()"},
    ),
]
