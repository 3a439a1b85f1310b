"""The thread model: what it computes, what it reports, and that no schedule changes either."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grader.kit.threads import Global, Hazard, launch

SEEDS = (None, 0, 1, 2)
seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def hazard(kind, kernel, *arguments, **sizes):
    """Requires this kind under every schedule, and returns the default schedule's words."""
    details = []
    for seed in SEEDS:
        with pytest.raises(Hazard) as caught:
            launch(kernel, *arguments, seed=seed, **sizes)
        assert caught.value.kind == kind, caught.value.detail
        details.append(caught.value.detail)
    return details[0]


def clean(kernel, *arguments, **sizes):
    first, *others = (launch(kernel, *arguments, seed=seed, **sizes) for seed in SEEDS)
    for other in others:
        assert (other.results, other.counts) == (first.results, first.counts)
        assert sorted(other.messages) == sorted(first.messages)
    return first


def butterfly(me, value):
    for distance in (1, 2, 4, 8, 16):
        value += me.shuffle(value, me.lane ^ distance)
    return value


def block_sum(me, wait=True):
    slots = me.shared("slots", me.warps)
    total = butterfly(me, me.thread)
    if me.lane == 0:
        slots[me.warp] = total
    if wait:
        me.barrier()
    return sum(slots[warp] for warp in range(me.warps))


def exchange(me, size=4, meet=True, phase=0, rounds=1, fence=False, waiters=None):
    slots, mail = me.shared("slots", me.ranks), me.transaction_barrier("mail")
    if me.thread == 0:
        mail.setup(1)
    me.cluster_barrier() if meet else me.barrier()
    total = None
    for turn in range(rounds):
        if me.thread == 0:
            mail.arrive(expect_bytes=size * me.ranks)
        if me.thread < me.ranks:
            me.send(me.rank + turn, to=me.thread, into=slots, at=me.rank, barrier=mail)
        if waiters is None or me.rank in waiters:
            mail.wait(phase + turn)
            total = sum(slots)
        if fence:
            me.cluster_barrier()
    return total


CLUSTER = {"blocks": 4, "cluster": 4}


def test_a_thread_knows_who_it_is():
    def who(me):
        return me.lane, me.warp, me.thread, me.block, me.rank, me.cluster, me.warps, me.ranks

    results = launch(who, threads=64, blocks=6, cluster=2).results
    assert results[5 * 64 + 35] == (3, 1, 35, 5, 1, 2, 2, 2)


def test_a_block_sum_is_right_and_counted():
    trace = clean(block_sum, threads=96)
    assert trace.results == [sum(range(96))] * 96
    assert [trace.counts[n] for n in ("shuffles", "barriers", "shared_words")] == [5, 1, 3]
    assert ("shuffle", 1, 7, 5, 6 + 7, 0, "", 0) in trace.messages
    assert ("shared", 1, 32, 70, sum(range(32, 64)), 0, "slots", 1) in trace.messages


def test_it_counts_whom_the_least_informed_thread_has_heard_from():
    def heard(kernel, **sizes):
        counts = clean(kernel, **sizes).counts
        return counts["threads_heard"], counts["blocks_heard"]

    assert heard(lambda me: me.shuffle(me.shuffle(0, me.lane ^ 1), me.lane ^ 2)) == (4, 1)
    assert heard(block_sum, threads=64, blocks=2) == (64, 1)
    assert heard(exchange, **CLUSTER) == (4, 4)


def test_a_race_names_both_threads_the_address_and_both_lines():
    detail = hazard("thread_race", block_sum, False, threads=64)
    for part in ("Thread 0 writes `slots[0]`", "`slots[me.warp] = total`", "`return sum(slots"):
        assert part in detail
    assert detail.count("test_threads.py, line") == 2 and ", and thread " in detail


def test_a_race_is_found_though_the_values_came_out_right():
    def lucky(me):
        slots = me.shared("slots", 1)
        if me.thread == 0:
            slots[0] = 1
        me.shuffle(0, 0)  # every lane waits here, but memory is not ordered by it
        return slots[0]

    hazard("thread_race", lucky)


def test_slots_cannot_be_reused_without_another_barrier():
    def twice(me, safe):
        first = block_sum(me)
        if safe:
            me.barrier()
        return first + block_sum(me)

    assert "after the block's barrier number 1" in hazard("thread_race", twice, False, threads=64)
    assert clean(twice, True, threads=64).counts["barriers"] == 3


def test_global_memory_is_ordered_between_launches_but_not_between_blocks():
    def fill(me, out):
        if me.thread == 0:
            out[me.block] = me.block + 1
        me.barrier()

    def peek(me, out):
        fill(me, out)
        return out[0]

    out = Global.empty("out", 3)
    launch(fill, out, blocks=2)
    assert out.tolist() == [1, 2, None]
    assert launch(lambda me: out[1 - me.block], blocks=2).results[::32] == [2, 1]
    assert "thread 0 of block 1 reads" in hazard("thread_race", peek, out, blocks=2)


def test_unwritten_and_out_of_bounds():
    assert "`s[3]`" in hazard("unwritten_read", lambda me: me.shared("s", 4)[3])
    assert "`s[-1]`" in hazard("out_of_bounds", lambda me: me.shared("s", 4)[-1])
    assert "(2, 2)" in hazard("out_of_bounds", lambda me: me.shared("s", 2, 2)[0, 2])
    assert "lane 32" in hazard("out_of_bounds", lambda me: me.shuffle(0, me.lane + 1))


def test_a_barrier_or_shuffle_in_a_branch():
    def skipped(me):
        if me.warp == 0:
            me.barrier()

    def either(me):
        if me.warp == 0:
            me.barrier()
        else:
            me.barrier()

    detail = hazard("deadlock", skipped, threads=64)
    assert "Threads 0–31 wait at `me.barrier()`" in detail and "Threads 32–63 have ended" in detail
    assert "still needs threads 0–31" in hazard("deadlock", either, threads=64)
    assert "needs threads 8–31" in hazard("deadlock", lambda me: me.lane < 8 and me.shuffle(0, 0))
    assert "cluster barrier" in hazard("deadlock", lambda me: me.cluster_wait())


def test_an_exchange_is_right_and_counted():
    trace = clean(exchange, blocks=8, cluster=4)
    assert trace.results == [6] * 256
    assert [trace.counts[n] for n in ("messages", "waits", "cluster_barriers")] == [32, 1, 1]


def test_wrong_byte_counts():
    detail = hazard("deadlock", lambda me: exchange(me, size=8), **CLUSTER)
    assert "16 bytes (from thread 0 of blocks 0–3) where it expects 32" in detail
    for size in (0, 1, 3):
        hazard("barrier_count", exchange, size, **CLUSTER)


def test_wrong_phases():
    hazard("barrier_phase", lambda me: exchange(me, phase=1), **CLUSTER)

    def once_too_often(me):
        exchange(me)
        me.transaction_barrier("mail").wait(1)

    assert "Phase 1 of block 0's `mail` has 0 of 1" in hazard("deadlock", once_too_often, **CLUSTER)


def test_a_mailbox_is_reused_only_once_its_owner_is_known_to_be_done():
    hazard("barrier_count", lambda me: exchange(me, rounds=2), **CLUSTER)
    assert set(clean(lambda me: exchange(me, rounds=3, fence=True), **CLUSTER).results) == {14}


def test_a_pipeline_may_start_by_waiting_for_the_phase_before_the_first():
    def pipeline(me):
        slot, got = me.shared("slot", 1), []
        full, empty = me.transaction_barrier("full"), me.transaction_barrier("empty")
        if me.thread == 0:
            full.setup(1)
            empty.setup(1)
        me.barrier()
        for turn in range(4):
            if me.thread == 0:
                empty.wait(turn + 1)
                slot[0] = turn
                full.arrive()
            if me.thread == 1:
                full.wait(turn)
                got.append(slot[0])
                empty.arrive()
        return got

    assert clean(pipeline).results[1] == [0, 1, 2, 3]


def test_a_barrier_must_be_set_up_once_and_before_any_use():
    assert "sends to" in hazard("barrier_setup", lambda me: exchange(me, meet=False), **CLUSTER)
    assert "once" in hazard("barrier_setup", lambda me: me.transaction_barrier("b").setup(1))


def test_a_peer_must_have_started_and_not_ended():
    def pull(me, before, after):
        mine = me.shared("mine", 1)
        if me.thread == 0:
            mine[0] = me.rank
        if before:
            me.cluster_barrier()
        value = mine.of((me.rank + 1) % me.ranks)[0]
        if after:
            me.cluster_barrier()
        return value

    assert clean(pull, True, True, **CLUSTER).results[::32] == [1, 2, 3, 0]
    assert "may have ended" in hazard("absent_peer", pull, True, False, **CLUSTER)
    assert "not have started" in hazard("absent_peer", pull, False, True, **CLUSTER)
    assert "block 1 may" in hazard("absent_peer", lambda me: exchange(me, waiters=[0]), **CLUSTER)


def test_a_cluster_barrier_orders_only_what_came_before_the_arrival():
    def late(me):
        slot = me.shared("slot", 1)
        me.cluster_arrive()
        if me.thread == 0:
            slot[0] = 1
        me.cluster_wait()
        return slot[0]

    hazard("thread_race", late)


def test_a_barrier_does_not_show_that_a_message_has_landed():
    def hasty(me):
        slots, mail = me.shared("slots", 2), me.transaction_barrier("mail")
        if me.thread == 0:
            mail.setup(1)
            mail.arrive(expect_bytes=8)
            me.send((1, 2), to=me.rank, into=slots, at=0, barrier=mail)
        me.cluster_barrier()
        slots[1]
        mail.wait(0)

    assert "sends to block 0's `slots[1]`" in hazard("thread_race", hasty, **CLUSTER)


@pytest.mark.parametrize(
    ("width", "column", "passes"),
    [(32, lambda r, c: c, 32), (33, lambda r, c: c, 1), (32, lambda r, c: c ^ r, 1)],
)
def test_bank_conflicts_of_a_transpose(width, column, passes):
    def transpose(me, x, out):
        tile = me.shared("tile", 32, width)
        for row in range(me.warp, 32, me.warps):
            tile[row, column(row, me.lane)] = x[row, me.lane]
        me.barrier()
        for row in range(me.warp, 32, me.warps):
            out[row, me.lane] = tile[me.lane, column(me.lane, row)]

    x = [[32 * r + c for c in range(32)] for r in range(32)]
    out = Global.empty("out", 32, 32)
    counts = clean(transpose, Global("x", x), out, threads=128).counts
    assert out.tolist() == [list(row) for row in zip(*x, strict=True)]
    assert (counts["worst_passes"], counts["conflicts"]) == (passes, 32 * (passes - 1))
    assert (counts["shared_accesses"], counts["sectors"]) == (64, 256)


@pytest.mark.parametrize(("stride", "passes"), [(0, 1), (1, 1), (2, 2), (3, 1), (8, 8), (12, 4)])
def test_a_stride_conflicts_by_its_common_factor_with_32(stride, passes):
    def strided(me):
        words = me.shared("words", 12, 32)
        for row in range(12):
            words[row, me.lane] = 0
        me.barrier()
        return words[divmod(me.lane * stride, 32)]

    assert launch(strided).counts["worst_passes"] == passes


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: launch(print, threads=48), "multiple of 32"),
        (lambda: launch(print, blocks=3, cluster=2), "multiple of 2"),
        (lambda: launch(print, threads=1024, blocks=10**6), "up to 8,192"),
        (lambda: launch(lambda me: me.shared("s", 10**9)), "bytes of shared memory"),
        (lambda: launch(lambda me: me.shared("s", 1 + me.lane)), "already"),
        (lambda: launch(lambda me: me.shared("s", 1).of(1)), "no rank 1"),
        (lambda: launch(lambda me: me.shuffle([1], 0)), "a number or a tuple"),
        (lambda: launch(lambda me: me.shared("s", 1).__setitem__(0, (1, 2))), "one number"),
        (lambda: launch(lambda me: 1 / me.lane and me.barrier()), "division by zero"),
        (lambda: launch(exchange), "at least two blocks"),
        (lambda: Global("x", [1])[0], "Only a kernel"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(Exception, match=words):
        call()


def test_spinning_on_a_flag_ends_as_a_race():
    def spin(me, flag):
        while me.thread == 0 and flag[0] == 0:
            pass
        if me.thread == 1:
            flag[0] = 1

    with pytest.raises(Hazard, match="Either could come first"):
        launch(spin, Global("flag", [0]))


def verdict(kernel, seed, **sizes):
    try:
        return launch(kernel, seed=seed, **sizes).results
    except Hazard as found:
        return found.kind


ACCESS = st.tuples(st.sampled_from([0, 1, 40]), st.sampled_from("rww"), st.integers(0, 2))


@seeded
@given(st.lists(st.lists(ACCESS, max_size=3), min_size=1, max_size=3), st.integers(0, 999))
def test_the_verdict_is_what_the_definition_says(stages, seed):
    """Between two barriers, two threads race if they touch one word and either writes it."""

    def kernel(me):
        words = me.shared("words", 3)
        for stage in stages:
            for thread, verb, word in stage:
                if thread == me.thread:
                    words[word] if verb == "r" else words.__setitem__(word, 1)
            me.barrier()

    wanted, written = [None] * 64, set()
    for _, verb, word in itertools.chain(*stages):
        if verb == "w":
            written.add(word)
        elif word not in written:
            wanted = "unwritten_read"
    for a, b in (pair for stage in stages for pair in itertools.combinations(stage, 2)):
        if a[0] != b[0] and a[2] == b[2] and "w" in (a[1], b[1]):
            wanted = "thread_race"
    assert verdict(kernel, None, threads=64) == verdict(kernel, seed, threads=64) == wanted


@pytest.mark.parametrize("seed", range(40))
def test_no_schedule_changes_the_verdict_on_an_exchange(seed):
    dice = random.Random(seed)
    choices = {
        "size": [4, 4, 4, 4, 2, 8],
        "meet": [True] * 5 + [False],
        "phase": [0] * 5 + [1],
        "rounds": [1, 2],
        "fence": [True, False],
        "waiters": [None] * 4 + [[0]],
    }
    options = {name: dice.choice(values) for name, values in choices.items()}
    first, *others = (
        verdict(lambda me: exchange(me, **options), schedule, blocks=2, cluster=2)
        for schedule in (None, seed, seed + 100)
    )
    assert others == [first, first]
