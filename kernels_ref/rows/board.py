"""How the blocks of a cooperative launch hand each other summaries, through global memory.

The board has a slot for each tile of each row. A slot starts as EMPTY words and is written once, so
a word that is not EMPTY is final, and needs no flag or fence. A launch that emptied the board would
cost two microseconds. So each block empties its own slots, and a barrier says when all have done
so. A cooperative launch has all its blocks on the GPU at once, so every wait ends.
"""

import cutlass
from cutlass import AddressSpace, Boolean, Float32, Int32, Int64, Uint32, cute
from cutlass._mlir.dialects import nvvm
from cutlass.memory import SmemAllocator

from kernels_ref.rows.reduce import Values

EMPTY = -1  # as a Float32, a NaN that no arithmetic makes
TOP_BIT = -(2**31)


def grid_counter() -> cute.Pointer:
    """The word that the driver gives a cooperative launch, and that `grid.sync()` uses in CUDA C++.
    The blocks' shares add up to TOP_BIT, so that bit flips when the last of them arrives."""
    registers = nvvm.read_ptx_sreg_envreg1, nvvm.read_ptx_sreg_envreg2
    high, low = (Int64(Uint32(read(Int32.mlir_type))) for read in registers)
    return cute.make_ptr(Int32, high << 32 | low, AddressSpace.gmem) + 1


@cute.jit
def open_board(slots: cute.Tensor, first: Int32, step: Int32) -> cute.Tensor:
    """Empty every `step`-th of `slots`, and arrive. Returns the counter from before the flip."""
    thread, threads = cute.arch.thread_idx()[0], cute.arch.block_dim()[0]
    before = SmemAllocator().allocate_tensor(Int32, cute.make_layout(1))
    for index in cutlass.range(first + thread * step, slots.shape[0], threads * step, unroll=1):
        for i in cutlass.range_constexpr(slots.shape[1]):
            slots[index, i] = EMPTY
    cute.arch.sync_threads()
    if thread == 0:
        # The sum's own result would come back behind all the loads that are about to start.
        counter = cute.arch.load(grid_counter(), Int32, sem="relaxed", scope="gpu")
        rest = TOP_BIT + 1 - cute.arch.grid_dim()[0]
        share = Int32(cutlass.select_(cute.arch.block_idx()[0] == 0, rest, Int32(1)))
        cute.arch.inline_ptx(
            "red.release.gpu.global.add.s32 [{$r0}], {$r1};",
            read_only_args=[grid_counter().toint(), share],
        )
        before[0] = counter
    return before


@cute.jit
def await_board(before: cute.Tensor) -> None:
    """Wait for every block's `open_board`. A block may post before this, but not read."""
    if cute.arch.thread_idx()[0] == 0:
        counter = before[0]
        while (counter ^ before[0]) & TOP_BIT == 0:
            counter = cute.arch.load(grid_counter(), Int32, sem="acquire", scope="gpu")
    cute.arch.sync_threads()


def post(slot: cute.Tensor, summary: Values) -> None:
    for i, value in enumerate(summary):
        cute.arch.store(slot.iterator + i, value.bitcast(Int32), sem="relaxed", scope="gpu")


@cute.jit
def await_slot(slot: cute.Tensor) -> Values:
    words, empty = cute.make_rmem_tensor(slot.shape, Int32), Boolean(True)
    while empty:
        empty = Boolean(False)
        for i in cutlass.range_constexpr(cute.size(slot)):
            words[i] = cute.arch.load(slot.iterator + i, Int32, sem="relaxed", scope="gpu")
            empty |= words[i] == EMPTY
    return tuple(words[i].bitcast(Float32) for i in range(cute.size(slot)))
