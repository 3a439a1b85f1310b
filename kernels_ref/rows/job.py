"""Choose the kernel and plan for an op on tensors of one shape and layout, and compile them."""

from collections.abc import Callable
from types import NoneType
from typing import Any

import torch
from torch import Tensor

from kernels_ref.compiling import compiled
from kernels_ref.gpu import properties
from kernels_ref.rows import plan as plans
from kernels_ref.rows import portable
from kernels_ref.rows.columns import ADDING_LOADS
from kernels_ref.rows.op import RowOp
from kernels_ref.rows.plan import VECTOR_BYTES, Gpu, Needs, Plan, Row, ceil_div
from kernels_ref.rows.recipes import Kind, Layout, kind_of, recipe
from kernels_ref.rows.stashed import plan_stashed
from kernels_ref.rows.work import Code

PARTIALS, PARTS = Kind(torch.float32, 3), Kind(torch.float32, 2)


def is_alike(layout: Layout, leader: Layout) -> bool:
    """Whether the leader's vectors are whole, aligned vectors of this matrix in every row."""

    def offsets(dtype: torch.dtype, strides: tuple[int, ...], address: int) -> tuple[int, int]:
        size = VECTOR_BYTES // leader[0].itemsize
        return address // dtype.itemsize % size, strides[0] % size if len(strides) == 2 else 0

    return layout[1][-1] == 1 and offsets(*layout) == offsets(*leader)


class Job:
    """An op on tensors of one shape and layout. The first layout is the leader's."""

    def __init__(
        self,
        op: type[RowOp],
        shape: torch.Size,
        device: int,
        gpu: Gpu,
        inputs: int,
        writes: bool,
        *layouts: Layout,
    ) -> None:
        self.op, self.device, self.gpu, self.writes = op, device, gpu, writes
        (self.rows, width), (dtype, strides, address) = shape, layouts[0]
        aligned = (address | (strides[0] | width) * dtype.itemsize) % VECTOR_BYTES == 0
        self.row = Row(width, dtype.itemsize, aligned)
        self.alike = tuple(is_alike(layout, layouts[0]) for layout in layouts[1 : 1 + inputs])
        matrices = sum(len(strides) == 2 for _, strides, _ in layouts[1 : 1 + inputs])
        self.needs = Needs(matrices, inputs - matrices, writes, op.LIGHT)
        self.kinds = tuple(map(kind_of, layouts))

    def compile(self, launch: str, plan: Plan, *kinds: Any) -> Callable[..., None]:
        code = Code(self.op, plan, self.alike, self.writes)
        leader, *arguments = self.kinds
        return compiled(recipe, self.device, launch, (leader, *kinds, *arguments), code)

    def walked(self, plan: Plan) -> Callable[..., None]:
        splits = plans.count_splits(self.rows, self.row, plan, self.writes, self.gpu)
        launch = self.compile("walked", plan, PARTIALS)
        shape = self.rows, splits, len(self.op.NOTHING)
        return lambda leader, *arguments: launch(
            leader, leader.new_empty(shape, dtype=torch.float32), *arguments
        )

    def unheld(self) -> Callable[..., None]:
        """Stashed, if the op writes and the GPU has room for a row. Otherwise walked."""
        if not self.writes:
            return self.walked(plans.plan_tiled(self.row))
        shared_bytes = properties(self.device).shared_memory_per_multiprocessor
        plan = plan_stashed(self.row, self.needs, shared_bytes)
        tiles = ceil_div(self.row.vectors, plan.tile_vectors)
        if not (teams := min(self.gpu.sms * plan.blocks_per_sm // tiles, self.rows)):
            return self.walked(plans.plan_tiled(self.row))
        launch = self.compile("stashed", plan, PARTIALS, int)
        shape = self.rows, tiles, len(self.op.NOTHING)
        return lambda leader, *arguments: launch(
            leader, leader.new_empty(shape, dtype=torch.float32), teams, *arguments
        )

    def reducing(self) -> Callable[..., None]:
        if self.op.ALONG_BATCH:
            return self.walked(plans.plan_along_batch(self.row.element_bytes))
        held = plans.plan_held(self.row, self.needs, self.gpu)
        if held is None:
            return self.unheld()
        launch = self.compile("held", held)
        vectors = held.vectors_per_thread * self.needs.matrices
        if (self.writes and held.blocks_per_sm > 1) or vectors <= plans.MANY_VECTORS:
            return launch
        # So large a plan wins only for a few rows. Compile both, so that no new row count compiles.
        unheld, most_blocks = self.unheld(), self.gpu.sms * (4 if self.writes else 1)
        return launch if self.rows * held.cluster <= most_blocks else unheld

    def mapping(self, unless_one: Layout = NoneType) -> Callable[..., None]:
        launch = self.compile("mapped", plans.plan_tiled(self.row), kind_of(unless_one), int)
        if unless_one is NoneType:
            return lambda leader, *arguments: launch(leader, None, 2**31 - 1, *arguments)
        blocks = 8 * self.gpu.sms  # few, since they will probably have nothing to do
        return lambda leader, *given: launch(leader, given[-1], blocks, *given[:-1])

    def summing_apart(self, count: int) -> Callable[..., None]:
        """The column sums take a read of their own. Rows this long have strips enough for it."""
        launch = self.unheld()

        def call(leader: Tensor, x: Tensor, dy: Tensor, weight: Tensor, *given: Tensor) -> None:
            portable.sum_columns(given[-count:], x, dy, *given[:-count])
            launch(leader, x, dy, weight, *given[:-count])

        return call

    def summing(self, *sums: Layout) -> Callable[..., None]:
        if (plan := plans.plan_summing(self.row, self.gpu)) is None:
            return self.summing_apart(len(sums))
        teams = plans.count_teams(self.rows, self.row, plan, self.gpu)
        count = ceil_div(teams, plan.rows_per_block)
        lanes = min(plans.power_of_two_from(ceil_div(count, ADDING_LOADS)), 64)
        kinds = (PARTS,) * len(sums), tuple(map(kind_of, sums))
        launch = self.compile("summing", plan, *kinds, int, int)

        def call(leader: Tensor, *given: Any) -> None:
            arguments, totals = given[: -len(sums)], given[-len(sums) :]
            parts = tuple(
                leader.new_empty(count, self.row.width, dtype=torch.float32) for _ in sums
            )
            launch(leader, parts, totals, teams, lanes, *arguments)

        return call
