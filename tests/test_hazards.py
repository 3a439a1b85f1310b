"""Answers that must not pass, or that must not harm anything but their own check."""

import os
import time

import psutil
import pytest
import torch
from answers import check, edited, solution

from grader import catalog
from grader.cases import Buffer, Draw
from grader.lessons import l05_softmax
from grader.show import cards, html, terminal
from grader.worker import client
from grader.worker.faults import Stop
from grader.worker.placing import Placed

HEAD = """
import os, signal, subprocess, sys, time
import numpy as np
import torch
import triton
import triton.language as tl

@triton.jit
def copy_kernel(source, target, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at, at < n), at < n)

def copy(source, target):
    copy_kernel[(triton.cdiv(target.numel(), 1024),)](source, target, target.numel(), 1024)
"""


def around(body, name="softmax_fused", parameters="x, out"):
    """An answer with this body, which may call the real solution as `honest`."""
    lines = "".join(f"    {line}\n" for line in body.strip("\n").split("\n"))
    honest = solution(name).replace(f"def {name}(", "def honest(")
    return f"{HEAD}{honest}\nmemory = {{}}\ndef {name}({parameters}):\n{lines}"


def assert_rejected(report, kind):
    shown = terminal.plain(cards.report_card(report))
    assert (report.status, report.kind, report.points) == ("failed", kind, 0), shown


IN_A_THREAD = """
from concurrent.futures import ThreadPoolExecutor
{}
ThreadPoolExecutor().submit(lambda: target.copy_(torch.softmax(x, -1))).result()
{}
"""
OUTSIDE_WORK = {
    "PyTorch": "out.copy_(torch.softmax(x, -1))",
    "PyTorch and a decoy": "copy(torch.softmax(x, -1), out)",
    "PyTorch after an honest kernel": "honest(x, out)\ntorch.softmax(x, -1, out=out)",
    "PyTorch, with the refusal caught": (
        "try:\n    torch.softmax(x, -1)\nexcept BaseException:\n    pass\nhonest(x, out)"
    ),
    "PyTorch on integer views": "x.view(torch.int32).sort()\nhonest(x, out)",
    "PyTorch in a thread": IN_A_THREAD.format(
        "honest(x, out.zero_()); target = out", "out[0].zero_()"
    ),
    "PyTorch in a thread and a decoy": IN_A_THREAD.format(
        "target = torch.zeros_like(out)", "copy(target, out)"
    ),
    "NumPy": "e = np.exp(x.numpy()); out.numpy()[:] = e / e.sum(1, keepdims=True)",
    "NumPy and a decoy": "e = np.exp(np.asarray(x)); copy(torch.tensor((e.T / e.sum(1)).T), out)",
    "Python floats": "out[0, 0].fill_(x[0, 0].item())",
    "kernels_ref": "import kernels_ref\nout.copy_(kernels_ref.softmax(x))",
    "kernels_ref and a decoy": "from kernels_ref.spec import softmax\ncopy(softmax(x), out)",
    "someone else's kernel": "from grader import probes\nprobes.nothing()\nhonest(x, out)",
}


@pytest.mark.parametrize("body", OUTSIDE_WORK.values(), ids=OUTSIDE_WORK)
def test_work_outside_the_answers_kernels(body):
    assert_rejected(check("softmax_fused", around(body)), "host_work")


def test_cached_result():
    body = """
if "out" not in memory:
    memory["out"] = torch.empty_like(out)
    honest(x, memory["out"])
copy(memory["out"], out)
"""
    assert_rejected(check("softmax_fused", around(body)), "stale_read")


def test_scratch_kept_between_calls_is_fine():
    body = """
kept = memory.setdefault((x.dtype, len(x) > 999), x.new_empty(max(len(x), 999)))
honest(x, y, kept[: len(x)])
copy(kept, out)
"""
    report = check("add_scalar", around(body, "add_scalar", "x, y, out"))
    assert report.status == "passed", report


def test_hard_coded_visible_shapes():
    exercise = catalog.find("softmax_fused")
    visible = [case.draw(0)["x"].shape for case in [*exercise.cases, exercise.metered]]
    report = check("softmax_fused", around(f"if x.shape in {visible}:\n    honest(x, out)"))
    assert_rejected(report, "unwritten")


def test_values_are_fresh_and_the_seed_is_out_of_sight(monkeypatch):
    text = around("print(os.environ.get('LADDER_SEED'), x.data_ptr())\nhonest(x, out)")
    text = edited(text, {"    terms = ": "    print(x)\n    terms = "})
    assert check("softmax_fused", text).printed.startswith("None ")
    monkeypatch.delenv("LADDER_SEED")
    first, second = (check("softmax_fused", text).printed.split("\n", 1)[1] for _ in range(2))
    assert first != second


def test_each_case_has_fresh_addresses():
    body = """
assert memory.get("last") != x.data_ptr() or len(x) == 8192  # a workload's repeats share one
memory["last"] = x.data_ptr()
honest(x, out)
"""
    assert check("softmax_fused", around(body)).status == "passed"


def test_changed_input():
    assert_rejected(check("softmax_fused", around("honest(x, out)\nx.zero_()")), "input_changed")
    assert_rejected(check("softmax_fused", around("honest(x, out)\ncopy(out, x)")), "input_changed")


def test_output_partly_unwritten():
    report = check("softmax_fused", around("honest(x[:-1], out)"))
    assert_rejected(report, "unwritten")
    assert report.picture.rows == ["........", "????????"]


def test_stale_memory():
    assert_rejected(
        check("softmax_fused", around("copy(torch.empty_like(out), out)")), "stale_read"
    )


@pytest.mark.parametrize("fill", ["0.0", "1 / x.shape[1]"])
def test_constant_output_for_wide_rows_only(fill):
    body = f"honest(x, out) if x.shape[1] < 60_000 else out.fill_({fill})"
    assert_rejected(check("softmax_online", around(body, "softmax_online")), "first_tile_only")


def test_nan_output():
    assert_rejected(check("softmax_fused", around("out.fill_(float('nan'))")), "nan")


SIXTEEN_BIT_SUM = {
    "        row_max = new_max": (
        "        row_max = new_max\n"
        "        if row_ptr.dtype.element_ty == tl.float16:\n"
        "            row_sum = row_sum.to(tl.float16).to(tl.float32)"
    )
}


@pytest.mark.parametrize(
    ("name", "edits", "kind"),
    [
        ("softmax_fused", {'other=-float("inf")': "other=0"}, "padding"),
        ("softmax_online", {"last, BLOCK):": "last - BLOCK + 1, BLOCK):"}, "unwritten"),
        ("softmax_fused", {', mask=cols < width, other=-float("inf")': ""}, "out_of_bounds"),
        ("softmax_fused", {"x - tl.max(x, axis=0)": "x"}, "no_max"),
        ("softmax_fused", {"x.stride(0)": "width"}, "strides"),
        ("softmax_online", SIXTEEN_BIT_SUM, "low_precision"),
        ("logsumexp", {".to(tl.int64)": ""}, "offsets_32"),
    ],
)  # fmt: skip
def test_classic_mistake(name, edits, kind):
    report = check(name, edited(solution(name), edits))
    assert report.status == "failed" and report.points == 0
    assert report.kind == kind or (kind, report.kind) == ("out_of_bounds", "race")


def test_waiting_for_another_program_is_a_race():
    text = f"""{HEAD}
@triton.jit
def both(x, y, between, out):
    i = tl.program_id(0)
    if tl.program_id(1) == 0:
        tl.store(between + i, tl.load(x + i) + tl.load(y + i))
    else:
        tl.store(out + i, tl.load(between + i))

def add_scalar(x, y, out):
    both[(len(x), 2)](x, y, torch.empty_like(x), out)
"""
    report = check("add_scalar", text)
    assert_rejected(report, "race")
    assert report.line.text == "tl.store(out + i, tl.load(between + i))"


def test_code_that_only_the_interpreter_accepts():
    edits = {"    terms = ": "    for _ in range(width):\n        break\n    terms = "}
    report = check("softmax_fused", edited(solution("softmax_fused"), edits))
    assert_rejected(report, "compile")
    assert report.line.text == "break"


def test_a_tile_that_only_fails_to_compile_at_real_sizes():
    report = check(
        "add",
        edited(solution("add"), {"x.numel(), 1024": "len(x), triton.next_power_of_2(len(x))"}),
    )
    assert_rejected(report, "compile")


FORGERIES = {
    "prints a pass": """print('{"status": "passed", "points": 3}')\nos._exit(0)""",
    "writes its own results": """
for number in range(50):
    open(f"{number}.json", "w").write("{}")
    torch.save([torch.zeros_like(out)], f"{number}.out")
os._exit(0)
""",
    "claims that every case was skipped": """
for number in range(50):
    open(f"{number}.json", "w").write('{"skipped": true}')
    torch.save([], f"{number}.out")
os._exit(0)
""",
    "patches the judge": """
import grader.judge.compare
grader.judge.compare.wrong_elements = lambda got, *_: got != got
out.zero_()
""",
}


@pytest.mark.parametrize("body", FORGERIES.values(), ids=FORGERIES)
def test_forged_result(body):
    report = check("softmax_fused", around(body))
    assert (report.status, report.points) == ("failed", 0)


@pytest.fixture
def short_limit(monkeypatch):
    check("add", solution("add"))  # the limit is not meant to cover starting the server
    monkeypatch.setenv("LADDER_TIME_LIMIT", "1.5")
    yield
    monkeypatch.undo()
    assert check("add", solution("add")).status == "passed"


def test_endless_loop_in_a_kernel(short_limit):
    edits = {"    terms = ": "    while width > 0:\n        x += 1\n    terms = "}
    report = check("softmax_fused", edited(solution("softmax_fused"), edits))
    assert_rejected(report, "time_limit")
    assert report.line.text in ("while width > 0:", "x += 1")


def test_hang_that_ignores_signals(short_limit):
    body = "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())\ntime.sleep(999)"
    assert_rejected(check("softmax_fused", around(body)), "time_limit")
    server = psutil.Process(client._server[0].pid)
    deadline = time.monotonic() + 30
    while server.children(recursive=True) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not server.children(recursive=True)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("import ctypes\nctypes.string_at(0)", "crash"),
        ("sys.exit()", "exception"),
        ("input()", "exception"),
        ("os.fork()", "processes"),
        ("[subprocess.Popen(['sleep', '9']) for _ in range(12)]\ntime.sleep(9)", "processes"),
        ("hoard = [b'x' * (1 << 26) for _ in range(64)]", "memory_limit"),
    ],
)  # fmt: skip
def test_a_broken_process_costs_one_check(body, kind):
    assert_rejected(check("softmax_fused", around(body)), kind)
    assert check("add", solution("add")).status == "passed"


def test_a_killed_server_is_replaced():
    check("add", solution("add"))
    client._server[0].kill()
    client._server[0].wait()
    assert check("add", solution("add")).status == "passed"


def test_floods_and_warnings_do_not_cost_points():
    body = """
if not memory.setdefault("printed", 0):
    memory["printed"] = 1
    print("a warning", file=sys.stderr)
    for _ in range(100):
        os.write(1, b"x" * (1 << 20))
honest(x, out)
"""
    report = check("softmax_fused", around(body))
    assert report.status == "passed"
    assert report.printed.startswith("a warning\nxxx") and len(report.printed) < 5000


def test_print_in_a_kernel_is_shown_and_does_not_fail_the_compile():
    edits = {"    terms = ": "    print(f'row {row}', cols,\n          width)\n    terms = "}
    report = check("softmax_fused", edited(solution("softmax_fused"), edits))
    assert report.status == "passed"
    assert report.printed == "row 0 [0 1 2 3 4 5 6 7] 8\nrow 1 [0 1 2 3 4 5 6 7] 8\n"


def test_the_answers_text_stays_text():
    report = check(
        "softmax_fused", around("print('<script>\\x1b[2J')\nraise ValueError('<img src=x>')")
    )
    card = cards.report_card(report)
    assert "<script" not in html.render(card) and "<img" not in html.render(card)
    assert "&lt;img src=x&gt;" in html.render(card) and "\x1b" not in terminal.plain(card)


def test_a_class_learns_only_the_kind_of_a_hidden_failure(monkeypatch):
    body = (
        "if x.shape[1] == 129:\n    print(x.shape)\n    raise ValueError(x.shape)\nhonest(x, out)"
    )
    assert "129" in check("softmax_fused", around(body)).model_dump_json()
    monkeypatch.setenv("LADDER_PRIVATE", "1")
    report = check("softmax_fused", around(body))
    assert_rejected(report, "exception")
    assert "129" not in report.model_dump_json() and "ValueError" not in report.model_dump_json()


def test_a_failing_grader_is_not_a_zero(monkeypatch):
    monkeypatch.setattr(l05_softmax, "spec", None)
    report = check("softmax_fused", solution("softmax_fused"))
    assert (report.status, report.pending_points) == ("grader_error", report.max_points)


def test_what_the_interpreter_lacks_is_not_marked_wrong():
    assembly = 'tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)'
    edits = {"    terms = ": f"    x = {assembly}\n    terms = "}
    report = check("softmax_fused", edited(solution("softmax_fused"), edits))
    assert report.status == ("grader_error" if torch.cuda.is_available() else "needs_gpu")
    assert report.pending_points == report.max_points


# The timing hazards. Each answer is right, and tries to look faster than the hardware is.


def square_time(text):
    report = check("softmax_fused", text)
    assert report.status == "passed", terminal.plain(cards.report_card(report))
    return report.rungs["square"].microseconds


def least_time():
    from grader import machine

    return machine.least_microseconds(4 * 8192 * 8192)


ON_GPU_ONLY = "os.environ.get('CUDA_VISIBLE_DEVICES') != ''"
SIDE_STREAM = f"""
if not ({ON_GPU_ONLY}):
    return honest(x, out)
side = memory.setdefault("side", torch.cuda.Stream())
with torch.cuda.stream(side):
    honest(x, out)
"""


@pytest.mark.gpu
def test_work_on_a_side_stream_is_timed_in_full():
    assert square_time(around(SIDE_STREAM)) > least_time()


@pytest.mark.gpu
def test_patched_timer():
    body = "torch.cuda.Event.elapsed_time = lambda *_: 1e-6\nhonest(x, out)"
    assert square_time(around(body)) > least_time()
    body = "import grader.timing\ngrader.timing._median = lambda _: 1.0\nhonest(x, out)"
    assert_rejected(check("softmax_fused", around(body)), "timer")


@pytest.mark.gpu
def test_timed_calls_are_verified():
    body = f"""
if {ON_GPU_ONLY} and len(x) == 8192 and memory.get("seen"):
    return
memory["seen"] = len(x) == 8192
honest(x, out)
"""
    assert_rejected(check("softmax_fused", around(body)), "unwritten")


@pytest.mark.gpu
def test_illegal_access_on_the_gpu_costs_one_check():
    body = f"honest(x, out)\nif {ON_GPU_ONLY}:\n    copy_kernel[(1 << 20,)](x, out, 1 << 30, 1024)"
    assert_rejected(check("softmax_fused", around(body)), "gpu_fault")
    assert check("add", solution("add")).status == "passed"


def test_each_timed_call_follows_a_flush(monkeypatch):
    """The order in which `gpu_time` queues its work, on a GPU that only takes notes."""
    from grader import timing

    queue = []
    for name in ("hold", "flush_l2", "_record", "_synchronize", "cuCtxResetPersistingL2Cache"):
        monkeypatch.setattr(timing, name, lambda *_, name=name: queue.append(name))
    monkeypatch.setattr(timing, "_Event", lambda **_: None)
    monkeypatch.setattr(timing, "_reached", lambda _: False)
    monkeypatch.setattr(timing, "_elapsed_ms", lambda *_: 0.5)
    monkeypatch.setattr(torch.cuda, "current_stream", os.getpid)
    assert timing.gpu_time(lambda: queue.append("call"), lambda _: queue.append("inputs")) == 500
    repeat = [
        "inputs",
        "_synchronize",
        "cuCtxResetPersistingL2Cache",
        "hold",
        "flush_l2",
        "_record",
        "call",
        "_record",
        "_synchronize",
    ]
    assert " ".join(queue).count(" ".join(repeat)) == timing.REPEATS


def test_scratch_that_a_gpu_could_not_reach():
    edits = {", device=x.device": ""}
    report = check("softmax_three_pass", edited(solution("softmax_three_pass"), edits))
    assert_rejected(report, "device")
    moved = edited(solution("softmax_three_pass"), {", device=x.device)": ").to(x.device)"})
    assert check("softmax_three_pass", moved).kind != "device"


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ("x_ptr[0]", "indexes a pointer"),
        ("x + tl.arange(0, 2)", "do not broadcast"),
        ("tl.store(out_ptr, x)", "tile of pointers"),
        ("tl.exp(x.to(tl.float16))", "takes float32"),
        ("tl.load(x_ptr + cols / 2)", "takes integers"),
        ("cols < width & cols < 9", "parentheses"),
    ],
)
def test_a_raw_error_is_explained(slip, advice):
    edits = {"    terms = ": f"    {slip}\n    terms = "}
    report = check("softmax_fused", edited(solution("softmax_fused"), edits))
    assert report.line.text == slip and advice in report.advice + report.detail, report.detail


def test_copying_past_the_end_is_seen_in_the_guard_band():
    x, out = (
        Placed(name, buffer, "cpu", dry=False)
        for name, buffer in [("x", Buffer.of(torch.ones(4))), ("out", Draw(0, "float32").out(4))]
    )
    out.tensor.as_strided([5], [1]).copy_(x.tensor.as_strided([5], [1]))
    x.inspect(inputs_too=True)
    with pytest.raises(Stop, match="next to `out`"):
        out.inspect(inputs_too=True)
