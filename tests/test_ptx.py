"""The PTX reader, on small hand-made programs. The lessons' answers test it on real ones."""

from hypothesis import given
from hypothesis import strategies as st

from grader import instructions
from grader.ptx import Address, Kernel, outline

WRITE, BARRIER, READ = "st.shared.b32 [slots], %r1;", "bar.sync 0;", "ld.shared.b32 %r2, [slots];"


def program(*lines):
    return "\n".join([".shared .align 16 .b8 slots[32];", *lines, "ret;"])


@given(st.lists(st.integers(0, 40), max_size=7))
def test_lanes_reached_is_what_a_warp_would_hear(distances):
    heard = [{lane} for lane in range(32)]
    for distance in distances:
        heard = [heard[lane] | heard[lane ^ distance % 32] for lane in range(32)]
    text = program(*(f"shfl.sync.bfly.b32 %r1, %r1, {d}, 31, -1;" for d in distances))
    assert {len(lanes) for lanes in heard} == {instructions.lanes_reached(text)}


@given(st.lists(st.sampled_from([WRITE, BARRIER, READ]), max_size=10))
def test_a_read_is_guarded_by_a_barrier_since_the_last_write(lines):
    guarded, exposed = False, 0
    for line in lines:
        exposed += line == READ and not guarded
        guarded = {WRITE: False, BARRIER: True, READ: guarded}[line]
    assert instructions.unguarded_reads(program(*lines)) == exposed


def test_paths_count_and_not_the_order_of_the_text():
    skipped = program("@%p1 bra $L1;", WRITE, BARRIER, "$L1:", READ)
    moved = program("@%p1 bra $L2;", "$L1:", BARRIER, READ, "ret;", "$L2:", WRITE, "bra.uni $L1;")
    looping = program(BARRIER, "$L1:", READ, WRITE, "@%p1 bra $L1;")
    assert list(map(instructions.unguarded_reads, (skipped, moved, looping))) == [1, 0, 1]


def test_operands_are_followed_only_through_a_single_setter():
    kernel = Kernel(
        program(
            "mov.b32 %r1, slots;",
            "mov.b32 %r2, 8;",
            "add.s32 %r3, %r2, %r1;",
            "mapa.shared::cluster.u32 %r4, %r3, %r9;",
            "mov.b32 %r5, 0;",
            "add.s32 %r5, %r5, 4;",
            "add.s32 %r6, %r1, %r5;",
        )
    )
    assert kernel.address("[%r4+4]") == Address("slots", 12)
    assert kernel.address("[%r6]") == Address("slots", None)
    assert (kernel.constant("%r2"), kernel.constant("%r5")) == (8, None)


def test_a_long_outline_is_cut_short():
    table = outline(program(*[WRITE, WRITE, READ] * 10), most=4)
    assert [row[2] for row in table[1:-1]] == ["2", "1", "2", "1"]
    assert table[-1][0] == "and 16 more"
