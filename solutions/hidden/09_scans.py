from functools import partial

from grader import mistakes
from grader.lessons import l09_scans as lesson


def cases(longest, backward=False):
    steps = partial(lesson.steps, backward=backward)
    return [
        steps(1, 1, 1),
        steps(
            2, longest, 3, "float16", about="gates of -inf", gates=lesson.resets, trap=lesson.RANGE
        ),
        steps(
            1,
            200,
            2,
            "bfloat16",
            about="a running total",
            gates=lesson.never_forget,
            mean=1.3,
            trap=mistakes.LOW_PRECISION,
        ),
    ]


CASES = {
    "scan_in_rounds": [lesson.items(n) for n in (1, 2, 33, 1000)],
    "hgrn_recurrent": cases(23),
    "hgrn_scan": cases(129),
    "hgrn_chunked": cases(257),
    "hgrn_backward": cases(129, backward=True),
}
