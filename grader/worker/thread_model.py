"""Turns what an answer's launches on the thread model found into a fault, counts and pictures."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from grader.kit.threads import Hazard, Trace
from grader.kit.threads.launching import recording
from grader.kit.threads.sites import lines
from grader.kit.threads.trace import BANKS, WARP
from grader.pictures import MAX_ROWS
from grader.protocol import Fault, Outcome, Picture, Traffic, Transfer
from grader.worker.faults import MAX_DETAIL, Stop, is_answer

MAX_TRANSFERS = 20_000
PEAKS = ("shared_words", "worst_passes", "threads_heard", "blocks_heard")  # the others add up


def watch(call: Callable[[], Any], draw: bool) -> Outcome:
    """A hazard counts even if the answer catches it."""
    with recording() as launches:
        try:
            value = call()
        finally:
            for launch in launches:
                if isinstance(hazard := launch.failure(), Hazard):
                    Stop.first = Stop.first or _fault(hazard)
    counts: Counter[str] = Counter()
    for launch in launches:
        for name, count in launch.trace.counts.items():
            counts[name] = max(counts[name], count) if name in PEAKS else counts[name] + count
    outcome = Outcome(value=value, traffic=Traffic(counts=+counts))
    if draw and launches:
        trace = launches[-1].trace
        outcome.pictures, outcome.transfers = _worst_conflict(trace), _transfers(trace)
    return outcome


def _fault(hazard: Hazard) -> Fault:
    line = next((number for file, number in lines(hazard.site) if is_answer(file)), None)
    return Fault(
        kind=hazard.kind, detail=hazard.detail[:MAX_DETAIL], line=line, picture=_cast(hazard)
    )


def _cast(hazard: Hazard) -> Picture:
    """Shows only the blocks that are involved."""
    parts = {part: threads for part, threads in hazard.cast.items() if threads}
    marks = {t.number: str(n) for n, threads in enumerate(parts.values()) for t in threads}
    size = next(iter(parts.values()))[0].threads
    blocks = sorted({number // size for number in marks})[:MAX_ROWS]
    rows = ["".join(marks.get(block * size + t, "-") for t in range(size)) for block in blocks]
    whose = f"block{'s' * (len(blocks) > 1)} {', '.join(map(str, blocks))}"
    return Picture(
        caption=f"The threads of {whose}, one row for each warp",
        rows=[row[at : at + WARP] for row in rows for at in range(0, size, WARP)],
        legend={str(n): part for n, part in enumerate(parts) if str(n) in "".join(rows)},
    )


def _worst_conflict(trace: Trace) -> list[Picture]:
    worst = max((a for a in trace.accesses if a.shared), key=lambda a: a.passes, default=None)
    if worst is None or worst.passes == 1:
        return []
    wanted = Counter(word % BANKS for word in set(worst.words.values()))
    rows = ["".join("-x"[wanted[bank] > n] for bank in range(BANKS)) for n in range(worst.passes)]
    caption = (
        f"The worst bank conflict: a warp {worst.verb} `{worst.array}` in {worst.passes} passes. "
        "Each row is a pass, and each column a bank."
    )
    return [Picture(caption=caption, rows=rows, legend={"x": "serves a word", "-": "idle"})]


def _transfers(trace: Trace) -> list[Transfer]:
    return [
        Transfer(
            way=m.way,
            step=m.step,
            source=divmod(m.source, trace.threads),
            target=divmod(m.target, trace.threads),
            value=_short(m.value),
            slot=(m.block, m.array, m.word),
        )
        for m in trace.messages[:MAX_TRANSFERS]
    ]


def _short(value: Any) -> str:
    if isinstance(value, tuple):
        return "\n".join(map(_short, value))
    return value[:8] if isinstance(value, str) else f"{float(value):.4g}"
