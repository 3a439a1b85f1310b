"""Lesson 18's arithmetic on the host: who takes a row, and which part of it."""

import random
import runpy

import pytest
import torch
from answers import solution
from cutlass import Int32, Int64

from grader.kit import teams
from grader.worker.host import H100


def widths(seed, most):
    draw = random.Random(seed)
    return [1, most, *(round(most ** draw.random()) for _ in range(300))]


@pytest.mark.parametrize("least", [4, 16])
def test_a_team_holds_its_row_in_whole_warps(least, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: H100)
    for width in widths(least, 262_144):
        team = teams.team_for(width, least)
        assert team.size >= least and team.size * teams.LARGE_SHARE >= width
        assert team.threads * team.in_a_block in (64, 128, 256)
        assert team.blocks in (1, 2, 4, 8, 16) and (team.blocks == 1 or team.in_a_block == 1)


@pytest.mark.parametrize("itemsize", [2, 4])
def test_the_cut_gives_each_column_to_one_member(itemsize, tmp_path):
    path = tmp_path / "answer.py"
    path.write_text(solution("cross_entropy_edges"), "utf-8")
    cut_row = runpy.run_path(str(path))["cut_row"]
    draw = random.Random(itemsize)
    for width in widths(itemsize, 200)[:60]:
        address = draw.randrange(2**40) * itemsize
        cuts = [cut_row(Int64(address), itemsize, width, Int32(member)) for member in range(16)]
        head, vectors, _ = map(int, cuts[0])
        body = range(head, head + vectors * 16 // itemsize)
        edges = [int(column) for *_, column in cuts if int(column) < width]
        assert sorted([*body, *edges]) == list(range(width))
        assert not vectors or (address + head * itemsize) % 16 == 0
