from __future__ import annotations

from dataclasses import replace
from functools import partial

from grader import instructions, mistakes
from grader.cases import Arguments, Case, Draw
from grader.exercise import Exercise, Instruction, Ladder, Lookalike
from grader.instructions import never
from grader.lazy import torch
from grader.lessons import _network as network
from grader.lessons import _row_rules as rules
from grader.lessons import l06_norms as norms
from grader.lessons import l07_cross_entropy as losses
from grader.lessons import l10_topk as topk
from grader.mistakes import Mistake

TEAMS = Mistake(
    "teams",
    "A reduction does not cover just the row's team",
    "Up to a warp, the butterfly takes `team.threads` lanes. A larger team is a whole block, and "
    "only a team of several blocks has a cluster.",
)
EMPTY_SHARE = Mistake(
    "empty_share",
    "The padding spoils the moments",
    "It must add nothing to the count or the spread, though it is -mean once centred. And a count "
    "of 0, a thread's or two merged, must not be divided by.",
)
MERGE = Mistake(
    "merge",
    "The moments of two groups are not merged correctly",
    "The joint mean weighs each by its count, and the spread gains a term for their gap.",
)
CANCELLATION = replace(
    norms.CANCELLATION,
    advice="Square only differences: each element less the thread's own mean, and the gap between "
    "two means.",
)
IGNORED = replace(
    losses.IGNORED,
    advice="Where the target is -100, the loss and the whole gradient are 0, and there is no logit "
    "to fetch.",
)
FAR_LOGITS = Mistake(
    "far_logits",
    "Logits far from 0 lose their digits",
    "Subtract the two large numbers from each other first. Only then scale, or add the logarithm.",
)
REPAIR = Mistake(
    "repair",
    "The probabilities are wrong",
    "A thread's terms are measured against its own maximum. One factor takes them to the row's, "
    "and divides by the row's sum. The power of two needs its argument times log2(e).",
)
EDGES = Mistake(
    "edges",
    "A row that starts between two boundaries comes out wrong",
    "Each edge needs exactly one member. Those from `head` on take the tail, so their columns lie "
    "a whole body further on.",
)
SHORT_ROW = Mistake(
    "short_row",
    "A row that ends before its first boundary comes out wrong",
    "Its head is the whole row, and its body has no vectors.",
)


def for_rms_norm(d: norms.Drawn) -> Arguments:
    return {"x": d.x, "weight": d.parameter(), "eps": d.eps, "out": d.out()}


rms_rows, layer_rows = partial(norms.rows, for_rms_norm), partial(norms.rows, norms.for_layer_norm)
SMALL = rms_rows(
    (3, 1001),
    about="values near 0.01, eps 0.001",
    values=partial(Draw.randn, std=0.01),
    eps=1e-3,
    trap=norms.EPSILON,
)


def uneven(draw: Draw, rows: int, width: int) -> torch.Tensor:
    """Rising along the row, and larger in each row, so that no part can stand in for another."""
    ramp = torch.linspace(0, 6, width) * torch.arange(1, rows + 1)[:, None]
    return (draw.randn(rows, width) + ramp).to(draw.dtype)


RMS_NORM = Ladder(
    "rms_norm_any_width",
    {
        "heads": rms_rows((524_288, 128), "bfloat16"),
        "128k": rms_rows((512, 131_072), "bfloat16"),
        "256k": rms_rows((256, 262_144), "bfloat16"),
    },
    partial(norms.flops, 4),
    norms.rms_norm,
    "rms_norm",
)
LAYER_NORM = Ladder(
    "layer_norm_wide",
    {"128k": layer_rows((512, 131_072), "bfloat16")},
    partial(norms.flops, 7),
    norms.layer_norm,
    "layer_norm",
)
CROSS_ENTROPY = replace(
    losses.CROSS_ENTROPY,
    name="cross_entropy_any_width",
    workloads={
        "128k": losses.scores(512, 128_256, "bfloat16"),
        "50k": losses.scores(1306, 50_257, "bfloat16"),
    },
)


rms_norm_team = Exercise(
    "rms_norm_team",
    "cute",
    spec=norms.rms_norm,
    cases=[rms_rows((3, 4096), values=uneven, trap=TEAMS), rms_rows((5, 37), trap=TEAMS), SMALL],
    metered=rms_rows((35, 128), "bfloat16"),
    instructions=[
        never(
            "barrier",
            "A small team waits for its whole block",
            "barriers",
            r"\bbar(rier)?\.sync",
            "A block of small teams holds many rows. Up to 32 threads, use `warp_reduce` alone.",
        ),
        never(
            "whole_warp",
            "The butterfly crosses the whole warp",
            "shuffles at a distance of 16",
            rules.whole_warp_shuffles,
            "Several rows share this warp. Tell `warp_reduce` how many lanes a team has.",
        ),
        Instruction(
            "shuffles",
            "shuffles",
            r"shfl\.sync",
            "`share.reduce` sees one thread's elements. Pass its result to `local_reduce`.",
            title="The team's threads never talk",
        ),
    ],
    ladder=RMS_NORM,
    workloads=["heads", "128k"],
    hints=[
        "`local_reduce` has two cases: a team of up to 32 threads, and a larger one. Both helpers "
        "take `team.threads` as their last argument.",
        "A thread's value is `(share * share).reduce(ADD, 0.0, 0)`, and the `op` is `add`. The "
        "mean divides by `x.shape[1]`.",
        "Multiply the share by the `rsqrt` and by `load_weights(weight, x, member, team.size)`. "
        "`store_share` takes `member` and `team.size`, as the load does.",
    ],
)

rms_norm_cluster = Exercise(
    "rms_norm_cluster",
    "cute",
    spec=norms.rms_norm,
    cases=[rms_rows((5, 37), trap=TEAMS), SMALL],
    metered=rms_rows((3, 20_480), "bfloat16", values=uneven, trap=TEAMS),
    instructions=[*rules.WHOLE_ROW, *rules.PACKED],
    ladder=RMS_NORM,
    workloads=list(RMS_NORM.workloads),
    capability=9,
    hints=[
        "`row_reduce` starts with `local_reduce`. If `team.blocks` is 1, that is all. Otherwise "
        "wait for the cluster, then pass the block's value to `cluster_reduce`.",
        "The kernel is rung 1's with `row_reduce` in the middle, but both loads come first, and "
        "both are packed.",
        "Take the squares from one `unpack(held)`, and store "
        "`unpack(held) * rstd * unpack(weights)`.",
    ],
    points=3,
)

layer_norm_cluster = Exercise(
    "layer_norm_cluster",
    "cute",
    spec=norms.layer_norm,
    cases=[
        layer_rows((5, 64), values=uneven, trap=MERGE),
        layer_rows((5, 4), trap=EMPTY_SHARE),
        layer_rows(
            (3, 1001),
            about="values near 1,000",
            values=partial(Draw.randn, mean=1000),
            trap=CANCELLATION,
        ),
    ],
    metered=layer_rows((3, 16_392), "bfloat16", values=uneven, trap=MERGE),
    tolerance=1e-3,
    instructions=[
        Instruction(
            "waits",
            "waits for an mbarrier",
            instructions.WAIT,
            "Take the spread around the thread's own mean, and send all the moments together.",
            at_most=1,
            title="The cluster exchanges more than once",
        ),
        *rules.WHOLE_ROW,
    ],
    ladder=LAYER_NORM,
    workloads=["128k"],
    capability=9,
    hints=[
        "The count is the sum of `present`. After you subtract the mean, multiply by `present` to "
        "put the padding back to 0.",
        "Divide by `cute.arch.fmax(count, 1.0)`. It changes no real count, and where the count is "
        "0, so is what you divide.",
        "Both formulas of the merge hold the same fraction, `count_b / count`. Work it out once, "
        "with the same guard.",
    ],
    points=3,
)

LOSS_CASES = [
    losses.scores(5, 16, about="targets from first to last", spread=True),
    losses.scores(6, 100, ignored=2, trap=IGNORED),
    losses.scores(4, 1001, about="values near -10,000,000", mean=-1e7, std=2, trap=FAR_LOGITS),
]
LOSS = Exercise(
    "",
    "cute",
    spec=losses.loss_and_grad,
    cases=LOSS_CASES,
    metered=losses.scores(3, 20_480, "bfloat16", spread=True),
    lookalikes=[
        Lookalike(losses.LOSS_SIGN, losses.negated),
        Lookalike(losses.NO_ONE_HOT, losses.softmax_alone),
    ],
    ladder=CROSS_ENTROPY,
    workloads=["128k", "50k"],
    capability=9,
    hints=[],
    points=3,
)

cross_entropy_held = replace(
    LOSS,
    name="cross_entropy_held",
    metered=losses.scores(3, 16_392, "bfloat16", spread=True),
    instructions=[rules.IN_REGISTERS],
    workloads=["128k"],
    hints=[
        "The gradient is `p - 1.0` where the column is the word, and `p` elsewhere. One factor of "
        "0 or 1 deals with an ignored row.",
        "Start the loss at `Float32(0)`, and overwrite it under `if word >= 0:`. Return it after "
        "the `if`.",
        "`row_max - line[word].to(Float32)` is small and exact. Add the logarithm to that.",
    ],
)

cross_entropy_fast = replace(
    LOSS,
    name="cross_entropy_fast",
    cases=[replace(LOSS_CASES[0], trap=REPAIR), *LOSS_CASES[1:]],
    instructions=[*rules.FAST_MATH, *rules.WHOLE_ROW],
    hints=[
        "`fast_exp` multiplies by `log2(e)`, a Python number, and takes the power of two.",
        "Keep `terms = fast_exp(share - own_max)`. Their sum goes into the pair, as before.",
        "The probabilities are `terms * (fast_exp(own_max - row_max) / row_sum)`. The brackets "
        "matter: they make it one division.",
    ],
)

EDGE_CASES = [
    losses.scores(9, 37, about="targets from first to last", spread=True, trap=EDGES),
    losses.scores(9, 3, "float16", ignored=4, trap=SHORT_ROW),
    LOSS_CASES[2],
]

cross_entropy_edges = replace(
    LOSS,
    name="cross_entropy_edges",
    cases=EDGE_CASES,
    metered=losses.scores(9, rules.ODD_WIDTH, "bfloat16", spread=True, trap=EDGES),
    instructions=rules.PEELED,
    hints=[
        "`-address & 15` is the number of bytes to the next boundary, and 0 if the row starts on "
        "one. The head is that many bytes' worth of elements, but at most `width`.",
        "Member `i` takes column `i` if that is in the head. Otherwise it takes column "
        "`i + vectors * length`, which is in the tail or past the end.",
        "`load_edge` starts from `padding` and overwrites it if `column < cute.size(line)`. The "
        "store has the same condition.",
    ],
    points=4,
)

cross_entropy_huge = replace(
    LOSS,
    name="cross_entropy_huge",
    cases=[
        EDGE_CASES[0],
        losses.scores(9, 37, about="row stride 53", stride=53, trap=mistakes.STRIDES),
    ],
    metered=losses.scores(
        3,
        rules.ODD_WIDTH,
        "bfloat16",
        about="rows 2³⁰ elements apart",
        stride=rules.ODD_WIDTH + rules.HUGE_GAP,
    ),
    instructions=[
        never(
            "offsets_32",
            mistakes.OFFSETS_32.title,
            "offsets of a row that are computed in 32 bits",
            rules.narrow_offsets,
            "The product has wrapped by the time that it is widened. Make `row` an `Int64` first.",
        ),
        *rules.PEELED,
    ],
    hints=[
        "`matrix[row, None]` is the right row. What decides the width of its arithmetic?",
        "Convert the row's number with `Int64(...)` before anything multiplies it.",
    ],
    points=2,
)


topk_network = Exercise(
    "topk_network",
    "python",
    spec=network.best_eight,
    driver=network.on_opaque_keys,
    verify=network.verify_network,
    cases=[
        Case(
            "sixteen different keys",
            lambda _: {"trials": [[[15, 13, 12, 9, 7, 4, 2, 1], [5, 14, 3, 10, 16, 6, 11, 8]]]},
        ),
        Case("every input of zeros and ones", network.zeros_and_ones),
    ],
    hints=[
        "In `sort_bitonic`, `order(keys[i], keys[half + i])` gives a winner and a loser for each "
        "`i`. Collect them in two tuples.",
        "Sort the winners and the losers with `sort_bitonic` itself, and join the two with `+`.",
        "`merge_runs` pairs `a[i]` with `b[7 - i]`, keeps only the winners, and sorts those.",
    ],
    points=3,
)

topk_registers = Exercise(
    "topk_registers",
    "cute",
    spec=topk.topk,
    verify=topk.verify_topk,
    cases=[topk.rows(35, 32, 8), topk.rows(5, 21, 3, about="ties", values=topk.ties)],
    metered=topk.rows(35, 256, 8),
    instructions=[
        Instruction(
            "shuffles",
            "shuffles",
            r"shfl\.sync",
            "Each lane has the best of its own share. Merge it with `shuffled(best, distance)`.",
            at_least=2 * network.RUN,
            title="The lanes do not exchange their runs",
        ),
        never(
            "whole_warp",
            "The butterfly crosses the whole warp",
            "shuffles at a distance of 16",
            rules.whole_warp_shuffles,
            "Several rows share this warp. Stop before the distance reaches `team.size`.",
        ),
        rules.IN_REGISTERS,
    ],
    ladder=topk.TOPK,
    workloads=["experts"],
    hints=[
        "Turn 0 is in `best` already. For each later one, `topk_network` takes `best`, the keys "
        "from `load_run`, and `in_order`.",
        "The butterfly is lesson 16's, with `shuffled` for the shuffle and `merge_runs` for `op`. "
        "The partner's run is sorted already.",
        "Its distances are the powers of two below `team.size`. There are "
        "`team.size.bit_length() - 1` of them.",
    ],
    points=3,
)

EXERCISES = [
    rms_norm_team,
    rms_norm_cluster,
    layer_norm_cluster,
    cross_entropy_held,
    cross_entropy_fast,
    cross_entropy_edges,
    cross_entropy_huge,
    topk_network,
    topk_registers,
]
