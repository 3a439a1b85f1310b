"""What a block of the Hopper GEMM sets up before its main loop."""

from typing import NamedTuple

import cutlass
from cutlass import Float32, Int32, Uint32, cute
from cutlass.cute.nvgpu import OperandMajorMode, cpasync, warpgroup

from grader.kit.tma import LOAD, Route, describe, mbarriers, route, shared_tiles

TILE_M, TILE_N, TILE_K = 128, 256, 64
STAGE_BYTES = 2 * (TILE_M + TILE_N) * TILE_K
WARPGROUPS = TILE_M // 64  # that multiply
BAND = 16  # rows of tiles


class Ring(NamedTuple):
    """The stages in shared memory, with all that it takes to fill them and to multiply them."""

    a: Route
    w: Route
    full: cute.Pointer  # an mbarrier for each stage, which expects one arrival
    empty: cute.Pointer  # another, which expects one from each warp that multiplies
    mma: cute.TiledMma
    a_part: cute.Tensor  # this warpgroup's operands: (instruction, 1, along K, stage)
    w_part: cute.Tensor
    stages: int
    steps: Int32  # along K


def describe_inputs(a: cute.Tensor, w: cute.Tensor) -> tuple[cpasync.TmaInfo, cpasync.TmaInfo]:
    return describe(LOAD, a, (TILE_M, TILE_K)), describe(LOAD, w, (TILE_N, TILE_K))


def tiled_mma(dtype: type[cutlass.Numeric], columns: int = TILE_N) -> cute.TiledMma:
    """Warpgroups one above the other, each adding to 64 rows. K runs along both inputs' rows."""
    along_k, shared = OperandMajorMode.K, warpgroup.OperandSource.SMEM
    op = warpgroup.MmaF16BF16Op(dtype, Float32, (64, columns, 16), shared, along_k, along_k)
    mma = cute.make_tiled_mma(op, (WARPGROUPS, 1, 1))
    mma.set(warpgroup.Field.ACCUMULATE, True)
    return mma


def open_ring(a: cpasync.TmaInfo, w: cpasync.TmaInfo, stages: int) -> Ring:
    """Every thread of the block calls this."""
    a_route, w_route = route(a, shared_tiles(a, stages)), route(w, shared_tiles(w, stages))
    full, empty = mbarriers(stages, 1), mbarriers(stages, 4 * WARPGROUPS)
    cute.arch.sync_threads()
    mma = tiled_mma(a.atom.value_type)
    group = mma.get_slice(128 * (cute.arch.warp_idx() // 4))
    a_part = mma.make_fragment_A(group.partition_A(a_route.buffers))
    w_part = mma.make_fragment_B(group.partition_B(w_route.buffers))
    steps = cute.size(a_route.main, mode=[2])
    return Ring(a_route, w_route, full, empty, mma, a_part, w_part, stages, steps)


@cute.jit
def fetch(ring: Ring, stage: Int32, m: Int32, n: Int32, step: Int32) -> None:
    """One whole warp calls this. It starts the loads that tile (m, n) needs at this step."""
    a, w, full = ring.a, ring.w, ring.full + stage
    with cute.arch.elect_one():
        cute.arch.mbarrier_arrive_and_expect_tx(full, STAGE_BYTES)
    cute.copy(a.atom, a.main[None, m, step], a.shared[None, stage], tma_bar_ptr=full)
    cute.copy(w.atom, w.main[None, n, step], w.shared[None, stage], tma_bar_ptr=full)


def zero_total(ring: Ring) -> cute.Tensor:
    """This thread's part of the accumulator, in registers."""
    total = cute.make_rmem_tensor(ring.mma.partition_shape_C((TILE_M, TILE_N)), Float32)
    total.fill(0.0)
    return total


def stage_and_lap(ring: Ring, count: Int32) -> tuple[Int32, Int32]:
    """Unsigned, because the compiler warns of `%` on a number that might be negative."""
    return Int32(Uint32(count) % Uint32(ring.stages)), Int32(Uint32(count) // Uint32(ring.stages))


def tile_count(out: cute.Tensor) -> Int32:
    return cute.ceil_div(out.shape[0], TILE_M) * cute.ceil_div(out.shape[1], TILE_N)


def tile_at(number: Int32, out: cute.Tensor) -> tuple[Int32, Int32]:
    """Which tile of `out` has this number, down and across, in the L2-friendly order."""
    per_band = Uint32(BAND * cute.ceil_div(out.shape[1], TILE_N))
    first, within = Uint32(number) // per_band * Uint32(BAND), Uint32(number) % per_band
    height = Uint32(cutlass.min(BAND, cute.ceil_div(out.shape[0], TILE_M) - Int32(first)))
    return Int32(first + within % height), Int32(within // height)
