"""The set-up code of lesson 19, and which GPUs may run the lesson."""

import pytest
import torch
from answers import check, solution
from hypothesis import given
from hypothesis import strategies as st

from grader import catalog, machine
from grader.kit.layouts_host import traced
from grader.pipeline_instructions import LOAD, PRODUCT, PRODUCT_WAIT, unguarded


def pretend(monkeypatch, major):
    monkeypatch.setattr(machine, "can_run", lambda capability=8: major >= capability)


@pytest.mark.parametrize(
    ("major", "copy", "product"), [(8, False, False), (9, True, True), (10, True, False)]
)
def test_only_hopper_runs_wgmma(monkeypatch, major, copy, product):
    pretend(monkeypatch, major)
    assert machine.suits(catalog.find("tma_copy")) == copy
    assert machine.suits(catalog.find("gemm_wgmma")) == product


def test_a_right_product_stays_pending_on_a_later_gpu(monkeypatch):
    pretend(monkeypatch, 12)
    report = check("gemm_wgmma", solution("gemm_wgmma"))
    assert report.status == "needs_gpu"
    assert "9.0 can tell" in report.message


@given(st.integers(1, 5000), st.integers(1, 1100))
def test_the_order_visits_every_tile_once(rows, columns):
    from grader.kit.gemm_ring import tile_at, tile_count

    out = torch.empty(rows, columns, device="meta")
    tiles = traced(lambda: [tuple(map(int, tile_at(n, out))) for n in range(int(tile_count(out)))])
    every = [(m, n) for m in range(-(-rows // 128)) for n in range(-(-columns // 256))]
    assert sorted(tiles) == every


STEPS = {
    "product": "wgmma.mma_async.sync.aligned.m64n256k16 {%r1}, %rd1, %rd2;",
    "wait": "wgmma.wait_group.sync.aligned 0;",
    "load": "cp.async.bulk.tensor.2d.shared::cta.global [%r2], [%rd3, {%r3, %r4}], [%r5];",
}


@given(st.lists(st.sampled_from(sorted(STEPS)), max_size=8), st.booleans())
def test_a_load_is_unguarded_if_a_product_may_be_running(steps, loops):
    running, exposed = False, set()
    for place, step in list(enumerate(steps)) * (1 + loops):
        running = step == "product" or (running and step != "wait")
        if running and step == "load":
            exposed.add(place)
    ptx = "\n".join(["$top:", *map(STEPS.get, steps), "@%p1 bra $top;" * loops, "ret;"])
    assert unguarded(PRODUCT, PRODUCT_WAIT, LOAD)(ptx) == len(exposed)
