from functools import partial

from grader.cases import Draw
from grader.lessons import _network as network
from grader.lessons import l07_cross_entropy as losses
from grader.lessons import l10_topk as topk
from grader.lessons import l18_speed_of_light as lesson

LARGE = lesson.rms_rows(
    (70, 1), "float16", about="values near 1,000", values=partial(Draw.randn, std=1000)
)
LOSSES = [
    losses.scores(9, 50_257, "float16", about="mostly -inf", forbid=True),
    losses.scores(4, 262_144, ignored=3, std=30),
]

CASES = {
    "rms_norm_team": [LARGE, lesson.rms_rows((2, 10_001), "bfloat16", values=lesson.uneven)],
    "rms_norm_cluster": [
        LARGE,
        lesson.rms_rows((3, 1002), "float16"),
        lesson.rms_rows((3, 262_140), values=lesson.uneven),
    ],
    "layer_norm_cluster": [
        lesson.layer_rows((70, 1), "float16", trap=lesson.EMPTY_SHARE),
        lesson.layer_rows((3, 262_140), values=partial(Draw.randn, mean=-1000)),
    ],
    "cross_entropy_held": LOSSES,
    "cross_entropy_fast": LOSSES,
    "cross_entropy_edges": LOSSES,
    "cross_entropy_huge": [losses.scores(9, 3, "float16", ignored=4, stride=11), LOSSES[0]],
    "topk_network": [network.drawn_keys("random keys, with ties", trials=200, high=12)],
    "topk_registers": [
        topk.rows(3, 9, 8, "float16", about="infinities", values=topk.infinities),
        topk.rows(4, 2044, 5, about="neighbouring floats", values=topk.neighbours),
        topk.rows(70, 160, 1, "bfloat16", about="all negative", values=topk.negative),
    ],
}
