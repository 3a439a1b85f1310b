"""Asking L2 for memory before a load needs it, which sets the order in which DRAM is read."""

import triton
import triton.language as tl

LINE = tl.constexpr(128)  # bytes


@triton.jit
def prefetch(address: tl.tensor, mask: tl.tensor) -> None:
    """Fetch the line that holds each address, and do not wait for it."""
    if tl.target_info.is_cuda():
        tl.inline_asm_elementwise(
            "{.reg .pred p; setp.ne.b32 p, $2, 0; @p prefetch.global.L2 [$1]; mov.b32 $0, 0;}",
            "=r,l,r",
            [address.to(tl.int64), mask.to(tl.int32)],
            tl.int32,
            is_pure=False,
            pack=1,
        )


@triton.jit
def fetch_in_turns(
    x_ptr: tl.tensor, n: tl.tensor, program: tl.tensor, BLOCK: tl.constexpr, TURN: tl.constexpr
) -> None:
    """For programs that each read BLOCK of the `n` elements, and write many more.

    DRAM loses time whenever it changes between reading and writing. So the first few of every TURN
    programs fetch the input of them all, and then DRAM only writes for a while.
    """
    PER_LINE: tl.constexpr = 8 * LINE // x_ptr.dtype.element_ty.primitive_bitwidth
    LINES: tl.constexpr = 128  # that one program fetches
    place = program % TURN
    if place * LINES * PER_LINE < TURN * BLOCK:
        at = (program - place) * BLOCK + (place * LINES + tl.arange(0, LINES)) * PER_LINE
        prefetch(x_ptr + at, at < n)
