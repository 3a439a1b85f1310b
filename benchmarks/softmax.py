"""Softmax and logsumexp beside their peers: `python -m benchmarks.softmax --help`."""

import os
import random
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import torch
import typer
from torch import Tensor

import kernels_ref
from benchmarks import harness
from benchmarks.harness import Case, Op
from kernels_ref import spec

CASES = [
    Case("softmax", (4096, 50257), target_us=295),
    Case("softmax", (65536, 197), target_us=23),
    Case("softmax", (4, 4194304), target_us=32),
    Case("logsumexp", (8192, 50257), target_us=295),
    Case("logsumexp", (8, 4194304), target_us=31),
    Case("softmax", (65536, 1024), target_us=94),
    Case("softmax", (8192, 8192), target_us=92),
    Case("softmax", (1024, 262144), target_us=365),
    Case("softmax", (32, 128256), target_us=11),
]
CHECKED_AT_ONCE = 2**24  # elements; bounds the float64 copies


def drawn_cases(seed: int, count: int) -> list[Case]:
    """Shapes that nobody tuned for: 16 to 128 Mi elements, in rows 64 to 1 Mi wide."""
    draw, cases = random.Random(seed), []
    for _ in range(count):
        width = int(2 ** draw.uniform(6, 20))
        width -= width % draw.choice([1, 64])
        shape = int(2 ** draw.uniform(24, 27)) // width, width
        dtype = draw.choice(["bfloat16", "float16", "float32"])
        cases.append(Case(draw.choice(["softmax", "logsumexp"]), shape, dtype))
    return cases


def inputs(case: Case) -> tuple[Tensor, ...]:
    torch.manual_seed(0)
    return (torch.randn(case.shape, dtype=getattr(torch, case.dtype), device="cuda").mul_(3),)


def check(case: Case, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    """Within one rounding of float64, plus what float32 arithmetic costs."""
    (x,) = inputs
    limits, rows = torch.finfo(x.dtype), max(CHECKED_AT_ONCE // x.shape[1], 1)
    for part, got in zip(x.split(rows), output.split(rows), strict=True):
        torch.testing.assert_close(
            got.double(),
            getattr(spec, case.op)(part.double()),
            rtol=limits.eps / 2 + 1e-5,
            atol=limits.tiny * limits.eps if case.op == "softmax" else 1e-5,
        )


def ours(case: Case) -> Op:
    return getattr(kernels_ref, case.op)


def eager(case: Case) -> Op:
    return getattr(spec, case.op)


def compiled(case: Case) -> Op:
    return harness.compiled(eager(case))


def quack(case: Case) -> Op:
    from quack.cross_entropy import cross_entropy_fwd
    from quack.softmax import softmax_fwd

    if case.op == "softmax":
        return softmax_fwd
    # QuACK's logsumexp is a by-product of its cross-entropy.
    target = torch.zeros(case.shape[0], dtype=torch.int64, device="cuda")
    return lambda x: cross_entropy_fwd(x, target, return_lse=True)[1]


def liger(case: Case) -> Op:
    if case.op != "softmax":
        raise NotImplementedError(f"Liger has no {case.op}")
    from liger_kernel.ops.softmax import LigerSoftmaxFunction

    return LigerSoftmaxFunction.apply


SUITE = harness.Suite(
    inputs,
    check,
    {harness.OURS: ours, "eager": eager, "compile": compiled, "QuACK": quack, "Liger": liger},
)


def main(
    only: Annotated[
        list[str] | None, typer.Option(help="Keep the rows whose label has this text. Repeatable.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(help="Leave this peer out, for a quick look. Repeatable.")
    ] = None,
    drawn: Annotated[int, typer.Option(min=0, help="Shapes to draw from the seed.")] = 4,
    seed: int = 0,
    workers: Annotated[
        int, typer.Option(min=0, help="Processes that compile the peers beforehand.")
    ] = min(os.cpu_count() or 1, 16),
    json: Annotated[Path | None, typer.Option(help="Also write the results here.")] = None,
) -> None:
    """Check each result against float64, then time it. Exits 1 when one of ours is wrong."""
    cases = CASES + drawn_cases(seed, drawn)
    chosen = [case for case in cases if not only or any(text in str(case) for text in only)]
    if not chosen:
        raise typer.BadParameter(f"--only matches none of: {', '.join(map(str, cases))}")
    peers, left_out = SUITE.contenders.keys() - {harness.OURS}, set(without or [])
    if not left_out <= peers:
        raise typer.BadParameter(f"--without takes one of: {', '.join(sorted(peers))}")
    contenders = {name: build for name, build in SUITE.contenders.items() if name not in left_out}
    if not harness.run(replace(SUITE, contenders=contenders), chosen, workers, json):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
